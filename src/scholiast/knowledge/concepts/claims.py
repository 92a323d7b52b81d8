"""The claims, relations and mentions that rules or a model extract from a passage."""

from dataclasses import dataclass, field
from enum import IntEnum

# Relation kinds, as stored in `relations.kind`.
ALIAS = "also called"
IS_A = "is a"
PART_OF = "part of"
MENTIONS = "mentions"
LINKS_TO = "links to"


class MentionRole(IntEnum):
    """How a passage mentions a name. One mention with the role `LINKED` or higher creates a concept."""

    USED = 0  # as a common noun, as the modifier of a noun, or as the subject of a claim
    NAMED = 1  # as a proper name or an identifier
    LINKED = 2
    LLM_EXTRACTED = 3  # a separate role, so that repeating the rule-based extraction keeps the paid-for results
    HEADING = 4
    DEFINED = 5


class DefinitionRank(IntEnum):
    """How good a definition of its subject a claim is. Higher is better."""

    NONE = 0
    INCIDENTAL = 1  # "... is called the cytosol"
    EXPLICIT = 2  # "An enzyme is a protein ..."
    REFERENCE_ENTRY = 3
    SECTION_OPENING = 4
    GLOSSARY_ENTRY = 5


@dataclass
class ExtractedClaim:
    """A claim with its span in the passage."""

    start: int
    stop: int
    subject: str
    defines: DefinitionRank = DefinitionRank.NONE
    relations: list[tuple[str, str]] = field(default_factory=list)  # (kind, target name)
    text: str | None = None  # a model's paraphrase
    introduces_name: bool = False  # it makes its subject a concept, even if it does not define it


@dataclass
class PassageExtraction:
    """The claims and the mentions that were extracted from one passage."""

    claims: list[ExtractedClaim] = field(default_factory=list)
    mentions: list[tuple[str, MentionRole]] = field(default_factory=list)
