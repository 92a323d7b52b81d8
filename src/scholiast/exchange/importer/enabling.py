"""Enabling an imported table of settings, with the values that the import did not copy."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from scholiast.core.errors import MisuseError, NotFoundError
from scholiast.core.paths import Home
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.files import read_settings_file
from scholiast.core.settings.schema import GATEWAY_SECRET_VARIABLES
from scholiast.core.settings_editor import edit_settings_file

_MAILBOX_KEYS = ("address", "imap_url", "smtp_url")


@dataclass(frozen=True)
class MissingValue:
    key: str  # in the table, or for an MCP server in its `secrets`
    variable: str = ""  # the environment variable that can supply it; empty if it is not a secret

    def read_environment(self) -> str:
        return os.environ.get(self.variable, "") if self.variable else ""


@dataclass(frozen=True)
class DisabledTable:
    path: Path
    section: str
    name: str
    values: dict[str, Any]
    text: str  # as TOML, redacted

    @classmethod
    def load(cls, home: Home, expert: str, table_name: str) -> DisabledTable:
        """Load the table `table_name`, such as mcp.github, from the settings file of `expert`."""
        redactor = Redactor(home.load_expert_settings(expert).list_secrets())
        path = home.get_expert_directory(expert) / "config.toml"
        text, values = read_settings_file(path) if path.exists() else ("", {})
        disabled_names = [
            f"{section}.{name}"
            for section in ("mcp", "gateway")
            for name, table in values.get(section, {}).items()
            if table.get("enabled") is False
        ]
        if table_name not in disabled_names:
            names = ", ".join(disabled_names) or "none"
            raise NotFoundError(f"The expert {expert} has no disabled table {table_name}. It has: {names}.")
        section, _, name = table_name.partition(".")
        document: Any = tomlkit.parse(text)
        table_text = tomlkit.dumps({section: {name: document[section][name]}})
        return cls(path, section, name, values[section][name], redactor(table_text).strip())

    def list_missing_values(self) -> list[MissingValue]:
        if self.section == "mcp":
            return [MissingValue(key, key) for key, value in self.values.get("secrets", {}).items() if not value]
        required = [MissingValue(key) for key in _MAILBOX_KEYS if self.name == "email"]
        required += [MissingValue(key, variable) for key, variable in GATEWAY_SECRET_VARIABLES[self.name].items()]
        return [value for value in required if not self.values.get(value.key)]

    def merge_users(self, owners: Sequence[str], users: Sequence[str]) -> dict[str, list[str]]:
        """Return the table's lists of users with `owners` and `users` added. Raise if a required list is empty."""
        if self.section == "mcp":
            if owners or users:
                raise MisuseError("--owner and --user apply only to a gateway table.")
            return {}
        allowed_users = list(dict.fromkeys(map(str, [*self.values.get("allowed_users", ()), *owners, *users])))
        if self.name == "email":
            if owners or not allowed_users:
                raise MisuseError("Give each allowed sender with --user ADDRESS. An email sender is never an owner.")
            return {"allowed_users": allowed_users}
        owner_ids = list(dict.fromkeys(map(str, [*self.values.get("owners", ()), *owners])))
        if not owner_ids:
            raise MisuseError(
                f"gateway.{self.name} has no owner. Give your id with --owner ID, and other users' with --user ID. "
                f"Hermes lists them as {self.name.upper()}_ALLOWED_USERS in its .env."
            )
        return {"allowed_users": allowed_users, "owners": owner_ids}

    def enable(self, new_values: Mapping[str, Any]) -> None:
        """Store `new_values`, which are the missing values and the lists of users, and enable the table."""
        with edit_settings_file(self.path) as document:
            table = document[self.section][self.name]
            if table.unwrap() != self.values:
                raise MisuseError(f"{self.section}.{self.name} has changed since it was shown. Run the command again.")
            for key, value in new_values.items():
                (table["secrets"] if self.section == "mcp" else table)[key] = value
            table["enabled"] = True
