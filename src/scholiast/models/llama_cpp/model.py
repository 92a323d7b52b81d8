"""A model that starts its llama.cpp server on the first request, and uses it like any chat-completions server."""

import importlib.util
import json
import re
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import httpx2

from scholiast.core.cancellation import call_cancellable, get_cancellation_token
from scholiast.core.extras import describe_missing_extra
from scholiast.core.progress import Progress, ProgressCallback
from scholiast.core.settings.schema import ModelSettings
from scholiast.models.chat_model import ChatModel
from scholiast.models.endpoint import Endpoint
from scholiast.models.error_classification import ToolsUnsupportedError
from scholiast.models.llama_cpp.download import download_model
from scholiast.models.llama_cpp.gguf_header import read_context_length
from scholiast.models.messages import JsonObject, ModelError, ModelEvent, Request
from scholiast.models.openai_compatible.client import OpenAICompatibleClient
from scholiast.models.prices import Pricing
from scholiast.models.retries import stream_with_retries

_DEFAULT_CONTEXT_TOKENS = 16_384  # many models allow far more, at gigabytes of memory
_SAMPLING_PARAMETERS = {"temperature": 0.2}  # at llama.cpp's 0.8, small models pick the wrong tool more often
_REPOSITORY_PATTERN = re.compile(r"\w[\w.-]*/[\w.-]+(?<!\.gguf)(:.+)?")


class LocalModel(ChatModel):
    """`source` is the path of a GGUF file, or a hub repository in the form `OWNER/REPO[:QUANT]`."""

    def __init__(self, source: str, settings: ModelSettings, on_progress: ProgressCallback) -> None:
        if importlib.util.find_spec("xllamacpp") is None:
            raise ModelError(describe_missing_extra(f"local:{source}", "local"))
        super().__init__(Endpoint("local", source), settings)
        self._on_progress = on_progress
        self._context_tokens = settings.context_tokens
        self._path: Path | None = None
        self._engine: _Engine | None = None
        self._engine_lock = threading.Lock()
        if not _REPOSITORY_PATTERN.fullmatch(source) or Path(source).is_file():
            self._set_model_file(Path(source).expanduser().absolute())

    @property
    def context_tokens(self) -> int | None:
        return self._context_tokens

    @property
    def max_output_tokens(self) -> int:
        """A small model that starts repeating itself would continue until the context window was full."""
        return self._settings.max_output_tokens or (self._context_tokens or _DEFAULT_CONTEXT_TOKENS) // 4

    def _send_request(self, request: Request) -> Iterator[ModelEvent]:
        engine = call_cancellable(self._ensure_engine_running)
        uses_tools = request.tools or any(message.calls for message in request.messages)
        if (
            uses_tools
            and not engine.template_capabilities.get("supports_tools")
            and self._settings.tool_calls != "native"
        ):
            # The server would accept the request, and its template would silently drop the tools.
            raise ToolsUnsupportedError(f"The chat template of {self.name} has no tools.")
        try:
            yield from stream_with_retries(engine.client.send_request, self._apply_output_limit(request))
        except ModelError as error:
            if engine.is_alive:
                raise
            raise ModelError(
                f"The engine of {self.name} stopped{engine.read_error_detail()}. "
                "If memory ran out, lower model.context_tokens or choose a smaller model."
            ) from error

    def close(self) -> None:
        if self._engine:
            self._engine.close()
            self._engine = None

    def _get_parameter_count(self) -> int | None:
        return call_cancellable(self._ensure_engine_running).parameter_count

    def _template_drops_calls(self) -> bool:
        capabilities = call_cancellable(self._ensure_engine_running).template_capabilities
        return not capabilities.get("supports_tool_calls")

    def _set_model_file(self, path: Path) -> Path:
        trained_context_tokens = read_context_length(path) or _DEFAULT_CONTEXT_TOKENS
        self._context_tokens = min(self._settings.context_tokens or _DEFAULT_CONTEXT_TOKENS, trained_context_tokens)
        self._path = path
        return path

    def _ensure_engine_running(self) -> _Engine:
        token = get_cancellation_token()

        def report_progress(progress: Progress) -> None:
            token.raise_if_cancelled()  # aborts the download
            self._on_progress(progress)

        with self._engine_lock:
            token.raise_if_cancelled()
            if not self._engine or not self._engine.is_alive:
                self.close()
                path = self._path or self._set_model_file(download_model(self._endpoint.model, report_progress))
                self._engine = _Engine(path, self._context_tokens, self._pricing)
            return self._engine


class _Engine:
    def __init__(self, path: Path, context_tokens: int | None, pricing: Pricing) -> None:
        key = secrets.token_urlsafe(32)  # any local process can connect to the port
        with ExitStack() as resources:
            self._log_file = resources.enter_context(tempfile.TemporaryFile())
            self._process = resources.enter_context(
                subprocess.Popen(
                    # -P keeps the workspace, where the model writes, off the import path.
                    [sys.executable, "-P", str(Path(__file__).with_name("engine.py"))],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._log_file,
                    text=True,
                    start_new_session=True,  # Ctrl-C stops the turn and leaves the model loaded
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
            )
            resources.callback(self._process.kill)
            with get_cancellation_token().interrupt_with(self._process.kill):
                address = self._launch({"path": str(path), "context_tokens": context_tokens, "key": key})
                properties = _fetch_json(f"{address}/props", key)
                model_list = _fetch_json(f"{address}/v1/models", key)
            self.template_capabilities: dict[str, bool] = properties.get("chat_template_caps", {})
            self.parameter_count: int = model_list["data"][0]["meta"]["n_params"]
            endpoint = _EngineEndpoint("local", pricing.endpoint.model, f"{address}/v1", key)
            self.client = OpenAICompatibleClient(endpoint, pricing, _SAMPLING_PARAMETERS)
            resources.callback(self.client.close)
            self.close = resources.pop_all().close

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def read_error_detail(self) -> str:
        """Return the first error line of the log, or else its last line, in parentheses."""
        if self._log_file.closed:  # another thread has replaced this engine
            return ""
        self._log_file.seek(0)
        lines = self._log_file.read().decode(errors="replace").strip().splitlines()
        if not lines:
            return ""
        line = next((line for line in lines if "error" in line.lower()), lines[-1])
        return f" ({line.strip()[:300]})"

    def _launch(self, options: dict[str, object]) -> str:
        """The options go through a pipe, since other users can read a command line."""
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps(options), file=self._process.stdin, flush=True)
        if not (address := self._process.stdout.readline().strip()):
            self._process.wait()
            raise ModelError(
                f"{options['path']} cannot be loaded{self.read_error_detail()}. "
                "Check that the file is complete, and that the model fits in memory."
            )
        return str(address)


class _EngineEndpoint(Endpoint):
    @property
    def issuer_id(self) -> str:
        return self.provider  # the port differs at every start


def _fetch_json(url: str, key: str) -> JsonObject:
    try:
        response = httpx2.get(url, headers={"Authorization": f"Bearer {key}"}, trust_env=False)
        return dict(response.raise_for_status().json())
    except httpx2.HTTPError as error:
        raise ModelError(f"The local model's engine does not answer ({error}). Try again.") from error
