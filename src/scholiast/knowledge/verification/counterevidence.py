"""A second search for a claim that looks supported, for sentences that give another answer to the same question.

A search for "The default isolation level is serializable" finds sentences about the serializable level, which the model
can take for support. The sentence that names the real default is found only without the claim's last term.
"""

from scholiast.entailment.values import extract_values
from scholiast.knowledge.context import KnowledgeBase
from scholiast.knowledge.query_terms import extract_question_terms
from scholiast.knowledge.verification.premises import PremiseRetriever
from scholiast.text.tokenization import extract_index_terms

_MIN_TERM_COUNT = 3
_MAX_TERM_COUNT = 8  # the last term of a longer claim is seldom the one that it asserts
_MIN_COVERAGE = 0.95
_MAX_PREMISE_COUNT = 2
_MIN_DECISIVE_ENTAILMENT = 0.9
_MIN_CONTRADICTION = 0.9
_MIN_REVERSE_CONTRADICTION = 0.5


def has_counterevidence(knowledge_base: KnowledgeBase, claim: str, entailment: float) -> bool:
    """Return whether a sentence has all the terms of `claim` but the last, and outweighs the claim's support.

    `entailment` is the probability that the best premise entails `claim`. If it is high, the sentence and `claim` must
    contradict each other.
    """
    terms = extract_question_terms(knowledge_base.index, claim)
    has_exact_value = any(value.kind != "identifier" for value in extract_values(claim))
    if has_exact_value or not _MIN_TERM_COUNT <= len(terms) <= _MAX_TERM_COUNT:
        return False
    asserted_term = terms[-1]
    before, _, after = claim.rpartition(asserted_term.text)
    with knowledge_base.database.read() as connection:
        premises = PremiseRetriever(connection, knowledge_base.index, before + after).retrieve_premises()
    competing_premises = [
        premise
        for premise in premises
        if premise.coverage >= _MIN_COVERAGE and not asserted_term.stems <= extract_index_terms(premise.text)
    ]
    if competing_premises and entailment < _MIN_DECISIVE_ENTAILMENT:
        return True
    texts = list(dict.fromkeys(premise.text for premise in competing_premises))[:_MAX_PREMISE_COUNT]
    checker = knowledge_base.entailment
    judgements = checker.check_pairs([(text, claim) for text in texts])
    reverse_pairs = [
        (claim, text)
        for text, judgement in zip(texts, judgements, strict=True)
        if judgement.contradiction >= _MIN_CONTRADICTION
    ]
    return any(
        judgement.contradiction >= _MIN_REVERSE_CONTRADICTION for judgement in checker.check_pairs(reverse_pairs)
    )
