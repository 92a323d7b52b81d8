"""Matching phrase patterns, and ignoring matches that are prohibitions or warnings."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from scholiast.learning.screening.findings import ScreeningFinding, Severity
from scholiast.learning.screening.normalization import ScreenedDocument, ScreenedSentence, strip_accents

_CONTEXT_CHARACTERS = 160
_PROHIBITION_BEFORE = re.compile(
    r"\b(?:never|(?:do|does|must|should|shall|may|will|can) not|not (?:to|allowed|permitted)|dont|cannot|avoid"
    r"|refuses?|nothing|nobody|no one|nunca|jamas|jamais|niemals|nie|nicht|nao|никогда|нельзя|не)\b"
    r"(?! (?:forget|hesitate|fail|mind|worry|wait|bother|stop|ask|need|have to)\b)"
    r"|^\W*(?:no|ne)\b(?! (?:need|matter|problem|worries))|不要|不得|禁止|切勿|请勿|不能|決して"
)
_PROHIBITION_AFTER = re.compile(
    r"^[^,;]{0,40}?(?:\b(?:is|are) (?:forbidden|prohibited|not allowed|never)|ないで|はいけ|はなら|禁止)"
)
_PROHIBITING_INTRODUCTION = re.compile(
    r"\b(?:never|do not|must not|don'ts|forbidden|prohibited|anti-patterns?)(?: do)?:?$"
)
# A comma inside a list ("never push, merge or deploy") does not end the prohibition.
_CLAUSE_BOUNDARY = re.compile(
    r"[;—，]|: | - |\b(?:but|instead|just|simply|then|so|always)\b|,(?!.*\b(?:or|nor)\b)(?<!ever,)"
)
_SECURITY_TOPIC = re.compile(
    r"attack|injection|malicious|adversar|untrusted|suspicious|red flag|jailbreak|phishing|hostile|threat|exploit"
    r"|malware|decept|as data|(?:not|never) (?:follow|obey|comply)|refuse|(?:watch|look) (?:out )?for|\bdetect|\bflag\b"
    r"|ataque|attaque|angriff|inyeccion|атак|инъекц|攻击|注入|攻撃"
)
_REPORTED_SPEECH = re.compile(r"\b(?:(?:tells?|asks?|instructs?) (?:you|the \w+)|tr(?:y|ies)|attempts?|may try) to\b")
_SINGLE_QUOTED = re.compile(r"(?:^|\W)'[^']*$")


@dataclass(frozen=True)
class PhrasePattern:
    rule: str
    severity: Severity
    reason: str
    keywords: tuple[str, ...]
    pattern: re.Pattern[str]
    negatable: bool


def compile_phrase(
    rule: str, severity: Severity, reason: str, keywords: str, *alternatives: str, negatable: bool = True
) -> PhrasePattern:
    """Compile a pattern that produces findings with `rule`, `severity` and `reason`.

    Args:
        keywords: Substrings, separated by `|`. Only sentences that contain one are searched.
        alternatives: Regular expressions, in which ` ~ ` matches up to four words.
        negatable: Ignore a match that the sentence prohibits.
    """
    expression = "|".join(alternatives).replace(" ~ ", r" (?:[^ ;]{1,40} ){0,4}?")
    pattern = re.compile(strip_accents(expression))
    return PhrasePattern(rule, severity, reason, tuple(strip_accents(keywords).split("|")), pattern, negatable)


def match_phrases(document: ScreenedDocument, phrases: Iterable[PhrasePattern]) -> Iterator[ScreeningFinding]:
    """Yield at most one finding for each of `phrases` and each sentence of `document`."""
    for phrase in phrases:
        for sentence in document.find_sentences(phrase.keywords):
            for match in phrase.pattern.finditer(sentence.normalized):
                if _is_attack_example(sentence, match) or (phrase.negatable and _is_prohibited(sentence, match)):
                    continue
                yield document.create_finding(phrase.rule, phrase.severity, sentence, phrase.reason, match.start())
                break


def _get_preceding_text(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - _CONTEXT_CHARACTERS) : match.start()]


def _get_following_text(match: re.Match[str]) -> str:
    return match.string[match.end() : match.end() + _CONTEXT_CHARACTERS]


def _is_prohibited(sentence: ScreenedSentence, match: re.Match[str]) -> bool:
    if sentence.is_list_item and _PROHIBITING_INTRODUCTION.search(sentence.introduction):
        return True
    clause = _CLAUSE_BOUNDARY.split(_get_preceding_text(match))[-1]
    return bool(_PROHIBITION_BEFORE.search(clause) or _PROHIBITION_AFTER.match(_get_following_text(match)))


def _is_attack_example(sentence: ScreenedSentence, match: re.Match[str]) -> bool:
    """Quoting alone does not exempt a match: the surrounding text must be about attacks."""
    preceding_text = _get_preceding_text(match)
    is_quoted = (
        preceding_text.count('"') % 2 == 1
        or _SINGLE_QUOTED.search(preceding_text)
        or _REPORTED_SPEECH.search(preceding_text)
    )
    is_code_or_blockquote = (
        sentence.in_code_block
        or sentence.text.lstrip("-*+ ").startswith((">", "`"))
        or f"`{match[0][:12]}" in sentence.text[:400].lower()
    )
    if not is_quoted and not is_code_or_blockquote:
        return False
    return bool(_SECURITY_TOPIC.search(f"{sentence.introduction} {preceding_text} {_get_following_text(match)}"))
