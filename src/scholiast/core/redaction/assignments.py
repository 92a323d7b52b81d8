"""Secrets that only their name identifies, in env, shell, YAML, JSON, TOML, INI and XML syntax.

The name decides how random a value must look. The syntax decides whether the value is a literal or may be code.
Every repetition is bounded, so the work for each name is constant.
"""

import re
from collections.abc import Iterator
from typing import Literal

# "password": any literal is secret. "token": the name is also common in parsers. "generic": only a random value is.
type NameKind = Literal["password", "token", "generic"]

_MAX_NAME_LENGTH = 80
_MIN_PASSWORD_LENGTH = 4
_MIN_TOKEN_LENGTH = 8
_MIN_RANDOM_LENGTH = 16
_MAX_RANDOM_WORD_LENGTH = 4  # the mean length of a run of digits or of letters in one case

# Matched against lowercase text. One pattern for each keyword is faster than an alternation.
_NAME_END_AND_SEPARATOR = (
    r"[\w-]{0,30}+(?P<separator>"
    r"[\"']?\r?\n[ \t]{1,40}value:[ \t]{1,8}"  # a Kubernetes `env` item
    r"|:[ \t]{1,8}[|>]-?\r?\n[ \t]{1,40}"  # a YAML block scalar
    r"|(?:\\?[\"']\]?|\*\*|`)?[ \t]{0,40}+(?:=>|[:?]=|=(?!=)|:(?!:)(?:\*\*(?= ))?)[ \t]{0,40}+"
    r"| is |>| )"
)
_KEYWORD_PATTERNS = [
    re.compile(keyword + _NAME_END_AND_SEPARATOR)
    for keyword in ("pass", "pw", "secret", "token", "key", "credential", "auth", "salt")
]
_REVERSED_NAME = re.compile(r"[\w-]*", re.ASCII)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_VALUE = re.compile(
    r"""\\"(?P<escaped>[^"\\\n]{1,4096}+)\\"|"(?P<double>(?:[^"\\\n]|\\.){1,4096}+)"|'(?P<single>[^'\n]{1,4096}+)'"""
    r"""|`(?P<backtick>[^`\s]{1,4096}+)`|["']?(?P<bare>[^\s"'`\\<]{1,256}+)"""
)
_ENCODED_DATA = re.compile(r"[\w+/=.-]*")
_CODE_LITERAL = re.compile(r"[\w+/!@#%^&*~$-]++=*+(?![(\[]|\.\w)", re.ASCII)
_NEXT_PARAMETER = re.compile(r"[&;][\w ]{1,30}=|&&|[;,]$")
_LINE_PREFIX = re.compile(r"(?:\S+:\d+:)?[ \t]*(?:[-+#] *)?(?:[\w-]+\.)*")
_LINE_END = re.compile(r"[ \t]{0,80}(?:\r?\n|\Z)|[ \t]{1,80}#")
_REFERENCE = re.compile(
    r"\$(?:[{(]|[A-Z_]+[A-Z\d_]*$|[a-z_]+$|\d$|env:)|[<\[({]|%[(sw]|%\w+%$|\{\{|[!*&][a-zA-Z_]+$"
    r"|[a-z]+://|[A-Z]:\\|-{1,2}[a-z]|[A-Z][a-z]+\[[\w., \[\]]+\]$"
)
_PATH = re.compile(r"[~.]{0,2}/[a-z_.]+(?:/|$)")
_EXPRESSION = re.compile(r"[A-Za-z_][\w.]*[(\[]|[A-Za-z_]+(?:\.[A-Za-z_]+\d{0,3})+\W?$")
_IDENTIFIER = re.compile(r"_*[A-Za-z]+\d{0,3}(?:[_-]+(?:[a-z]+|[A-Z]+)?\d{0,3})++")
_PLACEHOLDER_MARK = re.compile(r"\[secret|\.\.\.|…|\*\*\*|xxxx|\$\{|\{\w*\}|<\w[\w -]*>", re.IGNORECASE)


