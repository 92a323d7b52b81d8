"""The encoder models: the embedder maps text to vectors, and the reranker scores relevance to a query."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from scholiast.core.caching import thread_safe_cached_property
from scholiast.core.errors import ItemFailure, ScholiastError
from scholiast.core.progress import ProgressCallback, ignore_progress
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import SearchSettings
from scholiast.search.embedding_endpoint import EmbeddingEndpoint, is_endpoint_name
from scholiast.search.encoder_cache import (
    MIN_SAME_MODEL_COSINE,
    EncoderMetadata,
    EncoderRole,
    get_default_prompts,
    load_published_model,
    prepare_encoder,
    resolve_endpoint_fingerprint,
)
from scholiast.search.encoder_files import load_session, load_tokenizer
from scholiast.search.onnx_model import OnnxModel
from scholiast.search.synonyms import SynonymTable
from scholiast.text.tokenization import is_english

FloatArray = NDArray[np.float32]

_MAX_ENGLISH_VOCABULARY_SIZE = 60_000
_MAX_RERANKER_TOKENS = 384
_LAST_LATIN_CHARACTER = "\u024f"
_MAX_NON_LATIN_FRACTION = 0.25
_ENDPOINT_BATCH_SIZE = 16
_ENDPOINT_RETRY_SECONDS = 60  # after a failure, so that one command waits for at most one timeout
_PROBE_TEXT = "."  # the substitute for empty text, which servers reject
_CPU_COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Encoder:
    """A model that runs on ONNX Runtime. The tokenizer and the session load on first use."""

    def __init__(self, name: str, role: EncoderRole, on_progress: ProgressCallback = ignore_progress) -> None:
        self._directory, self.metadata = prepare_encoder(name, role, on_progress)

    @thread_safe_cached_property
    def is_multilingual(self) -> bool:
        return self._tokenizer.get_vocab_size() > _MAX_ENGLISH_VOCABULARY_SIZE

    def supports_script(self, text: str) -> bool:
        """Return whether the model can encode `text`. An English model outputs noise for non-Latin scripts."""
        if text.isascii() or self.is_multilingual:
            return True
        letters = [character for character in text if character.isalpha()]
        non_latin_count = sum(letter > _LAST_LATIN_CHARACTER for letter in letters)
        return non_latin_count <= _MAX_NON_LATIN_FRACTION * len(letters)

    def is_common_word(self, word: str) -> bool:
        """Return whether `word` is frequent enough in general text to be one token of the model's vocabulary."""
        forms = (word, f" {word}")  # a byte-level vocabulary stores most words with their leading space
        return any(len(self._tokenizer.encode(form, padding=None, add_special_tokens=False).ids) == 1 for form in forms)

    def _run_inference(
        self, inputs: Sequence[str | tuple[str, str]], max_tokens: int, output_index: int = 0
    ) -> FloatArray:
        """Return one row for each of `inputs`. One input per core is a third faster than intra-op parallelism."""
        published_model = self._published_model
        tokenizer = self._tokenizer
        truncation = tokenizers.Truncation(min(max_tokens, self.metadata.max_tokens))

        def encode_input(text: str | tuple[str, str]) -> Any:
            tokens = tokenizer.encode(text, padding=None, truncation=truncation)
            if published_model:
                return published_model.encode_tokens(tokens.ids, tokens.type_ids)
            input_feed = {"ids": np.array([tokens.ids], np.int64), "types": np.array([tokens.type_ids], np.int64)}
            return self._session.run(None, input_feed)[output_index]

        if len(inputs) == 1:
            return np.asarray(encode_input(inputs[0]))
        with ThreadPoolExecutor(_CPU_COUNT) as executor:
            return np.concatenate(list(executor.map(encode_input, inputs)))

    @thread_safe_cached_property
    def _session(self) -> Any:
        return load_session(self._directory)

    @thread_safe_cached_property
    def _published_model(self) -> OnnxModel | None:
        return load_published_model(self._directory)

    @thread_safe_cached_property
    def _tokenizer(self) -> tokenizers.CompiledTokenizer:
        return load_tokenizer(self._directory)


