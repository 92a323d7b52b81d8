"""The server that all systems in comparison.py use: Scholiast's embedder and a fake chat model that records usage."""

import json
import re
import time
from dataclasses import dataclass

import tests_path  # noqa: F401
from corpora import JsonObject
from support.fake_model_server import FakeError, FakeModelServer, FakeReply, FakeToolCall, RawResponse

from scholiast.core.settings.schema import SearchSettings
from scholiast.search.encoders import Embedder

CHARACTERS_PER_TOKEN = 4
SUMMARY_WORD_COUNT = 100  # The summary length that PaperQA2 requests.
TURNS_PER_FACT = 4


@dataclass(frozen=True)
class UsageRecord:
    timestamp: float
    input_tokens: float
    output_tokens: float


class ComparisonServer(FakeModelServer):
    def __init__(self) -> None:
        super().__init__()
        self.usage_records: list[UsageRecord] = []
        self.unrecognized_prompts: list[str] = []
        self.default = self._handle_request
        self.paths["/v1/embeddings"] = self._render_embeddings
        self._embedder = Embedder(SearchSettings().embedder, "embedder")
        self.embedding_dimensions = len(self._embedder.embed_query("warm"))

    def _handle_request(self, request: JsonObject) -> FakeReply | FakeError:
        if "input" in request:  # An embeddings request, whose response `_render_embeddings` builds.
            return FakeReply()
        response = build_chat_response(request)
        if response is None:
            self.unrecognized_prompts.append(get_message_text(request["messages"][-1])[:300])
            return FakeError(400, "the fake model does not recognize this prompt")
        input_length = sum(len(get_message_text(message)) for message in request["messages"])
        if request.get("tools"):
            input_length += len(json.dumps(request["tools"]))
        output_length = len(response.text) + sum(len(call.name + json.dumps(call.arguments)) for call in response.calls)
        self.usage_records.append(
            UsageRecord(time.perf_counter(), input_length / CHARACTERS_PER_TOKEN, output_length / CHARACTERS_PER_TOKEN)
        )
        return response

    def _render_embeddings(
        self, response: FakeReply, request: JsonObject, request_number: int, token_count: int
    ) -> RawResponse:
        texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
        vectors = self._embedder.embed_texts(texts).tolist()
        data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        usage = {"prompt_tokens": token_count, "total_tokens": token_count}
        payload = {"object": "list", "model": request["model"], "data": data, "usage": usage}
        return RawResponse([json.dumps(payload)], "application/json")


def get_message_text(message: JsonObject) -> str:
    """Return the text content of `message`, followed by the arguments of its tool calls."""
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    tool_calls = message.get("tool_calls") or []
    return text + "".join(call["function"]["arguments"] for call in tool_calls)


def truncate_words(text: str, word_count: int) -> str:
    return " ".join(text.split()[:word_count])


def build_chat_response(request: JsonObject) -> FakeReply | None:
    """Return the shortest valid response that lets the calling system continue, or None for an unknown prompt.

    No response actually answers the question.
    """
    first_message = get_message_text(request["messages"][0])
    last_message = get_message_text(request["messages"][-1])
    if request.get("tools"):
        return FakeReply(calls=[select_next_tool_call(request["messages"])])
    if last_message.startswith("Evidence:"):  # Scholiast: answer generation.
        first_evidence = last_message.partition("[1] ")[2]
        passage = first_evidence.partition("\n")[2]
        first_sentence = re.split(r"[.?!\n\[]", passage.strip())[0]
        return FakeReply(truncate_words(first_sentence, 25) + " [1].")
    if "## New Messages" in last_message:  # Mem0: fact extraction.
        new_messages = last_message.partition("## New Messages")[2]
        turns = re.findall(r"^user: (.+)", new_messages, re.MULTILINE)[::TURNS_PER_FACT]
        facts = [{"id": str(index), "text": turn, "attributed_to": "user"} for index, turn in enumerate(turns)]
        return FakeReply(json.dumps({"memory": facts}))
    if "relevance_score" in first_message:  # PaperQA2: chunk summary.
        summary = truncate_words(last_message.partition("---")[2], SUMMARY_WORD_COUNT)
        return FakeReply(json.dumps({"summary": summary, "relevance_score": 5}))
    if context_match := re.search(r"(pqac-\w+): (.+)", last_message):  # PaperQA2: answer generation.
        context_id, context_text = context_match.groups()
        return FakeReply(f"{truncate_words(context_text, 25)} ({context_id}).")
    if last_message.endswith("Citation:"):  # PaperQA2: citation for a file.
        title = truncate_words(last_message.partition("# ")[2], 12)
        return FakeReply(f'Author. "{title}." 2020.')
    return None


def select_next_tool_call(messages: list[JsonObject]) -> FakeToolCall:
    """Return the next call of the PaperQA2 agent's shortest sequence: search, gather evidence, answer, complete."""
    user_prompt = next(get_message_text(message) for message in messages if message["role"] == "user")
    question = user_prompt.partition("question: ")[2].partition("\n\n")[0]
    tool_calls = [
        FakeToolCall("paper_search", {"query": question, "min_year": None, "max_year": None}),
        FakeToolCall("gather_evidence", {"question": question}),
        FakeToolCall("gen_answer"),
        FakeToolCall("complete", {"has_successful_answer": True}),
    ]
    completed_call_count = sum(message["role"] == "assistant" for message in messages)
    return tool_calls[completed_call_count]