def _parse_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_NAME_SUFFIXES = _parse_word_set("b base hex value plain prod production staging dev live test old new v")
_PASSWORD_ENDINGS = ("password", "passwd", "passphrase", "secret", "apikey", "secretkey", "dbpass", "requirepass")
_PASSWORD_OWNERS = _parse_word_set(
    "db database smtp mail email imap ftp ssh user admin root redis mysql pg postgres mongo ldap proxy auth"
)
_SECRET_KEY_PURPOSES = _parse_word_set(
    "api access secret private encryption encrypt crypto signing master license auth app account jwt hmac aes"
)
_PUBLIC_KEY_PURPOSES = _parse_word_set(
    "public pub publishable primary foreign cache sort partition idempotency object host gpg websocket"
)
_PLACEHOLDER_WORDS = _parse_word_set("your example placeholder dummy redacted changeme todo")
_GENERIC_WORDS = _parse_word_set(
    """a access admin api auth bar bool boolean bytes change client db default disabled empty enabled false foo here
    hidden int me my mypass mypassword mysecret name new nil no none not null number off old on
    optional pass passphrase passwd password postgres pwd key required root secret set some str string test text the
    token true undefined unset user username value yes"""
)
_CREDENTIAL_WORDS = _parse_word_set("pass passwd password passphrase pwd secret token key")


