"""A real model, SmolLM2-135M, converted once into the cache directory."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx2
import huggingface_hub
import platformdirs
import pytest
from support.model_requests import READ_FILE_TOOL, collect_events, get_reply, join_deltas, make_tool_results

from scholiast.core.settings.schema import ModelSettings
from scholiast.models.llama_cpp import model as local
from scholiast.models.messages import ContextOverflowError, Message, ModelError
from scholiast.models.providers import open_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model_path():
    path = platformdirs.user_cache_path("scholiast") / "tests" / "smollm2-135m.gguf"
    if not path.exists():
        subprocess.run(
            [sys.executable, Path(__file__).parents[2] / "scripts/prepare_model.py", "135M", path], check=True
        )
    return path


def test_a_real_model_uses_emulated_tool_calls_and_prints_nothing(model_path, capfd, monkeypatch):
    monkeypatch.setitem(local._SAMPLING_PARAMETERS, "temperature", 0)
    with closing(open_model(ModelSettings(f"local:{model_path}", max_output_tokens=48))) as model:
        assert model.context_tokens == 8192
        history = [Message("user", "Use read_file to read notes.txt.")]
        for _ in range(2):
            events = collect_events(model, *history, tools=[READ_FILE_TOOL])
            reply = events[-1]
            assert reply.message.calls or reply.message.text  # a model of this size may choose either
            assert join_deltas(events) == reply.message.text
            assert reply.usage.cost == 0
            assert reply.usage.input_tokens > 0
            if reply.finish_reason == "complete":
                for call in reply.message.calls:
                    assert call.name == "read_file"
                    assert "path" in json.loads(call.arguments)
            history += [reply.message, *(make_tool_results(reply.message, "The code is 4417.") or history[:1])]
        assert "Paris" in get_reply(model, Message("user", "What is the capital of France?")).message.text
    assert capfd.readouterr() == ("", "")


def test_the_engine_requires_its_key_reports_overflow_and_restarts_after_a_crash(model_path):
    settings = ModelSettings(f"local:{model_path}", context_tokens=256, max_output_tokens=4, tool_calls="native")
    with closing(open_model(settings)) as model:
        with pytest.raises(ContextOverflowError) as error_info:
            get_reply(model, Message("user", "word " * 400))
        assert error_info.value.context_tokens == 256
        assert httpx2.post(model._engine.client._url, json={"messages": []}, trust_env=False).status_code == 401
        model._engine._process.kill()
        model._engine._process.wait()
        assert get_reply(model).message.text
        process = model._engine._process
    assert process.poll() is not None


def test_concurrent_requests_start_one_engine(model_path, monkeypatch):
    engines = []
    engine_class = local._Engine

    def start_engine(*arguments):
        engines.append(engine_class(*arguments))
        return engines[-1]

    monkeypatch.setattr(local, "_Engine", start_engine)
    settings = ModelSettings(f"local:{model_path}", context_tokens=256, max_output_tokens=4)
    with closing(open_model(settings)) as model, ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda _: get_reply(model).message.text, range(2)))
    assert len(engines) == 1


def test_a_truncated_file_is_explained(model_path, tmp_path):
    with model_path.open("rb") as file:
        (tmp_path / "half.gguf").write_bytes(file.read(3 << 20))
    with pytest.raises(ModelError, match=r"cannot be loaded.*complete"):
        get_reply(open_model(ModelSettings(f"local:{tmp_path / 'half.gguf'}")))


@pytest.fixture
def downloaded_files(tmp_path, monkeypatch):
    """Replace the hub's client with a fake. Return the list of the files that it downloads."""
    files = ["README.md", "mmproj-Q8_0.gguf", "m-Q4_K_M.gguf", "m-BF16.gguf", "m-F16.gguf"]
    files += [f"Q8_0/m-Q8_0-0000{number}-of-00002.gguf" for number in (2, 1)]
    downloaded = []

    def download_file(repository, file, revision, tqdm_class):
        path = tmp_path / "models--owner--repo/snapshots/1" / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        tqdm_class(total=10).update(10)
        downloaded.append(file)
        return path

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda repository, revision: files)
    monkeypatch.setattr("scholiast.core.model_hub._probe_hub", lambda repository: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    return downloaded


@pytest.mark.parametrize(
    ("suffix", "files"),
    [
        ("", ["m-Q4_K_M.gguf"]),
        (":f16", ["m-F16.gguf"]),
        (":Q8_0", ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]),
    ],
)
def test_one_quantization_of_a_repository_is_downloaded_once(downloaded_files, suffix, files):
    progress = []
    for _ in range(2):
        with pytest.raises(ModelError, match=f"{Path(files[0]).name} is not a GGUF file"):
            get_reply(open_model(ModelSettings(f"local:owner/repo{suffix}"), progress.append))
    assert downloaded_files == files
    assert (progress[-1].done, progress[-1].unit) == (10, "bytes")


def test_a_missing_quantization_lists_the_others(downloaded_files):
    with pytest.raises(ModelError, match=r"no Q2_K file.*m-Q4_K_M"):
        get_reply(open_model(ModelSettings("local:owner/repo:Q2_K")))
