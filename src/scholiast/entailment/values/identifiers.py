"""Parse a version or an identifier: a name in code, a flag, a path, an address or an alphanumeric code."""

import re

from scholiast.entailment.values.types import Value

# Each group's name is the dimension of the identifier. Repetitions are bounded, so that a scan takes linear time.
_IDENTIFIER_PATTERN = re.compile(
    r"""(?P<url>[a-z]{2,12}://[^\s<>"'`)\]]*[^\s<>"'`)\].,;:!?])
    | (?P<email>\w[\w.+-]{0,63}+@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8})
    | (?P<address>\d{1,3}(?:\.\d{1,3}){3}(?:/\d\d?)?(?!\.?\d))
    | (?P<flag>(?<![\w-])(?:--[A-Za-z][\w-]*|(?<![^\s`'"(\[])-[A-Za-z]{1,3}\b))
    | (?P<path>
        (?<![\w/<])(?:~|\.\.?|\$\w{1,40})?/[\w.~-][\w.~/*-]*(?<!\.)
      | [A-Za-z]:\\[\w.\\-]*\w
      | [A-Za-z_.][\w.-]{0,63}+/(?:[\w.-]{1,64}+/){0,8}[\w-]{0,64}+(?:\.[a-z]\w{0,15})+
      )
    | (?P<name>
        (?:[A-Za-z_][\w-]{1,63}+|(?<![\w.]))(?:\.[a-z_]\w+)+
      | _{0,2}[A-Za-z][^\W_]{0,63}+(?:\\?_{1,2}[^\W_]+)+
      | [a-z]{3,63}+(?:[A-Z][a-z]+)+\b
      | [A-Z](?:\+\+|\#)(?!\w)
      )
    | (?P<code>
        (?!(?i:pre|post|mid|top|under|over|sub)-)
        [A-Za-z]{1,32}+(?:-[a-z]{1,16}+){0,2}-?\d[A-Za-z\d]*(?:\.\d+)*
      )""",
    re.VERBOSE,
)
_NUMERIC_CODE_PATTERN = re.compile(r"\d[A-Za-z\d]+")
_VERSION_PATTERN = re.compile(
    r"(?P<prefix>[vV])?(?P<numbers>\d{1,9}(?:\.\d{1,9}){0,5})(?P<suffix>-?(?:alpha|beta|rc|dev|a|b)\d{0,4}|\.x)?"
    r"(?!\.?\w)"
)
_VERSION_PREFIX_PATTERN = re.compile(r"\b(?:version|release)s? $", re.IGNORECASE)
_PRODUCT_PREFIX_PATTERN = re.compile(r"\b[A-Z][A-Za-z.]{1,20} $")
_PREFIX_LENGTH = 24
_CASE_SENSITIVE_DIMENSIONS = ("flag", "path", "url")


def parse_identifier(text: str, start: int) -> Value | None:
    """Return the identifier at offset `start` of `text`, or None if there is none."""
    match = _IDENTIFIER_PATTERN.match(text, start)
    if match is None or match.lastgroup is None:
        return None
    return _create_identifier(match, match.lastgroup)


def parse_numeric_code(text: str, start: int) -> Value | None:
    """Return the code at offset `start` that begins with a digit, such as "42P01". Try `parse_quantity` first."""
    match = _NUMERIC_CODE_PATTERN.match(text, start)
    return _create_identifier(match, "code") if match else None


def parse_version(text: str, start: int, *, allow_product_prefix: bool = False) -> Value | None:
    """Return the version at offset `start` of `text`, or None if there is none.

    With `allow_product_prefix`, a decimal after a capitalized word is a version, so "Python 3.10" is not 3.1.
    """
    match = _VERSION_PATTERN.match(text, start)
    if match is None:
        return None
    fields = tuple(map(int, match["numbers"].split(".")))
    prefix_start = max(start - _PREFIX_LENGTH, 0)
    is_version = (
        match["prefix"]
        or len(fields) > 2
        or match["suffix"] == ".x"
        or _VERSION_PREFIX_PATTERN.search(text, prefix_start, start)
        or (allow_product_prefix and len(fields) == 2 and _PRODUCT_PREFIX_PATTERN.search(text, prefix_start, start))
    )
    is_ip_address = len(fields) == 4 and not match["prefix"] and max(fields) < 256
    if not is_version or is_ip_address:
        return None
    suffix = (match["suffix"] or "").removeprefix("-").removeprefix(".x")
    return Value(match[0], start, match.end(), "version", "version", fields=fields, name=suffix)


def _create_identifier(match: re.Match[str], dimension: str) -> Value:
    name = match[0].replace("\\_", "_").removesuffix("/")
    if dimension not in _CASE_SENSITIVE_DIMENSIONS:
        name = name.casefold()
    if dimension == "code":
        name = name.replace("-", "")
    return Value(match[0], match.start(), match.end(), "identifier", dimension, name=name)
