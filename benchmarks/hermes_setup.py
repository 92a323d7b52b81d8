"""Preparing Hermes for a comparison: a home with its external look-ups disabled, and its command line."""

import json
import time
from pathlib import Path

CONFIG_TEMPLATE = """
model: {{provider: custom, default: "{model_name}", base_url: "{url}", api_key: none, context_length: {context_tokens}}}
model_catalog: {{enabled: false}}
security: {{tirith_enabled: false, allow_lazy_installs: false}}
lsp: {{enabled: false, install_strategy: manual}}
_config_version: 33
"""
TOOLSETS = "terminal,file,memory,skills,session_search,web"  # those that Scholiast has by default


def create_hermes_home(home: Path, base_url: str, model_name: str, context_tokens: int) -> dict[str, str]:
    """Create `home` for the chat-completions server at `base_url`. Return the environment variables that select it."""
    (home / "cache").mkdir(parents=True)
    config = CONFIG_TEMPLATE.format(url=base_url, model_name=model_name, context_tokens=context_tokens)
    (home / "config.yaml").write_text(config)
    (home / ".update_check").write_text(json.dumps({"ts": time.time(), "behind": 0, "rev": None, "ver": "0.19.0"}))
    (home / "models_dev_cache.json").write_text('{"none": {"models": {}}}')
    (home / "cache/openrouter_model_metadata.json").write_text('{"none": {"context_length": 200000}}')
    return {"HERMES_HOME": str(home), "HERMES_DISABLE_LAZY_INSTALLS": "1", "AWS_EC2_METADATA_DISABLED": "true"}


def build_hermes_command(hermes_venv: Path, prompt: str) -> list[str]:
    """Return the command that runs `prompt` as one turn. It runs the model's shell commands without approval."""
    return [str(hermes_venv / "bin/hermes"), "-t", TOOLSETS, "-z", prompt]
