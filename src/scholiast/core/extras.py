"""The command that adds an optional extra to the running installation. The project is on no package index."""

import json
import shlex
import sys
import tomllib
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import Distribution

_PACKAGE_NAME = "scholiast"


@cache
def describe_missing_extra(feature: str, extra: str) -> str:
    """Return the message that `feature` needs `extra`. It ends with the command that installs it."""
    from importlib.metadata import distribution

    command = format_install_command(extra, distribution(_PACKAGE_NAME), Path(sys.prefix))
    return f"{feature} needs the extra `{extra}`. To install it, run: {command}"


def format_install_command(extra: str, package: Distribution, environment_directory: Path) -> str:
    """Return a shell command that adds `extra` to `package` in `environment_directory`, and keeps its other extras."""
    if script_path := _find_install_script(package):
        receipt_path = environment_directory / "uv-receipt.toml"
        if receipt_path.exists():  # `uv tool install` removes the extras that it is not given
            extras = sorted({extra, *_read_installed_extras(receipt_path)})
            return shlex.join([str(script_path), "--command", ",".join(extras)])
        if environment_directory == script_path.parents[1] / ".venv":
            return shlex.join([str(script_path), extra])
    requirements = _list_requirements(package, extra)
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *requirements])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])


def _find_install_script(package: Distribution) -> Path | None:
    """Return `scripts/install` of the clone from which `package` was installed, if there is one."""
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if "dir_info" not in origin:
        return None
    script_path = Path.from_uri(origin["url"]) / "scripts" / "install"
    return script_path if script_path.exists() else None


def _read_installed_extras(receipt_path: Path) -> list[str]:
    requirements = tomllib.loads(receipt_path.read_text(encoding="utf-8"))["tool"]["requirements"]
    return [extra for item in requirements if item["name"] == _PACKAGE_NAME for extra in item.get("extras", ())]


def _list_requirements(package: Distribution, extra: str) -> list[str]:
    marker = f"; extra == '{extra}'"
    return [line.removesuffix(marker) for line in package.requires or () if line.endswith(marker)]