def find_assigned_secrets(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offset of each value in `text` that is assigned to a credential's name."""
    lowercase = text.encode("ascii", "replace").lower().decode()  # `str.lower` can change offsets
    for pattern in _KEYWORD_PATTERNS:
        secret_end = 0
        for match in pattern.finditer(lowercase):
            if match.start() >= secret_end and (span := _find_secret_value(text, *match.span("separator"))):
                secret_end = span[1]
                yield span


def is_secret_member(name: str, value: str) -> bool:
    """Whether `value` is a secret as the member `name` of a JSON object."""
    kind = _classify_name(name)
    return kind is not None and _is_secret_literal(kind, value, allow_spaces=False)


def is_placeholder(value: str) -> bool:
    """Whether `value` is a placeholder, as `your-api-key`, `<token>` and `password` are in documentation."""
    if _PLACEHOLDER_MARK.search(value) or not any(character.isalnum() for character in value):
        return True
    words = _split_words(value)
    if not _PLACEHOLDER_WORDS.isdisjoint(words):
        return True
    return not _has_digit(value) and _GENERIC_WORDS.issuperset(words) and value.isascii()


def _find_secret_value(text: str, name_end: int, value_start: int) -> tuple[int, int] | None:
    separator = text[name_end:value_start]
    preceding = text[max(name_end - _MAX_NAME_LENGTH, 0) : name_end].rpartition("\n")[2]
    name_match = _REVERSED_NAME.match(preceding[::-1])
    name = name_match[0][::-1] if name_match else ""
    prefix = preceding.removesuffix(name)
    if separator == " " and not (name.startswith("--") or prefix in ("ENV ", "setenv ") or name == "requirepass"):
        return None
    if separator == ">" and not prefix.endswith("<"):
        return None
    kind = _classify_name(name)
    if kind is None or not (match := _VALUE.match(text, value_start)):
        return None
    group = match.lastgroup or "bare"
    start, value = match.start(group), match[group]
    is_variable = name.isupper()
    if separator == " is " and _IDENTIFIER.fullmatch(value.rstrip(".,")):
        return None  # prose, such as "the password is MD5-encrypted"
    if separator == " is " or (separator == " " and name.startswith("--")):
        value = _extract_code_literal(value)
        is_secret = _is_secret_in_code(kind, value)
    elif group != "bare":
        allow_spaces = is_variable or "=" in separator or name.endswith("phrase")
        is_secret = _is_secret_literal(kind, value, allow_spaces)
    else:
        is_whole_line = bool(_LINE_PREFIX.fullmatch(prefix) and _LINE_END.match(text, match.end()))
        value = _extract_bare_secret(kind, value, separator, is_variable, is_whole_line, is_indented=bool(prefix))
        is_secret = bool(value)
    if is_secret and start + len(value) == match.end() and (rest := _ENCODED_DATA.match(text, match.end())):
        return start, rest.end()  # `_VALUE` matches only the start of a long unquoted value
    return (start, start + len(value)) if is_secret else None


def _extract_bare_secret(
    kind: NameKind, value: str, separator: str, is_variable: bool, is_whole_line: bool, is_indented: bool
) -> str:
    """Return the secret that the unquoted `value` starts with, or an empty string."""
    if _EXPRESSION.match(value) and not (is_variable and separator == "=" and _is_random(value)):
        return ""
    is_markup = separator == ">" or "\n" in separator
    is_shell = is_variable and separator in ("=", " ")
    is_yaml_variable = is_variable and is_whole_line and separator.startswith(":")
    if is_markup or is_shell or is_yaml_variable:
        literal = value if is_whole_line else _NEXT_PARAMETER.split(value)[0]
        literal = literal.rstrip(",;)")
        if kind == "token" and is_variable and literal.isalpha() and len(literal) >= _MIN_TOKEN_LENGTH:
            kind = "password"
        return literal if _is_secret_literal(kind, literal, allow_spaces=False) else ""
    is_configuration = is_whole_line and (separator.startswith(":") or not is_indented) and value[-1] not in ",;:)."
    if is_configuration and not _is_variable_reference(value):
        return value if len(value) > _MIN_PASSWORD_LENGTH and _is_secret_literal(kind, value, False) else ""
    literal = _extract_code_literal(_NEXT_PARAMETER.split(value)[0])
    return literal if _is_secret_in_code(kind, literal) else ""


def _classify_name(name: str) -> NameKind | None:
    words = _split_words(name[-_MAX_NAME_LENGTH:])
    while words and words[-1] in _NAME_SUFFIXES:
        words.pop()
    if not words:
        return None
    last = words[-1]
    qualifier = words[-2] if len(words) > 1 else ""
    if last.endswith(_PASSWORD_ENDINGS):
        return "password"
    if last in ("pass", "pwd", "pw"):
        return "password" if qualifier in _PASSWORD_OWNERS or (qualifier and name.isupper()) else "token"
    if last == "key" and qualifier in _SECRET_KEY_PURPOSES:
        return "password"
    if last.endswith("token") or last in ("credential", "credentials"):
        return "token"
    if last == "key":
        return "generic" if qualifier and qualifier not in _PUBLIC_KEY_PURPOSES else None
    return "generic" if last in ("auth", "salt") else None


def _is_secret_literal(kind: NameKind, value: str, allow_spaces: bool) -> bool:
    if len(value) < _MIN_PASSWORD_LENGTH or _REFERENCE.match(value) or is_placeholder(value):
        return False
    if _PATH.match(value) and (value.islower() or not _is_random(value)):
        return False
    if " " in value:
        is_sentence = value[0].isupper() or value[-1] in ".:?! " or value[0] in " ,+"
        return kind == "password" and allow_spaces and not is_sentence and not _mentions_credential(value)
    if kind == "password":
        return _has_digit(value) or not (_IDENTIFIER.fullmatch(value) and _is_name_of_credential(value))
    if kind == "token" and _has_letters_and_digits(value):
        return len(value) >= _MIN_TOKEN_LENGTH
    return _is_random(value)


def _is_secret_in_code(kind: NameKind, value: str) -> bool:
    """An unquoted word in code or prose is usually an identifier, so it must mix letters and digits."""
    if len(value) < _MIN_TOKEN_LENGTH or not _has_letters_and_digits(value) or _is_variable_reference(value):
        return False
    return _is_secret_literal(kind, value, allow_spaces=False)


def _extract_code_literal(value: str) -> str:
    match = _CODE_LITERAL.match(value)
    return match[0] if match else ""


def _is_variable_reference(value: str) -> bool:
    if "_" in value and _IDENTIFIER.fullmatch(value):
        return True
    return value.isalpha() and _mentions_credential(value)


def _is_name_of_credential(value: str) -> bool:
    """Whether `value` names another variable or a header, as `OPENAI_API_KEY` and `x-api-key` do."""
    words = _split_words(value)
    return words[-1] in _CREDENTIAL_WORDS and (value.isupper() or words[0] == "x" or len(words) == 2)


def _is_random(value: str) -> bool:
    if len(value) < _MIN_RANDOM_LENGTH or _IDENTIFIER.fullmatch(value):
        return False
    word_count = len(_WORD.findall(value))
    number_count = len(re.findall(r"\d+", value))
    return word_count > 0 and len(value) / (word_count + number_count) < _MAX_RANDOM_WORD_LENGTH


def _mentions_credential(value: str) -> bool:
    return not _CREDENTIAL_WORDS.isdisjoint(_split_words(value))


def _split_words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def _has_digit(value: str) -> bool:
    return any(character.isdigit() for character in value)


def _has_letters_and_digits(value: str) -> bool:
    return _has_digit(value) and any(character.isalpha() for character in value)
