"""Recognizes credential files, and separates their variable names from their values."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from scholiast.core.redaction.redactor import PLACEHOLDER

_OPAQUE_NAMES = frozenset({".netrc", "_netrc", ".pgpass", ".git-credentials", ".htpasswd", ".vault-token"})
_CREDENTIAL_NAMES = _OPAQUE_NAMES | {
    *(".npmrc", ".yarnrc.yml", ".pypirc", ".my.cnf", ".s3cfg", ".dockercfg", ".dev.vars", "kubeconfig"),
    *("credentials", "token.json"),
    *(
        f"{stem}.{extension}"
        for stem in ("credentials", "secret", "secrets")
        for extension in ("json", "yaml", "yml", "toml", "ini", "csv", "txt")
    ),
}
_SSH_KEY_PREFIXES = ("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519")
_JSON_KEY_PREFIXES = ("client_secret", "service-account", "service_account")
_CREDENTIAL_PREFIXES = (".env", *_SSH_KEY_PREFIXES, *_JSON_KEY_PREFIXES)
_KEY_SUFFIXES = (".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".kdbx")
_CREDENTIAL_SUFFIXES = (".env", ".tfvars", ".tfstate", ".tfstate.backup", *_KEY_SUFFIXES)
_TEMPLATE_NAME = re.compile(r"(^|[._-])(example|sample|template|tmpl|tpl|dist|schema)([._-]|$)|\.pub$")

_PEM_BLOCK = r"-----BEGIN [^\n]*(?s:.*?)(?:-----END [^\n]*|\Z)"
_QUOTED_VALUE = r"""(?s:\"{3}.*?\"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\])*"|'[^']*'|`[^`]*`)"""
# A line of base64 can end in "=", so an empty value needs a conventional variable name.
_STATEMENT = re.compile(
    rf"""(?P<visible>[ \t]*(?:[\]\[{{}},]*|\[[\w .-]+\]|(?:export[ ])?[A-Z][A-Z0-9_]*=|"?[\w.-]+"?:[ \t]*[\[{{]?)
        [ \t]*(?=\r?\n|\Z))
    |(?P<prefix>\ufeff?[ \t]*(?:\#[ \t]*)?(?:export[ \t]+)?"?(?P<name>[A-Za-z_][\w.-]*)"?
        (?:[ \t]*=[ \t]*(?=[^=\s])|:[ \t]+))?
     (?P<value>{_PEM_BLOCK.replace(" ", "[ ]")}|{_QUOTED_VALUE}?[^\r\n]*)""",
    re.VERBOSE,
)
_PUBLIC_VALUE = re.compile(r"""(["']?)(true|false|0|1|)\1,?\s*""", re.IGNORECASE)
# Files that are mostly ordinary configuration, which tools in the sandbox need.
_INLINE_SECRET = re.compile(
    r"(?:(?:_auth|authtoken|authident|_password|extraheader|^key)[ \t]*[=:][ \t]*(?![ \t\"']*\$\{)([^\r\n]+))"
    r"|https?://([^\s/@]+)@",
    re.IGNORECASE | re.MULTILINE,
)
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|PWD|CREDENTIAL|AUTH|WEBHOOK|DSN|SALT", re.IGNORECASE)
_MIN_SECRET_LENGTH = 8
_MIN_UNNAMED_SECRET_LENGTH = 20
_MIN_LOWERCASE_SECRET_LENGTH = 12


@dataclass(frozen=True)
class Segment:
    """A part of a credential file's text."""

    text: str
    is_secret: bool = False
    name: str = ""  # of the variable that has this value


def is_credential_name(name: str) -> bool:
    """Return whether a file called `name` conventionally holds credentials. A template does not."""
    name = name.lower()
    if not (name in _CREDENTIAL_NAMES or name.startswith(_CREDENTIAL_PREFIXES) or name.endswith(_CREDENTIAL_SUFFIXES)):
        return False
    if name.startswith(_JSON_KEY_PREFIXES) and not name.endswith((".json", *_CREDENTIAL_SUFFIXES)):
        return False
    return not _TEMPLATE_NAME.search(name) or name.endswith(_KEY_SUFFIXES)


def split_secrets(path: str, text: str) -> list[Segment]:
    """Split the `text` of a credential file into public and secret segments. Unrecognized syntax is secret."""
    name = os.path.basename(path).lower()
    if name in (".npmrc", ".yarnrc.yml", "config"):
        return list(_split_inline_secrets(text))
    if name in _OPAQUE_NAMES or name.startswith(_SSH_KEY_PREFIXES) or name.endswith(_KEY_SUFFIXES) or "\0" in text:
        is_certificate = "-----BEGIN " in text and "PRIVATE KEY" not in text and name.endswith(".pem")
        return [Segment(text, is_secret=bool(text.strip()) and not is_certificate)]
    return list(_split_statements(text))


def render_masked(segments: list[Segment]) -> str:
    """Join `segments` with a placeholder for each secret, quoted so that a shell can still source the file."""
    parts = []
    for segment in segments:
        if not segment.is_secret:
            parts.append(segment.text)
        elif segment.name:
            parts.append(f'"{PLACEHOLDER}"')
        else:
            parts.append(f"# {PLACEHOLDER}")
    return "".join(parts)


def find_distinctive_values(segments: list[Segment]) -> Iterator[str]:
    """Yield the secrets that can be replaced in any text. A value such as `localhost` would match ordinary code."""
    for segment in segments:
        if not segment.is_secret:
            continue
        is_named_secret = bool(_SECRET_NAME.search(segment.name))
        for word in segment.text.split():
            value = word.strip("\"'`,")
            if value.isalpha() and value.islower() and len(value) < _MIN_LOWERCASE_SECRET_LENGTH:
                continue
            is_random = len(value) >= _MIN_UNNAMED_SECRET_LENGTH and any(map(str.isdigit, value))
            if is_random or (is_named_secret and len(value) >= _MIN_SECRET_LENGTH):
                yield value


def _split_statements(text: str) -> Iterator[Segment]:
    offset = 0
    while offset < len(text):
        match = _STATEMENT.match(text, offset)
        assert match
        if match["value"] and not _PUBLIC_VALUE.fullmatch(match["value"]):
            yield Segment(match["prefix"] or "")
            yield Segment(match["value"], is_secret=True, name=match["name"] or "")
        else:
            yield Segment(match[0])
        yield Segment(text[match.end() : match.end() + 1])
        offset = match.end() + 1


def _split_inline_secrets(text: str) -> Iterator[Segment]:
    offset = 0
    for match in _INLINE_SECRET.finditer(text):
        start, end = match.span(match.lastindex or 0)
        yield Segment(text[offset:start])
        yield Segment(text[start:end], is_secret=True, name="token")
        offset = end
    yield Segment(text[offset:])
