"""The result of a tool call or a shell command."""

from dataclasses import dataclass

from scholiast.models.messages import ImagePart


@dataclass(frozen=True)
class ToolOutput:
    """A tool that cannot run at all raises `ScholiastError` instead of returning this."""

    text: str
    failed: bool = False
    untrusted_origins: tuple[str, ...] = ()  # the sources of any untrusted part of `text` or `images`
    images: tuple[ImagePart, ...] = ()
    diff: str = ""  # of an edited file, for the owner only
    ends_turn: bool = False  # the turn is done without another model call, unless a call of the same reply failed
