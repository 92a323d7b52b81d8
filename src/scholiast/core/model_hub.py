"""Downloading model files from the Hugging Face hub, with a quick, one-sentence error when that fails."""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scholiast.core.errors import ScholiastError
from scholiast.core.progress import Progress, ProgressCallback

# A default model is a fixed commit, so that a change upstream cannot change its results. Others follow `main`.
PINNED_REVISIONS = {
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli": "6f5cf0a2b59cabb106aca4c287eed12e357e90eb",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
}

_PROBE_TIMEOUT_SECONDS = 3
_MAX_TIMEOUT_SECONDS = 3600  # httpcore2 raises OverflowError for a timeout of more than about 24 days
_OUTAGE_CACHE_SECONDS = 30  # one command needs several models, and should wait for the hub only once

_last_outage: tuple[float, str] | None = None  # the monotonic time and the message


class DownloadError(ScholiastError):
    """A file could not be downloaded."""


class FileNotOnHubError(DownloadError):
    """The repository exists, and does not have the file."""


class HubUnavailableError(DownloadError):
    """The hub cannot be used at all. The message names no model, so it is the same for all of them."""


def download_file(repository: str, filename: str, on_progress: ProgressCallback, stage: str) -> Path:
    """Return the cached path of `filename` in `repository`, downloading it if needed.

    `stage` labels the events that are sent to `on_progress`.
    """
    hub = _import_hub()
    revision = PINNED_REVISIONS.get(repository)
    with _translate_errors():
        cached = hub.try_to_load_from_cache(repository, filename, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        if cached is not None:  # the cache has recorded that the file does not exist
            raise FileNotOnHubError(f"it has no {filename}")
        _probe_hub(repository)
        progress_class = _create_progress_class(on_progress, stage)
        return Path(hub.hf_hub_download(repository, filename, revision=revision, tqdm_class=progress_class))


def list_files(repository: str) -> list[str]:
    """Return the paths of all files in `repository`."""
    hub = _import_hub()
    with _translate_errors():
        _probe_hub(repository)
        return list(hub.list_repo_files(repository, revision=PINNED_REVISIONS.get(repository)))


def _import_hub() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    return huggingface_hub


def _probe_hub(repository: str) -> None:
    """Raise `HubUnavailableError` unless the hub answers one request in time.

    huggingface_hub retries a failed request for 23 s or more, and has no option to turn that off.
    """
    global _last_outage
    from huggingface_hub import constants, get_session, hf_hub_url

    if _last_outage and time.monotonic() - _last_outage[0] < _OUTAGE_CACHE_SECONDS:
        raise HubUnavailableError(_last_outage[1])
    url = hf_hub_url(repository, "config.json", revision=PINNED_REVISIONS.get(repository))
    failure_cause = Future[str]()

    def send_request() -> None:
        try:
            response = get_session().head(url, follow_redirects=False, timeout=2 * _PROBE_TIMEOUT_SECONDS)
        except Exception as error:  # noqa: BLE001 - proxy and TLS libraries raise their own types
            failure_cause.set_result(_describe_error(error))
        else:
            is_outage = response.is_server_error or response.status_code in (408, 429)
            failure_cause.set_result(f"HTTP {response.status_code} {response.reason_phrase}" if is_outage else "")

    # A socket timeout does not limit a DNS lookup, so the request runs in a thread that can be abandoned.
    threading.Thread(target=send_request, daemon=True).start()
    try:
        cause = failure_cause.result(_PROBE_TIMEOUT_SECONDS)
    except TimeoutError:
        cause = f"no response within {_PROBE_TIMEOUT_SECONDS} s"
    if cause:
        _last_outage = (time.monotonic(), f"Models cannot be downloaded from {constants.ENDPOINT}: {cause}.")
        raise HubUnavailableError(_last_outage[1])


@contextmanager
def _translate_errors() -> Iterator[None]:
    import httpx2
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        yield
    except RemoteEntryNotFoundError as error:
        raise FileNotOnHubError(f"it has no {Path(error.response.url.path).name}") from error
    except (OSError, ValueError, RuntimeError, httpx2.HTTPError) as error:  # hf_xet raises RuntimeError
        raise DownloadError(_describe_error(error)) from error


def _describe_error(error: BaseException) -> str:
    """Return the cause as a clause. The library's own text blames the network for a 403 or a 404."""
    for candidate in (error, error.__cause__):
        if (response := getattr(candidate, "response", None)) is not None:
            return f"the hub answered HTTP {response.status_code} {response.reason_phrase}"
    message = str(error).strip() or type(error).__name__
    return message.splitlines()[0].partition(". ")[0].rstrip(".")


def _create_progress_class(on_progress: ProgressCallback, stage: str) -> type:
    from tqdm import tqdm

    class ProgressReporter(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            on_progress(Progress(stage, int(self.n), int(self.total or 0), "bytes"))

    # tqdm's default lock is a multiprocessing semaphore, which is reported as leaked after os._exit.
    ProgressReporter.set_lock(threading.RLock())
    return ProgressReporter