class Embedder(Encoder):
    """A bi-encoder, which maps a text to a unit vector."""

    def embed_query(self, query: str) -> FloatArray:
        """Return the vector of `query`."""
        vector: FloatArray = self._run_inference([self.metadata.query_prefix + query], self.metadata.max_tokens)[0]
        return vector

    def embed_texts(self, texts: Sequence[str]) -> FloatArray:
        """Return a matrix with the passage vector of each of `texts` as a row."""
        return self._run_inference([self.metadata.passage_prefix + text for text in texts], self.metadata.max_tokens)

    def find_synonyms(self, word: str) -> dict[str, float]:
        """Return the stems of words that are close to `word`, with their cosines. Only English BERT models have any."""
        return self._synonym_table.find_synonyms(word) if self._synonym_table else {}

    @thread_safe_cached_property
    def _synonym_table(self) -> SynonymTable | None:
        return None if self.is_multilingual or self._published_model else SynonymTable(self._directory)

    def rescale_cosine(self, query_vector: FloatArray, cosine: float) -> float:
        """Map `cosine` so that empty text scores 0. Some models give even unrelated texts a cosine of 0.7."""
        floor = float(self._empty_text_vector @ query_vector)
        return (cosine - floor) / max(1 - floor, 0.01)

    @thread_safe_cached_property
    def _empty_text_vector(self) -> FloatArray:
        vector: FloatArray = self.embed_texts([""])[0]
        return vector


class EndpointEmbedder(Embedder):
    """An embedder on a server. It has no tokenizer.

    The constructor sends one request, and raises `ScholiastError` if that fails. Later failures set `error` instead,
    and the vectors that could not be fetched are zero, which is similar to nothing and must not be stored.
    """

    def __init__(self, endpoint: EmbeddingEndpoint) -> None:
        self._endpoint = endpoint
        self.error: ScholiastError | None = None
        self.retry_time = 0.0  # the monotonic time before which no request is sent
        self.is_multilingual = True  # unknown, so no script is excluded
        prompts = get_default_prompts(endpoint.model_name)
        self._probe_text = prompts.get("passage", "") + _PROBE_TEXT
        self._empty_text_vector = endpoint.fetch_vectors([self._probe_text])[0]
        self.metadata = EncoderMetadata(
            fingerprint=resolve_endpoint_fingerprint(endpoint.model_name, self._empty_text_vector),
            dimensions=len(self._empty_text_vector),
            max_tokens=0,  # the endpoint truncates by characters
            query_prefix=prompts.get("query", ""),
            passage_prefix=prompts.get("passage", ""),
        )

    def is_common_word(self, word: str) -> bool:
        """Return True, because without a vocabulary no word is known to be rare."""
        return True

    def embed_query(self, query: str) -> FloatArray:
        vector: FloatArray = self._fetch_batches([self.metadata.query_prefix + query])[0]
        return vector

    def embed_texts(self, texts: Sequence[str]) -> FloatArray:
        return self._fetch_batches([self.metadata.passage_prefix + text for text in texts])

    def _fetch_batches(self, texts: Sequence[str]) -> FloatArray:
        vectors = np.zeros((len(texts), self.metadata.dimensions), np.float32)
        for start in range(0, len(texts), _ENDPOINT_BATCH_SIZE):
            if time.monotonic() < self.retry_time:
                break
            batch = slice(start, start + _ENDPOINT_BATCH_SIZE)
            try:
                vectors[batch] = self._fetch_batch(texts[batch])
                self.error = None
            except ScholiastError as error:
                self.error = error
                self.retry_time = time.monotonic() + _ENDPOINT_RETRY_SECONDS
                break
        return vectors

    def _fetch_batch(self, texts: Sequence[str]) -> FloatArray:
        """Each request repeats the probe text, whose vector shows whether the server still runs the same model."""
        inputs = [self._probe_text, *(text if text.strip() else _PROBE_TEXT for text in texts)]
        vectors = self._endpoint.fetch_vectors(inputs)
        if vectors.shape[1] != self.metadata.dimensions or vectors[0] @ self._empty_text_vector < MIN_SAME_MODEL_COSINE:
            raise self._endpoint.create_error("the server's model has changed, so restart Scholiast and run `study`")
        return vectors[1:]


class Reranker(Encoder):
    """A cross-encoder, which scores a query and a text together."""

    def score_texts(self, query: str, texts: Sequence[str]) -> list[float]:
        """Return for each of `texts` the log-odds that it answers `query`."""
        if not texts:
            return []
        outputs = self._run_inference([(query, text) for text in texts], _MAX_RERANKER_TOKENS)
        return [float(row[0]) for row in outputs]


