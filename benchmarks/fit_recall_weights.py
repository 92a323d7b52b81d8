"""Fit the linear model of conversation search on every second LoCoMo conversation. The others stay held out.

python benchmarks/fit_recall_weights.py DATA_DIRECTORY

People also search for words that they remember, so some queries are phrases from the messages themselves.
"""

import json
import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from corpora import JsonObject, read_answerable_questions, read_jsonl
from locomo import open_conversation, select_conversations

from scholiast import Expert
from scholiast.conversations import search_queries
from scholiast.conversations.context_ranking import WEIGHTS_PATH, compute_features
from scholiast.conversations.message_candidates import CandidateRetriever
from scholiast.conversations.search import CANDIDATE_COUNT

PHRASES_PER_CONVERSATION = 50
MAX_PHRASE_WORDS = 3
MAX_PHRASE_MATCHES = 2
REGULARIZATION = 0.3
NEWTON_STEP_COUNT = 20
NEWTON_STEP_SIZE = 0.5

type Example = tuple[dict[str, np.ndarray], np.ndarray]  # the features, and each candidate's share of the gold messages


def generate_phrase_queries(conversation: JsonObject) -> Iterator[JsonObject]:
    """Yield queries that are the rarest word of a message, with up to `MAX_PHRASE_WORDS` - 1 words before it."""
    generator = random.Random(conversation["id"])
    turns = [turn for session in conversation["sessions"] for turn in session["turns"]]
    words_by_id = {turn["id"]: re.findall(r"\w+", turn["text"].lower()) for turn in turns}
    frequencies = Counter(word for words in words_by_id.values() for word in words)
    for words in generator.sample(list(filter(None, words_by_id.values())), PHRASES_PER_CONVERSATION):
        end = words.index(min(words, key=frequencies.__getitem__)) + 1
        phrase = " ".join(words[max(end - generator.randint(1, MAX_PHRASE_WORDS), 0) : end])
        gold = [turn_id for turn_id, other in words_by_id.items() if f" {phrase} " in f" {' '.join(other)} "]
        if len(gold) <= MAX_PHRASE_MATCHES:
            yield {"question": phrase, "gold": gold}


def create_example(expert: Expert, question: JsonObject) -> Example:
    index = expert.services.message_index
    query = index.prepare_query(question["question"])
    with expert.services.database.read() as connection:
        candidates = CandidateRetriever(connection, index, query).retrieve_candidates(CANDIDATE_COUNT)
        rows = search_queries.load_message_rows(connection, candidates.messages)
    is_gold = np.array([rows[message_id].name in question["gold"] for message_id in candidates.messages])
    return compute_features(index, query, candidates), is_gold / len(question["gold"])


def fit_weights(examples: list[Example]) -> dict[str, float]:
    """Minimize the cross-entropy of a softmax over each example's candidates, by Newton's method."""
    names = list(examples[0][0])
    matrices = [(np.stack(list(features.values()), axis=1), labels) for features, labels in examples]
    weights = np.zeros(len(names))
    for _ in range(NEWTON_STEP_COUNT):
        gradient = REGULARIZATION * weights
        hessian = REGULARIZATION * np.eye(len(names))
        for rows, labels in matrices:
            odds = np.exp(rows @ weights)
            probabilities = odds / odds.sum()
            centered_rows = rows - probabilities @ rows
            gradient -= labels @ centered_rows
            hessian += labels.sum() * (centered_rows.T * probabilities) @ centered_rows
        weights -= NEWTON_STEP_SIZE * np.linalg.solve(hessian, gradient)
    return dict(zip(names, weights.round(2).tolist(), strict=True))


def main() -> None:
    dataset_directory = Path(sys.argv[1], "locomo")
    all_questions = read_answerable_questions(dataset_directory)
    examples = []
    for conversation in select_conversations(read_jsonl(dataset_directory / "conversations.jsonl"), "tuned"):
        questions = [question for question in all_questions if question["conversation"] == conversation["id"]]
        questions += generate_phrase_queries(conversation)
        with tempfile.TemporaryDirectory() as home, open_conversation(Path(home), conversation) as expert:
            examples += [create_example(expert, question) for question in questions]
    WEIGHTS_PATH.write_text(json.dumps(fit_weights(examples), indent=2) + "\n", encoding="utf-8")
    print(f"Fitted {WEIGHTS_PATH} on {len(examples)} queries.")


if __name__ == "__main__":
    main()
