"""The secret check for stored instructions. It rejects text and never alters it, so the reviewed diff is stored."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor

# Documentation in a skill often shows a sample key in a provider's format.
_SAMPLE_KEY_PATTERN = re.compile(r"example|placeholder|your[-_]|x{8}|^mysecretpassword$", re.IGNORECASE)


class SecretError(ScholiastError):
    """The instruction contains a secret, and was not stored."""


def check_for_secrets(label: str, texts: Mapping[str, str], base_text: str, redactor: Redactor) -> None:
    """Raise `SecretError` for the first secret in `texts`, which maps a file or field name to its text.

    A secret that `base_text` contains is stored already. It must not block a change such as pausing a job.
    """
    for name, text in texts.items():
        for start, end in redactor.find_secrets(text):
            secret = text[start:end]
            if secret not in base_text and not _SAMPLE_KEY_PATTERN.search(secret):
                line_number = text.count("\n", 0, start) + 1
                raise SecretError(
                    f"The {label} contains a secret ({name}, line {line_number}). Nothing was changed. "
                    "Remove the value, or replace it with a variable such as $API_KEY."
                )


def flatten_strings(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yield the path and the text of each string in the JSON `value`."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from flatten_strings(f"{name}.{key}", item)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from flatten_strings(f"{name}[{index}]", item)