class EncoderLoader:
    """Loads the encoders named in `settings` on first use. A disabled or unavailable encoder is None."""

    def __init__(
        self, settings: SearchSettings, on_progress: ProgressCallback = ignore_progress, secrets: Sequence[str] = ()
    ) -> None:
        self._settings = settings
        self._secrets = secrets  # redacted from the text that is sent to an endpoint
        self._endpoint_embedder: EndpointEmbedder | None = None
        self._reconnect_time: float | None = None  # monotonic; set while the endpoint has never responded
        self._on_progress = on_progress
        self._errors: dict[EncoderRole, ScholiastError] = {}

    @thread_safe_cached_property
    def embedder(self) -> Embedder | None:
        if is_endpoint_name(self._settings.embedder):
            return self._connect_endpoint()
        return self._load_encoder(Embedder, self._settings.embedder, "embedder")

    @thread_safe_cached_property
    def reranker(self) -> Reranker | None:
        return self._load_encoder(Reranker, self._settings.reranker, "reranker")

    def select_reranker(self, query: str, sample: str) -> Reranker | None:
        """Return the reranker if it supports the languages of `query` and of `sample`, one of the texts to rank."""
        reranker = self.reranker
        embedder = self.embedder
        if not reranker or not reranker.supports_script(query) or not reranker.supports_script(sample):
            return None
        if embedder and embedder.is_multilingual and not reranker.is_multilingual:
            # An English reranker would demote the embedder's cross-language matches.
            return reranker if is_english(query) and is_english(sample) else None
        return reranker

    def is_common_word(self, word: str) -> bool:
        """Return whether `word` is one token for the embedder or, if that is on a server, for the reranker."""
        encoder = self.reranker if is_endpoint_name(self._settings.embedder) else self.embedder
        return encoder is None or encoder.is_common_word(word)

    def expire_endpoint_failure(self) -> None:
        """Let the next use of `embedder` connect again, if the endpoint's retry interval has elapsed."""
        reconnect_time = self._reconnect_time
        if reconnect_time is not None and time.monotonic() >= reconnect_time:
            self._reconnect_time = None
            vars(self).pop("embedder", None)  # clears the cached property

    def load_encoders(self) -> None:
        """Load both encoders now, so that later calls work offline. Retry one that failed before."""
        if self._endpoint_embedder:
            self._endpoint_embedder.retry_time = 0
        for role in ("embedder", "reranker"):
            if self._errors.pop(role, None):
                vars(self).pop(role, None)  # clears the cached property
            getattr(self, role)
        if self.embedder:
            self.embedder.find_synonyms("")  # computes the table, which would otherwise delay the first question

    def list_failures(self) -> list[ItemFailure]:
        """Return why encoders are missing. Two that failed for the same reason are one failure."""
        roles_by_reason: dict[str, list[str]] = {}
        errors = self._errors.copy()
        if self._endpoint_embedder and (endpoint_error := self._endpoint_embedder.error):
            errors["embedder"] = endpoint_error
        for role, error in errors.items():
            roles_by_reason.setdefault(str(error), []).append(role)
        return [ItemFailure(" and ".join(roles), reason) for reason, roles in roles_by_reason.items()]

    def _connect_endpoint(self) -> EndpointEmbedder | None:
        try:
            redactor = Redactor([*self._secrets, self._settings.api_key])
            self._endpoint_embedder = EndpointEmbedder(EmbeddingEndpoint(self._settings, redactor))
        except ScholiastError as error:
            self._errors["embedder"] = error
            self._reconnect_time = time.monotonic() + _ENDPOINT_RETRY_SECONDS
            return None
        self._errors.pop("embedder", None)
        self._reconnect_time = None
        return self._endpoint_embedder

    def _load_encoder[E: Encoder](self, encoder_type: type[E], name: str, role: EncoderRole) -> E | None:
        if not name:
            return None
        if is_endpoint_name(name):
            self._errors[role] = ScholiastError(f"The {role} {name} must be a hub repository or a directory.")
            return None
        try:
            return encoder_type(name, role, self._on_progress)
        except ScholiastError as error:
            self._errors[role] = error
            return None
