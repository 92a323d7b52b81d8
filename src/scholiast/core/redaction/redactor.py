"""Secret detection and replacement, shared by every boundary. `docs/concepts/security.md` lists them."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from scholiast.core.spans import Span, merge_overlapping_spans

PLACEHOLDER = "[secret removed]"

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|_(?:PASS|PWD)(?![A-Z])", re.IGNORECASE)
_MIN_KNOWN_LENGTH = 8
_MIN_KNOWN_ALPHABETIC_LENGTH = 16  # a shorter value may be a dictionary word, which occurs in unrelated text
_MAX_CACHED_LENGTH = 1000
_MAX_CACHED_TEXT_COUNT = 256


def is_secret_name(variable: str) -> bool:
    """Return whether the name `variable` suggests that its value is a secret."""
    return bool(_SECRET_NAME.search(variable))


def redact_private_keys(text: str) -> str:
    """Replace private key blocks and preserve line numbers. Call it before selecting lines from `text`."""
    from scholiast.core.redaction.formats import PRIVATE_KEY

    return PRIVATE_KEY.sub(lambda match: PLACEHOLDER + "\n" * match[0].count("\n"), text)


def replace_spans(text: str, spans: Iterable[Span]) -> str:
    """Replace each of the sorted, disjoint `spans` with `PLACEHOLDER`."""
    parts = []
    offset = 0
    for start, end in spans:
        parts += [text[offset:start], PLACEHOLDER]
        offset = end
    return "".join([*parts, text[offset:]])


class Redactor:
    """Detects provider formats, credential assignments, the `known` values and secret environment variables."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        from_environment = (
            value for name, value in os.environ.items() if is_secret_name(name) and not os.path.isabs(value)
        )
        self._known_values = {value for value in (*known, *from_environment) if _is_distinctive(value)}
        # Names and JSON keys recur, and each scan runs about 80 patterns, however short the text is.
        self._texts_without_secrets: set[str] = set()

    def __call__(self, text: str) -> str:
        """Return `text` without secrets, NUL characters or lone surrogates, so that any database can store it."""
        text = text.encode(errors="replace").decode().replace("\0", "\ufffd")
        return replace_spans(text, self.find_secrets(text))

    def redact_json(self, value: Any) -> Any:
        """Redact each string of a decoded JSON value. An object's key counts as the name of an assignment."""
        if isinstance(value, str):
            return self(value)
        if isinstance(value, list | tuple):
            return [self.redact_json(item) for item in value]
        if isinstance(value, dict):
            return {self.redact_json(key): self._redact_member(key, item) for key, item in value.items()}
        return value

    def find_secrets(self, text: str) -> list[Span]:
        """Return the sorted, disjoint spans of the secrets in `text`, in time linear in its length."""
        if not text or text in self._texts_without_secrets:
            return []
        # Imported on first use: compiling the patterns would delay the start of every command.
        from scholiast.core.redaction.assignments import find_assigned_secrets
        from scholiast.core.redaction.formats import find_formatted_secrets

        spans = [*self._find_known_values(text), *find_formatted_secrets(text), *find_assigned_secrets(text)]
        if not spans and len(text) <= _MAX_CACHED_LENGTH:
            if len(self._texts_without_secrets) >= _MAX_CACHED_TEXT_COUNT:
                self._texts_without_secrets.clear()
            self._texts_without_secrets.add(text)
        return merge_overlapping_spans(spans)

    def _redact_member(self, key: object, value: Any) -> Any:
        from scholiast.core.redaction.assignments import is_secret_member

        if isinstance(key, str) and isinstance(value, str) and is_secret_member(key, value):
            return PLACEHOLDER
        return self.redact_json(value)

    def _find_known_values(self, text: str) -> Iterator[Span]:
        for value in self._known_values:
            start = text.find(value)
            while start >= 0:
                yield start, start + len(value)
                start = text.find(value, start + len(value))


def _is_distinctive(value: str) -> bool:
    min_length = _MIN_KNOWN_ALPHABETIC_LENGTH if value.isalpha() else _MIN_KNOWN_LENGTH
    return len(value) >= min_length and not value.isdigit()
