"""The stored logins: which origin may receive each password, and how a password is detected in text."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import PLACEHOLDER
from scholiast.core.settings.schema import LoginSettings

type Origin = tuple[str, str, int | None]  # the scheme, host and port

_DEFAULT_PORTS = {"http": 80, "https": 443}


def parse_origin(url: str) -> Origin:
    parts = urlsplit(url)
    host = (parts.hostname or "").encode("idna").decode()
    return parts.scheme, host, parts.port or _DEFAULT_PORTS.get(parts.scheme)


class PasswordStore:
    def __init__(self, logins: Iterable[LoginSettings]) -> None:
        self._logins = [login for login in logins if login.password]
        passwords = sorted({login.password for login in self._logins}, key=len, reverse=True)
        self._patterns = {password: _compile_password_pattern(password) for password in passwords}
        self._filled_passwords: frozenset[str] = frozenset()

    def list_usernames(self, url: str) -> list[str]:
        """Return the usernames of the logins for the origin of `url`."""
        return [login.username for login in self._list_logins(url)]

    def release_password(self, url: str, username: str) -> str:
        """Return the password of `username` for the origin of `url`. From then on, `is_leaked_to` detects it."""
        for login in self._list_logins(url):
            if login.username == username:
                self._filled_passwords |= {login.password}
                return login.password
        usernames = ", ".join(self.list_usernames(url)) or "none"
        raise ScholiastError(
            f"There is no stored password for {username} on this field's origin. Its usernames are: {usernames}. "
            "The owner can add one under browser.logins."
        )

    def is_leaked_to(self, url: str, request_text: str) -> bool:
        """Return whether `request_text` contains a filled password that does not belong to the origin of `url`."""
        own_passwords = {login.password for login in self._list_logins(url)}
        return any(self._patterns[password].search(request_text) for password in self._filled_passwords - own_passwords)

    def contains_password(self, text: str) -> bool:
        return any(pattern.search(text) for pattern in self._patterns.values())

    def redact_passwords(self, text: str) -> str:
        """Replace each password in `text`, even one that is too short for `Redactor` to detect."""
        for pattern in self._patterns.values():
            text = pattern.sub(PLACEHOLDER, text)
        return text

    def _list_logins(self, url: str) -> list[LoginSettings]:
        origin = parse_origin(url)
        return [login for login in self._logins if parse_origin(login.url) == origin]


def _compile_password_pattern(password: str) -> re.Pattern[str]:
    """Match `password` verbatim, and as a URL, JSON or YAML escapes it. A snapshot also collapses whitespace."""
    words = ("".join(map(_create_character_pattern, word)) for word in password.split() or [password])
    return re.compile(r"(?:\s|\+|%20)+".join(words))


def _create_character_pattern(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    percent_encoding = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
    unicode_escape = "".join(rf"\\u{unit}" for unit in character.encode("utf-16-be").hex(" ", 2).split())
    literal = "''?" if character == "'" else re.escape(character)  # YAML doubles an apostrophe
    return rf"(?:(?i:{percent_encoding}|{unicode_escape})|\\{{0,3}}{literal})"
