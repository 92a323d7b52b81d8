"""Installing the plugin into a Hermes home, and selecting it in `config.yaml`."""

import json
import os
import sys
from pathlib import Path

import yaml

from scholiast.core.errors import ScholiastError
from scholiast.core.paths import create_private_directory, write_private_file

_PLUGIN_NAME = "scholiast"
_PLUGIN_MANIFEST = (
    f"name: {_PLUGIN_NAME}\ndescription: Archives turns in Scholiast, and offers its knowledge with citations.\n"
)


def install_plugin(
    hermes_home: str | os.PathLike[str] | None, scholiast_home: Path, expert: str, replace: bool
) -> Path:
    """Make `expert` in `scholiast_home` the memory provider of Hermes, and return the plugin's directory.

    `hermes_home` defaults to $HERMES_HOME, and then to the platform's usual location. Another memory provider is
    replaced only if `replace` is true.
    """
    default_home = Path(os.environ.get("LOCALAPPDATA", "~"), "hermes") if os.name == "nt" else "~/.hermes"
    home = Path(hermes_home or os.environ.get("HERMES_HOME") or default_home).expanduser().resolve()
    config_path = (home / "config.yaml").resolve()
    if not config_path.is_file():
        raise ScholiastError(f"{home} has no config.yaml. Give the home of a Hermes that has been set up.")
    try:
        config_text = _set_memory_provider(config_path.read_bytes().decode("utf-8-sig"), replace)
    except yaml.YAMLError, ValueError, TypeError, AttributeError:
        raise ScholiastError(
            f"{config_path} cannot be edited safely. Set memory.provider to {_PLUGIN_NAME} there, and run this again."
        ) from None
    plugin_directory = create_private_directory(home / "plugins" / _PLUGIN_NAME)
    plugin_config = {"python": sys.executable, "home": str(scholiast_home), "expert": expert}
    write_private_file(plugin_directory / "scholiast.json", json.dumps(plugin_config, indent=1).encode())
    write_private_file(plugin_directory / "plugin.yaml", _PLUGIN_MANIFEST.encode())
    write_private_file(plugin_directory / "__init__.py", Path(__file__).with_name("plugin.py").read_bytes())
    original_mode = config_path.stat().st_mode
    write_private_file(config_path, config_text.encode())
    config_path.chmod(original_mode)
    return plugin_directory


def _set_memory_provider(text: str, replace: bool) -> str:
    """Edit the YAML `text` at the parser's offsets, which preserves comments and layout, and verify the result."""
    old_config = yaml.safe_load(text) or {}
    memory_config = old_config.get("memory") or {}
    provider = memory_config.get("provider")
    if provider == _PLUGIN_NAME:
        return text
    if provider and not replace:
        raise ScholiastError(f"Hermes runs one memory provider, and has {provider}. To replace it, give --replace.")
    newline = "\r\n" if "\r\n" in text else "\n"
    memory_node = _find_value_node(yaml.compose(text, yaml.SafeLoader), "memory")
    if memory_node is None:
        if text and not text.endswith("\n"):
            text += newline
        text += f"memory:{newline}  provider: {_PLUGIN_NAME}{newline}"
    elif not memory_config:
        text = _replace_node(text, memory_node, f"{{provider: {_PLUGIN_NAME}}}")
    elif provider_node := _find_value_node(memory_node, "provider"):
        text = _replace_node(text, provider_node, _PLUGIN_NAME)
    else:
        first_key_node, _ = memory_node.value[0]
        start = first_key_node.start_mark
        separator = ", " if getattr(memory_node, "flow_style", False) else newline + " " * start.column
        text = f"{text[: start.index]}provider: {_PLUGIN_NAME}{separator}{text[start.index :]}"
    if yaml.safe_load(text) != {**old_config, "memory": {**memory_config, "provider": _PLUGIN_NAME}}:
        raise ValueError("the edit would change another setting")
    return text


def _find_value_node(mapping: yaml.Node | None, key: str) -> yaml.Node | None:
    if mapping is None:
        return None
    return next((value_node for key_node, value_node in mapping.value if key_node.value == key), None)


def _replace_node(text: str, node: yaml.Node, value: str) -> str:
    start, end = node.start_mark.index, node.end_mark.index
    if start == end:  # an empty value is positioned directly after the colon
        value = f" {value}"
    return text[:start] + value + text[end:]
