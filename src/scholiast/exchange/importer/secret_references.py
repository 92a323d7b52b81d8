"""Replacing the possible secrets in an MCP server's settings with `${NAME}` references.

A password can look like any text, so a value is copied only if its syntax shows it to be something else.
"""

import re
from collections.abc import Iterator, Sequence

from scholiast.core.redaction.redactor import Redactor, is_secret_name

_REFERENCE = re.compile(r"\$\{(?:env:)?\s*(\w+)\s*\}", re.ASCII)
_REFERENCE_VALUE = re.compile(rf"(?:(?:Bearer|Basic|Token) )?{_REFERENCE.pattern}", re.ASCII)
_CREDENTIAL_NAME = re.compile(r"(?i)key|token|secret|pass|pw|auth|cred|cookie|session|header|bearer|pin\b|pat\b")
_URL = re.compile(
    r"(?P<scheme>[A-Za-z][\w+.:-]{0,30}://)(?:(?P<userinfo>.*)@)?(?P<host>[\w.:\[\]-]*)"
    r"(?P<path>/[^?]*)?(?:\?(?P<query>.*))?"
)
_NAME_PART = re.compile(r"(?:[A-Z]?[a-z]{1,20}|(?:[A-Z][a-z]{2,12}){2,3}|[A-Z]{1,12})\d{0,2}|\d{1,5}")
_PATH_PREFIX = re.compile(r"/|~/|\.\.?/|[A-Za-z]:[\\/]")
_BOOLEAN_OR_NUMBER = re.compile(r"(?i)true|false|yes|no|on|off|\d{0,5}")
_LAUNCHER_FLAGS = ("-y", "-m", "-e", "-i", "-it", "-v", "-jar")  # of npx, python, docker and java


class SecretExtractor:
    """Each method returns its argument with references in place of the parts that can be secrets."""

    def __init__(self, redactor: Redactor) -> None:
        self.names: list[str] = []  # of the references
        self.credentials: list[str] = []  # the removed values that are certain to be secrets
        self._redactor = redactor

    def convert_header(self, name: str, value: str) -> str:
        scheme, separator, credential = value.partition(" ")
        if separator and scheme in ("Bearer", "Basic", "Token"):
            return f"{scheme} {self._replace_value(name, credential)}"
        return self._replace_value(name, value)

    def convert_variable(self, name: str, value: str) -> str:
        if not _is_credential_name(name):
            if _URL.fullmatch(value):
                return self.convert_url(value)
            if _BOOLEAN_OR_NUMBER.fullmatch(value) or self._is_path(value):
                return self._register_references(value)
        return self._replace_value(name, value)

    def convert_url(self, url: str) -> str:
        parts = _URL.fullmatch(url)
        if not parts or not re.fullmatch(r"(\[.*\]|[^:]*)(:\d+)?", parts["host"]):
            return self._replace_value("url", url)
        if re.search(r"[/?]", parts["userinfo"] or ""):  # the @ is in a password, or in the path or the query
            return self._replace_value("url", url)
        converted = parts["scheme"]
        if parts["userinfo"]:
            self.credentials.append(parts["userinfo"].rpartition(":")[2])
            converted += self._replace_value("url_user_and_password", parts["userinfo"]) + "@"
        segments = [self._convert_name("url_path", segment) for segment in (parts["path"] or "").split("/")]
        converted += parts["host"] + "/".join(segments)
        if parts["query"]:
            converted += "?" + "&".join(map(self._convert_parameter, parts["query"].split("&")))
        return converted

    def convert_command(self, command: str) -> str:
        return self._convert_name("command", command)

    def convert_arguments(self, arguments: Sequence[str]) -> Iterator[str]:
        flag = ""
        for argument in arguments:
            yield self._convert_argument(flag, argument)
            flag = argument if re.fullmatch(r"--?[\w-]+", argument) and self._is_name(argument) else ""

    def _convert_argument(self, flag: str, argument: str) -> str:
        if re.fullmatch(r"--[\w-]+|-[A-Za-z]{1,3}", argument):
            return self._convert_name("argument", argument)
        if header := re.fullmatch(r"([A-Za-z-]+): ?(.+)", argument) if flag in ("--header", "-H") else None:
            return f"{header[1]}:{self.convert_header(header[1], header[2])}"
        if _is_credential_name(flag):
            return self._replace_value(flag, argument)
        if _URL.fullmatch(argument):
            return self.convert_url(argument)
        name, separator, value = argument.partition("=")
        if separator and value.strip("=") and self._is_name(name):
            if value.startswith("="):  # a requirement, such as name==1.2
                return f"{name}=={self._convert_name('argument', value[1:])}"
            if name.startswith("--") and "=" not in value:
                return f"{name}={self._convert_argument(name, value)}"
            return f"{name}={self.convert_variable(name, value)}"
        is_short_flag = flag and not flag.startswith("--") and flag not in _LAUNCHER_FLAGS
        if argument.startswith("-") or (is_short_flag and not self._is_path(argument)):
            return self._replace_value("argument", argument)
        return self._convert_name("argument", argument)

    def _convert_parameter(self, parameter: str) -> str:
        name, separator, value = parameter.partition("=")
        if separator and value.strip("=") and self._is_name(name):
            return f"{name}={self._replace_value(name, value)}"
        return self._replace_value("url_query", parameter)

    def _convert_name(self, label: str, value: str) -> str:
        if self._is_name(value) or self._is_path(value):
            return self._register_references(value)
        return self._replace_value(label, value)

    def _is_name(self, value: str) -> bool:
        """Return whether `value` consists of words and small numbers, as the name of a package or a file does."""
        text = _REFERENCE.sub("", value)
        if re.search(r":.*@", text) or self._redactor.find_secrets(text):
            return False
        return all(_NAME_PART.fullmatch(part) for part in re.split(r"[-_./\\@:~]", text) if part)

    def _is_path(self, value: str) -> bool:
        return bool(_PATH_PREFIX.match(value)) and " -" not in value and all(map(self._is_name, value.split()))

    def _register_references(self, value: str) -> str:
        self.names += _REFERENCE.findall(value)
        return _REFERENCE.sub(r"${\1}", value)

    def _replace_value(self, label: str, value: str) -> str:
        if not value or _REFERENCE_VALUE.fullmatch(value):
            return self._register_references(value)
        if is_secret_name(label) or label.lower() == "authorization":
            self.credentials.append(value)
        base_name = "_".join(re.findall(r"[A-Z0-9]+", label.upper())) or "VALUE"
        name = base_name if base_name not in self.names else f"{base_name}_{len(self.names) + 1}"
        self.names.append(name)
        return f"${{{name}}}"


def _is_credential_name(name: str) -> bool:
    return is_secret_name(name) or bool(_CREDENTIAL_NAME.search(name))
