"""Question answering with a chat model. The model writes the sentences; code finds and checks every citation."""

import re
from collections.abc import Sequence
from dataclasses import replace

from scholiast.core.prompts import create_prompt_loader
from scholiast.knowledge.answers import Answer, create_unknown_answer
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.feedback.guidance import Guidance
from scholiast.knowledge.query_terms import QuestionTerm, correct_typos, extract_question_terms, find_missing_terms
from scholiast.knowledge.question_parts import split_question
from scholiast.knowledge.written_answers.cited_answer import create_cited_answer
from scholiast.knowledge.written_answers.directives import ParsedReply, parse_reply
from scholiast.knowledge.written_answers.evidence import EvidenceCollector
from scholiast.models.budget import BudgetTracker
from scholiast.models.messages import Message, ModelError, Request
from scholiast.store.trust import TrustRules

_INITIAL_PASSAGE_COUNT = 6
_PASSAGE_COUNT_PER_PART = 3  # for the first searches of a multi-part question
_MAX_FOLLOW_UP_ROUNDS = 2
_UNKNOWN_REPLY_PATTERN = re.compile(r"\W*UNKNOWN\b")
_load_prompt = create_prompt_loader(__file__)


def generate_answer(
    knowledge_base: KnowledgeBase, budget_tracker: BudgetTracker, question: str, guidance: Guidance
) -> Answer:
    """Have the model of `budget_tracker` answer `question` from retrieved passages, and check each of its sentences.

    The model may request searches and sections first. Raises `ModelError` if its reply is empty or incomplete.
    """
    index = knowledge_base.index
    index.synchronize()
    corrected_question = correct_typos(index, question).text
    parts = split_question(corrected_question)
    evidence = EvidenceCollector(knowledge_base, guidance)
    passage_count = _INITIAL_PASSAGE_COUNT if len(parts) == 1 else _PASSAGE_COUNT_PER_PART
    for part in parts:
        evidence.add_search_results(f"{part.text} {part.antecedent}".strip(), passage_count)
    has_sources = bool(len(index.keyword_index))
    reply = ParsedReply("", (), ())
    if has_sources:
        knowledge_base.entailment.preload_classifier()
        reply = _request_final_reply(knowledge_base, budget_tracker, question, evidence)
    with knowledge_base.database.read() as connection:
        trust_rules = TrustRules(connection, knowledge_base.file_marks)
    if not reply.answer_text or _UNKNOWN_REPLY_PATTERN.match(reply.answer_text):
        answer = create_unknown_answer(index, evidence.passages, trust_rules)
    else:
        answer = create_cited_answer(knowledge_base, reply.answer_text, evidence.passages, trust_rules)
        answer = replace(answer, author=budget_tracker.model.name)
    if not has_sources:
        return answer
    evidence_text = "\n".join(passage.text_with_context for passage in evidence.passages)
    missing_terms = find_missing_terms(index, extract_question_terms(index, corrected_question), evidence_text)
    return _add_notes(answer, missing_terms, reply.unanswered_parts)


def _request_final_reply(
    knowledge_base: KnowledgeBase, budget_tracker: BudgetTracker, question: str, evidence: EvidenceCollector
) -> ParsedReply:
    """Call the model until it requests no more evidence, or may not. Its requests extend `evidence`."""
    round_count = 0
    while True:
        can_request_evidence = round_count < _MAX_FOLLOW_UP_ROUNDS and not evidence.is_full
        request = _build_request(question, evidence, can_request_evidence)
        reply = parse_reply(_request_reply_text(knowledge_base, budget_tracker, request))
        if not reply.evidence_requests or not can_request_evidence:
            return reply
        for keyword, argument in reply.evidence_requests:
            evidence.run_request(keyword, argument)
        round_count += 1


def _build_request(question: str, evidence: EvidenceCollector, can_request_evidence: bool) -> Request:
    paragraphs = ["Evidence:"]
    paragraphs += [f"[{number}] {passage.text_with_context}" for number, passage in enumerate(evidence.passages, 1)]
    paragraphs += [*evidence.request_log, f"Question: {question}"]
    search_instruction = f"\n\n{_load_prompt('search')}" if can_request_evidence else ""
    system_prompt = _load_prompt("answer").format(search=search_instruction)
    return Request(system_prompt, [Message("user", "\n\n".join(paragraphs))])


def _add_notes(answer: Answer, missing_terms: Sequence[QuestionTerm], unanswered_parts: tuple[str, ...]) -> Answer:
    """Return `answer` with `missing_terms` and `unanswered_parts` in its fields, its notes and its text."""
    if answer.citations:
        # In an answered question, a common word that no source has is the asker's synonym, and not a key term.
        missing_terms = [term for term in missing_terms if term.kind in ("identifier", "name")]
    else:
        unanswered_parts = ()
    term_texts = tuple(term.text for term in missing_terms)
    notes = [f"No source mentions {', '.join(f'"{text}"' for text in term_texts)}."] if term_texts else []
    notes += [f"I don't know the answer to this part: {part}" for part in unanswered_parts]
    text = ("\n\n" if answer.author else " ").join([answer.text, *notes])
    return replace(answer, text=text, missing_terms=term_texts, unanswered_parts=unanswered_parts, notes=tuple(notes))


def _request_reply_text(knowledge_base: KnowledgeBase, budget_tracker: BudgetTracker, request: Request) -> str:
    reply = budget_tracker.request_reply(request, "ask")
    text = knowledge_base.redactor(reply.message.text).strip()
    if reply.finish_reason != "complete" or not text:
        problem = reply.finish_reason if text else "empty"
        raise ModelError(f"The model's answer was {problem}. Use `ask --quotes` to answer without a model.")
    return text
