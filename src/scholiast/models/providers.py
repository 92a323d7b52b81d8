"""Opening the model that `PROVIDER:NAME` identifies. Nothing here uses the network or imports a client."""

import os

from scholiast.core.errors import ScholiastError
from scholiast.core.ollama_host import get_ollama_url
from scholiast.core.progress import ProgressCallback, ignore_progress
from scholiast.core.settings.schema import ModelSettings
from scholiast.models.chat_model import ChatModel
from scholiast.models.endpoint import Endpoint
from scholiast.models.messages import Model
from scholiast.models.ollama.model import OllamaModel
from scholiast.models.provider_registry import get_provider

_NO_MODEL_MESSAGE = """\
No chat model is set. There are three ways to get one:
  1. A hosted model, with a key such as ANTHROPIC_API_KEY: scholiast setup anthropic:NAME
  2. A local server, such as Ollama: scholiast setup ollama:NAME
  3. A GGUF file or repository, with the extra `local`: scholiast setup local:PATH.gguf
`setup` tests the model and saves it. SCHOLIAST_MODEL=PROVIDER:NAME selects one without saving it."""


def open_model(settings: ModelSettings, on_progress: ProgressCallback = ignore_progress) -> Model:
    """Validate `settings` and return their model. `on_progress` receives the download progress of a local model."""
    provider_name, model_name = _parse_model_name(settings.name)
    if (settings.input_price is None) != (settings.output_price is None):
        raise ScholiastError("Only one of model.input_price and model.output_price is set. Set both, or neither.")
    if provider_name == "local":
        from scholiast.models.llama_cpp.model import LocalModel

        return LocalModel(model_name, settings, on_progress)
    model_class = OllamaModel if provider_name == "ollama" else ChatModel
    return model_class(_create_endpoint(provider_name, model_name, settings), settings)


def get_api_key_variable(provider_name: str) -> str | None:
    """Return the environment variable for the API key of `provider_name`. If it has several, prefer one that is set."""
    variables = get_provider(provider_name).api_key_variables
    if not variables:
        return None
    return next(filter(os.environ.get, variables), variables[0])


def _parse_model_name(full_name: str) -> tuple[str, str]:
    if not full_name.strip():
        raise ScholiastError(_NO_MODEL_MESSAGE)
    provider_name, _, model_name = full_name.strip().partition(":")
    if not provider_name or not model_name:
        raise ScholiastError(f"The model {full_name} is not written as PROVIDER:NAME, such as ollama:qwen3.")
    return provider_name.lower(), model_name


def _create_endpoint(provider_name: str, model_name: str, settings: ModelSettings) -> Endpoint:
    url = settings.base_url.strip() or get_provider(provider_name).base_url
    if provider_name == "ollama" and not url:
        try:
            url = get_ollama_url()
        except ValueError:
            raise ScholiastError("OLLAMA_HOST is not valid. Write it like 127.0.0.1:11434.") from None
    if provider_name == "compatible" and not url:
        raise ScholiastError(
            f"compatible:{model_name} needs its server's URL. "
            "Pass --base-url to `scholiast setup`, or set SCHOLIAST_BASE_URL or model.base_url."
        )
    variable = get_api_key_variable(provider_name)
    if settings.api_key or not variable:
        return Endpoint(provider_name, model_name, url, settings.api_key.strip())
    endpoint = Endpoint(provider_name, model_name, url, os.environ.get(variable, "").strip(), variable)
    if not endpoint.api_key and not endpoint.is_private:
        raise ScholiastError(f"{endpoint.name} needs a key. Set {variable}, or run `scholiast setup` in a terminal.")
    return endpoint
