"""Settings, environment variables and preconditions that several benchmarks share."""

from pathlib import Path

KEYWORD_SEARCH_SETTINGS = {"search.embedder": "", "search.reranker": ""}
FAKE_MODEL_NAME = "compatible:scripted"


def build_model_settings(base_url: str) -> dict[str, str]:
    """Return the `Expert.open` settings that select the fake model server at `base_url`."""
    return {"model.name": FAKE_MODEL_NAME, "model.base_url": base_url}


def build_command_environment(home: Path, base_url: str) -> dict[str, str]:
    """Return the environment variables that make the CLI use `home` and the fake model server at `base_url`."""
    return {"SCHOLIAST_HOME": str(home), "SCHOLIAST_MODEL": FAKE_MODEL_NAME, "SCHOLIAST_BASE_URL": base_url}


def require_network_isolation() -> None:
    """Exit if the routing table has any entry after its header line."""
    if Path("/proc/net/route").read_text().count("\n") > 1:
        raise SystemExit(
            "The compared systems contact external services. Run this in a network namespace that has only loopback."
        )
