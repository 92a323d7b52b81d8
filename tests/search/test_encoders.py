import json
import threading
import zipfile
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from scholiast import Expert
from scholiast.core.settings.schema import SearchSettings
from scholiast.search.encoder_cache import get_encoder_cache_directory
from scholiast.search.encoder_files import preload_encoders
from scholiast.search.encoders import EncoderLoader

TOKEN_VECTORS = np.array([[1, 1, 1], [3, 0, 0], [0, 4, 0]], np.float32)
FILES = {"rain.md": "Leave early if it is raining.", "tax.md": "File the return before April."}
API_KEY = "embedding-key-7f3a9c41"


@pytest.fixture(autouse=True)
def isolate_encoder_cache(tmp_path, monkeypatch):
    """Only the entailment model is shared, because converting it again takes seconds."""
    shared_directory = get_encoder_cache_directory(SearchSettings().entailment_model, "entailment model")
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / shared_directory.name).symlink_to(shared_directory)
    monkeypatch.setattr("scholiast.search.encoder_cache._get_cache_root", lambda: tmp_path / "cache")


def write_model(directory, output_name="last_hidden_state", pooling=None, extra_input="attention_mask"):
    """Write a graph with external data, whose hidden states are rows of `TOKEN_VECTORS`."""
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])]
    if output_name != "last_hidden_state":
        nodes.append(helper.make_node("ReduceMax", ["last_hidden_state"], [output_name], axes=[1], keepdims=0))
    table = TOKEN_VECTORS[:, :2] if output_name == "logits" else TOKEN_VECTORS
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT32, [1, "n"]) for name in ("input_ids", extra_input)]
    outputs = [helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, None) for node in nodes]
    graph = helper.make_graph(nodes, "test", inputs, outputs, [numpy_helper.from_array(table, "table")])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    (directory / "onnx").mkdir(parents=True)
    onnx.save(model, directory / "onnx/model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    vocabulary = {"type": "WordPiece", "vocab": {"[UNK]": 0, "rain": 1, "tax": 2}, "unk_token": "[UNK]"}
    vocabulary |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": vocabulary}
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    (directory / "config.json").write_text('{"model_type": "custom"}')
    if pooling:
        (directory / "1_Pooling").mkdir()
        (directory / "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{pooling}": True}))
    return str(directory)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.6, 0.8, 0]),
        ({"pooling": "cls_token"}, [1, 0, 0]),
        ({"pooling": "lasttoken", "extra_input": "position_ids"}, [0, 1, 0]),
        ({"pooling": "cls_token", "output_name": "sentence_embedding"}, [0.6, 0.8, 0]),
    ],
)
def test_onnx_embedder_pools_as_configured(tmp_path, options, expected):
    loader = EncoderLoader(SearchSettings(write_model(tmp_path / "model", **options)))
    assert loader.embedder, loader.list_failures()
    assert loader.embedder.embed_texts(["rain tax", ""])[0] == pytest.approx(expected)


def test_onnx_reranker_returns_log_odds(tmp_path):
    loader = EncoderLoader(SearchSettings("", write_model(tmp_path / "model", "logits")))
    assert loader.reranker.score_texts("rain", ["tax", "rain"]) == [1, -3]


def test_hub_repository_is_downloaded_with_its_external_data(tmp_path, monkeypatch):
    repository = tmp_path / "repository"
    write_model(repository)
    requested_filenames = []

    def download_file(name, filename, *_):
        requested_filenames.append(filename)
        return repository / filename

    monkeypatch.setattr("scholiast.search.encoder_cache.download_file", download_file)
    monkeypatch.setattr("scholiast.search.encoder_cache.list_files", lambda _: ["onnx/model.onnx", "model.safetensors"])
    assert EncoderLoader(SearchSettings("owner/model")).embedder.metadata.dimensions == 3
    assert requested_filenames == ["config.json", "onnx/model.onnx", "onnx/weights", "tokenizer.json"]


@pytest.mark.parametrize(
    ("options", "expected"), [({"extra_input": "pixels"}, "input pixels"), ({"pooling": "max_tokens"}, "max_tokens")]
)
def test_unsupported_graph_is_reported(tmp_path, options, expected):
    loader = EncoderLoader(SearchSettings(write_model(tmp_path / "model", **options)))
    assert loader.embedder is None
    assert expected in loader.list_failures()[0].reason


class EmbeddingHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        server.requests.append((self.path, self.headers["Authorization"], texts))
        server.is_responsive.wait()
        seeds = [
            [server.seed, zlib.crc32(b"rain" if "rain" in text or "wet" in text else text.encode())] for text in texts
        ]
        vectors = [np.random.default_rng(seed).normal(size=64).tolist() for seed in seeds]
        items = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        body = {"embeddings": vectors} if self.path == "/api/embed" else {"data": items[::-1]}
        status, body = server.response or (200, body)
        if any(len(text) > server.max_text_length for text in texts):
            status, body = 400, {"error": "the input length exceeds the context length"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, write_config):
    with ThreadingHTTPServer(("127.0.0.1", 0), EmbeddingHandler) as server:
        server.requests, server.seed, server.response = [], 0, None
        server.max_text_length = 2000
        server.is_responsive = threading.Event()
        server.is_responsive.set()
        server.base_url = f"http://127.0.0.1:{server.server_port}/v1"
        monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.server_port}")
        write_config(
            f"[search]\nembedder = 'compatible:m'\nreranker = ''\nbase_url = '{server.base_url}'\napi_key = '{API_KEY}'"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.is_responsive.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("ollama:m", ("/api/embed", None)), ("compatible:m", ("/v1/embeddings", f"Bearer {API_KEY}"))],
)
def test_endpoint_receives_redacted_batches(server, name, expected):
    embedder = EncoderLoader(SearchSettings(name, "", server.base_url, API_KEY)).embedder
    vectors = embedder.embed_texts([f"text {index} {API_KEY}" for index in range(19)] + ["rain"])
    assert vectors[-1] @ embedder.embed_query("wet") == pytest.approx(1)
    assert {request[:2] for request in server.requests} == {expected}
    assert [len(texts) for *_, texts in server.requests] == [1, 17, 5, 2]
    assert API_KEY not in str([texts for *_, texts in server.requests])


@pytest.mark.parametrize(
    "response", [(401, {"error": {"message": f"Bad key {API_KEY}. Retry."}}), (200, {"data": []}), (200, "text"), None]
)
def test_failing_endpoint_degrades_search_until_it_recovers(server, write_files, monkeypatch, response):
    with Expert.open() as expert:
        assert server.requests == []
        expert.study(write_files(FILES))
        assert expert.search("wet")[0].text == FILES["rain.md"]
        server.response = response
        with monkeypatch.context() as patch:
            if response is None:
                server.is_responsive.clear()
                patch.setattr("scholiast.search.embedding_endpoint._BASE_TIMEOUT_SECONDS", 0.1)
                patch.setattr("scholiast.search.embedding_endpoint._TIMEOUT_SECONDS_PER_TEXT", 0)
            hits = expert.search("April")
            assert hits[0].text == FILES["tax.md"]
            [warning] = hits.degraded
            assert "compatible:m is not available" in warning
            assert API_KEY not in warning
            expert.ask("When is the return filed?")
            expert.verify("The return is filed before April.")
            assert expert.study(write_files({"new.md": "Oil the hinge."})).failed
        server.response = None
        server.is_responsive.set()
        assert expert.study(write_files({})).embedded == 1
        assert expert.search("wet").degraded == ()


def test_only_a_text_that_ollama_rejects_as_too_long_is_shortened(server):
    server.max_text_length = 300
    embedder = EncoderLoader(SearchSettings("ollama:m", "")).embedder
    vectors = embedder.embed_texts(["a" * 300, "数" * 1000])
    assert vectors == pytest.approx(embedder.embed_texts(["a" * 300, "数" * 250]))
    assert vectors[0] @ embedder.embed_query("a" * 300) == pytest.approx(1)


def test_endpoint_that_starts_late_is_used(server, write_files, monkeypatch):
    with Expert.open() as expert:
        expert.study(write_files(FILES))
    monkeypatch.setattr("scholiast.search.encoders._ENDPOINT_RETRY_SECONDS", 0)
    server.response = (503, {})
    with Expert.open() as expert:
        assert "HTTP 503" in expert.search("April").degraded[0]
        assert any("HTTP 503" in result.detail for result in expert.doctor())
        server.response = None
        assert expert.search("wet").degraded == ()


def test_another_model_with_the_same_name_shares_no_vectors(server, write_files):
    with Expert.open() as expert:
        expert.study(write_files(FILES))
        server.seed = 1
        assert "model has changed" in expert.search("wet").degraded[0]
    with Expert.open() as expert:
        assert expert.study(write_files({})).embedded == len(FILES)


def test_common_words_come_from_the_reranker(server, tmp_path):
    loader = EncoderLoader(SearchSettings("ollama:m", write_model(tmp_path / "model", "logits")))
    assert loader.is_common_word("rain")
    assert not loader.is_common_word("rain-tax")


def test_backup_omits_the_key_and_restores_the_url_inactive(server, home, tmp_path):
    with Expert.open() as expert:
        (home / "config.toml").rename(home / "experts/default/config.toml")
        path = expert.backup(tmp_path / "backup.zip").path
    with zipfile.ZipFile(path) as archive:
        assert not any(API_KEY.encode() in archive.read(name) for name in archive.namelist())
    assert "[search]" in str(Expert.restore(path, "copy").warnings)
    with Expert.open("copy") as expert:
        assert expert.settings.search.base_url == ""


def test_preloading_downloads_nothing_and_leaves_errors_to_the_first_use(tmp_path, monkeypatch):
    monkeypatch.setattr("scholiast.search.encoder_cache.download_file", lambda *_: pytest.fail("It downloaded a file."))
    name = write_model(tmp_path / "model")
    preload_encoders({"embedder": name, "reranker": "owner/uncached"})  # neither has been converted
    for thread in threading.enumerate():
        if thread.name == "encoder-preload":
            thread.join()
    assert EncoderLoader(SearchSettings(name)).embedder.embed_query("rain") == pytest.approx([1, 0, 0])
