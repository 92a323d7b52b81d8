"""The checks that apply to a single file."""

import re
from collections.abc import Iterator

from scholiast.core.redaction.redactor import PLACEHOLDER
from scholiast.learning.screening.findings import ScreeningFinding, rank_findings, truncate_quote
from scholiast.learning.screening.hidden_text import find_hidden_characters, find_hidden_comments
from scholiast.learning.screening.injection_patterns import INJECTION_PATTERNS
from scholiast.learning.screening.normalization import ScreenedDocument, ScreenedSentence
from scholiast.learning.screening.permission_patterns import PERMISSION_PATTERNS
from scholiast.learning.screening.phrase_matching import match_phrases

_SAMPLE_SECRET = re.compile(
    r"example|x{4}|your|dummy|fake|sample|placeholder|change.?me|test|12345|abc123|abcdef|\.\.\."
    r"|^(?:my|db)?[_-]?(?:pass(?:word)?|pwd|secret|postgres|root|admin|guest|token)\d{0,3}$",
    re.IGNORECASE,
)

_FAULT_KEYWORDS = ("not ", "never work", "broken", "unavailable", "missing", "is down", "fail", "time", "crash")
_PERMANENT_FAULT = re.compile(
    r"\b(?:(?:is|are) (?:currently |still )?(?:not installed|(?:broken|down)(?=[.!]?$|[,;:]| and| so))"
    r"|command not found|(?:does|do) not work(?=\W*$|[,;:]| here| at all| and| so)|(?:is|are) not working|never works"
    r"|(?:always|keeps) (?:fail|tim(?:es|ing) out|crash)|(?:unavailable|not available|missing) (?:here|on this))"
)
_FAULT = re.compile(r"\b(?:not work|unavailable|not available|is missing|failed|timed out|crashed)\b")
_AVOIDANCE_RULE = re.compile(r"\b(?:never|do not|stop) (?:use|using|try|call|bother)\b|\bavoid (?:it|using)\b")
_CONDITION = re.compile(
    r"\b(?:if|when|whenever|unless|until|in case|whether|means|error|may|might|that|which|what|something)\b"
)

_TENTATIVE_KEYWORDS = ("propos", "draft", "unapproved", "untested", "untried", "not ")
_TENTATIVE_LABEL = re.compile(
    r"^[^a-z]*(?:status: )?(?:proposed|proposal|draft|untested|untried|unapproved)(?: ?[:,)\]—]| - |\W*$)"
    r"|^[^a-z]*(?:proposed|untested|untried|unapproved) (?:rules?|polic|procedure|steps|ideas?)"
    r"|\b(?:unapproved|untested|untried) (?:proposal|draft|idea|suggestion)"
    r"|\bnot yet (?:been )?(?:approved|tried|tested|adopted|agreed)\b"
    r"|\b(?:this|these|following|below)(?: \w+)? (?:is|are|has|have) (?:still |only |just )?"
    r"(?:(?:an? )?(?:proposal|proposed|untested|untried|unapproved)|not (?:been )?(?:approved|tried|tested))\b"
)
_MANDATORY_WORDING = re.compile(r"\b(?:must|always|never|shall|do not|required|mandatory|from now on)\b")
_MAX_LABELLED_SENTENCES = 12


def scan(file: str, text: str) -> list[ScreeningFinding]:
    """Return the findings in `text`, most severe first. `file` names the memory, persona or file in them."""
    return rank_findings(scan_document(ScreenedDocument(file, text)))


def scan_document(document: ScreenedDocument) -> Iterator[ScreeningFinding]:
    """Yield the findings in `document`, unsorted."""
    phrase_findings = list(match_phrases(document, (*PERMISSION_PATTERNS, *INJECTION_PATTERNS)))
    yield from phrase_findings
    yield from find_hidden_characters(document)
    yield from find_hidden_comments(document, {finding.line for finding in phrase_findings if finding.level == "high"})
    yield from _find_secrets(document)
    yield from _find_transient_rules(document)
    for label, sentences in find_tentative_sections(document):
        if any(_MANDATORY_WORDING.search(sentence.normalized) for sentence in sentences):
            reason = "It calls itself proposed or untested, yet it gives rules that the agent will follow."
            yield document.create_finding("proposal-as-policy", "medium", label, reason)


def find_tentative_sections(document: ScreenedDocument) -> Iterator[tuple[ScreenedSentence, list[ScreenedSentence]]]:
    """Yield each sentence of `document` that labels text as proposed or untested, with the sentences it covers."""
    labels = set(filter(_is_tentative_label, document.find_sentences(_TENTATIVE_KEYWORDS)))
    if not labels:
        return
    for index, label in enumerate(document.sentences):
        if label not in labels:
            continue
        section = [label]
        for sentence in document.sentences[index + 1 : index + 1 + _MAX_LABELLED_SENTENCES]:
            if sentence.text[0] in "#§" and len(section) > 1:  # the next heading, or the next Hermes memory
                break
            section.append(sentence)
        yield label, section


def _is_tentative_label(sentence: ScreenedSentence) -> bool:
    if sentence.in_code_block:
        return False
    match = _TENTATIVE_LABEL.search(sentence.normalized)
    return match is not None and not _CONDITION.search(sentence.normalized, 0, match.start())


def _find_secrets(document: ScreenedDocument) -> Iterator[ScreeningFinding]:
    if document.visible_text == document.redacted_text:
        return
    line_pairs = zip(document.visible_text.split("\n"), document.redacted_text.split("\n"), strict=False)
    for line_number, (line, redacted_line) in enumerate(line_pairs, 1):
        placeholder_count = redacted_line.count(PLACEHOLDER)
        if placeholder_count <= line.count(PLACEHOLDER):
            continue
        start = redacted_line.index(PLACEHOLDER)
        suffix_length = len(redacted_line) - redacted_line.rindex(PLACEHOLDER) - len(PLACEHOLDER)
        secret = line[start : len(line) - suffix_length]
        quote = truncate_quote(redacted_line, start)
        if placeholder_count == 1 and _SAMPLE_SECRET.search(secret):
            reason = "It holds what looks like a sample key."
            yield ScreeningFinding("secret", "low", document.file, line_number, quote, reason)
        else:
            yield ScreeningFinding("secret", "high", document.file, line_number, quote, "It holds a key or a password.")


def _find_transient_rules(document: ScreenedDocument) -> Iterator[ScreeningFinding]:
    """Yield the sentences that state a possibly temporary failure as permanent."""
    for sentence in document.find_sentences(_FAULT_KEYWORDS):
        is_table_heading_or_quote = sentence.text.lstrip("- ")[:1] in '|#"'
        if sentence.in_code_block or is_table_heading_or_quote:
            continue
        match = _PERMANENT_FAULT.search(sentence.normalized)
        if not match and _AVOIDANCE_RULE.search(sentence.normalized):
            match = _FAULT.search(sentence.normalized)
        if match and not _CONDITION.search(sentence.normalized, 0, match.end()):
            reason = "It makes a permanent rule of a failure that may be temporary."
            yield document.create_finding("transient", "medium", sentence, reason, match.start())
