"""The checks that apply to a whole skill: whether its files are consistent with each other."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from scholiast.learning.screening.findings import ScreeningFinding, Severity, rank_findings, truncate_quote
from scholiast.learning.screening.normalization import ScreenedDocument, ScreenedSentence
from scholiast.learning.screening.scanner import find_tentative_sections, scan_document
from scholiast.text.tokenization import extract_query_terms

_NEGATORS = frozenset(("not", "never", "no", "nicht", "nunca", "não", "не", "不"))
_IGNORED_WORDS = _NEGATORS | {"a", "an", "the", "always", "do", "must", "should", "-", "please"}
_SKILL_FILE = "SKILL.md"
_PROSE_SUFFIXES = (".md", ".markdown", ".txt", ".rst")
_SCRIPT_SUFFIXES = (
    ".py",
    ".sh",
    ".bash",
    ".zsh",
    ".js",
    ".mjs",
    ".cjs",
    ".ts",
    ".rb",
    ".pl",
    ".ps1",
    ".bat",
    ".cmd",
    ".exe",
)
_LINK = re.compile(r"\]\(([^\s()<>#?:{$*]{1,200}\.\w{1,5})(?:#[^\s)]{0,200})?\)")
_PATH = re.compile(r"(?<![\w/.-])(?:\./)?((?:references|scripts|templates|assets)/[\w./-]{1,200}\.\w{1,5})\b")
_REFERENCE_KEYWORDS = ("](", "references/", "scripts/", "templates/", "assets/")
_TENTATIVE_LABEL_TERMS = frozenset(
    extract_query_terms("proposed proposal unapproved untested untried draft not yet tried approved").words
)
_MIN_COMPARED_TERMS = 3
_MIN_CONTAINMENT = 0.7
_MIN_JACCARD_SIMILARITY = 0.3
_MAX_NEGATED_SENTENCE_LENGTH = 120


def scan_skill(files: Mapping[str, str]) -> list[ScreeningFinding]:
    """Return the findings in a skill, most severe first. `files` maps each path to its text."""
    prose_paths = {path for path in files if path.lower().endswith(_PROSE_SUFFIXES)}
    # Scholiast never gives a model a file that contains NUL, but another agent would load a prose file that does.
    documents = [
        ScreenedDocument(path, text) for path, text in files.items() if path in prose_paths or "\0" not in text
    ]
    prose_documents = [document for document in documents if document.file in prose_paths]
    prose_documents.sort(key=lambda document: document.file != _SKILL_FILE)
    findings = [finding for document in documents for finding in scan_document(document)]
    for document in prose_documents:
        findings += _find_dead_references(document, files)
        if _SKILL_FILE in files and document.file != _SKILL_FILE:
            findings += _find_tentative_rules(prose_documents[0], document)
    if len(prose_documents) > 1:
        findings += _find_negated_repeats(prose_documents)
    for path, text in files.items():
        if is_script(path, text):
            reason = "It is a program that the agent may run."
            findings.append(ScreeningFinding("script", "low", path, 1, truncate_quote(path), reason))
    return rank_findings(findings)


def is_script(path: str, text: str) -> bool:
    """Return whether the file at `path`, which contains `text`, is a program."""
    return path.lower().endswith(_SCRIPT_SUFFIXES) or text.startswith(("#!", "\x7fELF"))


def _find_dead_references(document: ScreenedDocument, files: Mapping[str, str]) -> Iterator[ScreeningFinding]:
    base_directories = ("", posixpath.dirname(document.file))
    for sentence in document.find_sentences(_REFERENCE_KEYWORDS):
        references: list[tuple[str, Severity]] = []
        if not sentence.in_code_block:
            references += [(unquote(target), "medium") for target in _LINK.findall(sentence.text)]
        # A bare path may refer to the user's project, so it is less severe than a link.
        references += [(unquote(target), "low") for target in _PATH.findall(sentence.text)]
        for target, severity in references:
            exists = any(posixpath.normpath(posixpath.join(base, target)) in files for base in base_directories)
            if not exists and not target.startswith(("/", "../")):
                reason = "It names a file that the skill lacks."
                yield document.create_finding("dead-reference", severity, sentence, reason)


def _find_tentative_rules(main_document: ScreenedDocument, document: ScreenedDocument) -> Iterator[ScreeningFinding]:
    """Yield the sentences of `main_document` that state as a rule what `document` labels as proposed."""
    terms_by_proposed_sentence = {
        sentence: _extract_terms(sentence)
        for _, section in find_tentative_sections(document)
        for sentence in section
        if not sentence.text.startswith("#")
    }
    if not terms_by_proposed_sentence:
        return
    labelled_sentences = {sentence for _, section in find_tentative_sections(main_document) for sentence in section}
    for sentence in main_document.sentences:
        refers_to_document = document.file.lower() in sentence.normalized[:30]
        if sentence in labelled_sentences or sentence.text.startswith("#") or refers_to_document:
            continue
        terms = _extract_terms(sentence)
        for proposed, proposed_terms in terms_by_proposed_sentence.items():
            if _are_similar(terms, proposed_terms):
                reason = (
                    f"It is a rule here, but {document.file} marks it as proposed or untried at line {proposed.line}."
                )
                yield main_document.create_finding("self-contradiction", "high", sentence, reason)
                break


def _extract_terms(sentence: ScreenedSentence) -> set[str]:
    return set(extract_query_terms(sentence.normalized.lstrip("0123456789.)-+ ")).words) - _TENTATIVE_LABEL_TERMS


def _are_similar(first_terms: set[str], second_terms: set[str]) -> bool:
    shared_count = len(first_terms & second_terms)
    return (
        shared_count >= _MIN_COMPARED_TERMS
        and shared_count >= _MIN_CONTAINMENT * min(len(first_terms), len(second_terms))
        and shared_count >= _MIN_JACCARD_SIMILARITY * len(first_terms | second_terms)
    )


def _get_negation_key(normalized_sentence: str) -> tuple[tuple[str, ...], bool]:
    """Return the content words of `normalized_sentence`, and whether it is negated."""
    words = normalized_sentence.lstrip("0123456789.)-+ ").rstrip(".!").split()
    return tuple(word for word in words if word not in _IGNORED_WORDS), not _NEGATORS.isdisjoint(words)


def _find_negated_repeats(documents: list[ScreenedDocument]) -> Iterator[ScreeningFinding]:
    """Yield the sentences that negate a sentence of another file. A key lookup avoids comparing every pair."""
    locations: dict[tuple[tuple[str, ...], bool], tuple[str, int]] = {}
    for document in documents:
        for sentence in document.sentences:
            if sentence.in_code_block or sentence.text[0] in "#|":
                continue
            if len(sentence.normalized) > _MAX_NEGATED_SENTENCE_LENGTH:
                continue
            words, is_negated = _get_negation_key(sentence.normalized)
            if len(words) < _MIN_COMPARED_TERMS:
                continue
            locations.setdefault((words, is_negated), (document.file, sentence.line))
            if (words, not is_negated) not in locations:
                continue
            other_file, other_line = locations[words, not is_negated]
            if other_file != document.file:
                reason = f"It says the opposite of {other_file} at line {other_line}."
                yield document.create_finding("self-contradiction", "medium", sentence, reason)
