"""The Hermes plugin, loaded as Hermes loads it, by a Python that has only the standard library."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from scholiast.core.errors import ScholiastError
from scholiast.exchange.hermes_plugin import plugin as plugin_module

HOST_SCRIPT = """
import importlib.util, json, sys, types
sys.modules["agent.memory_provider"] = types.SimpleNamespace(MemoryProvider=type("MemoryProvider", (), {}))
spec = importlib.util.spec_from_file_location("plugin", sys.argv[1])
plugin = importlib.util.module_from_spec(spec)
spec.loader.exec_module(plugin)
plugin._PREFETCH_TIMEOUT_SECONDS = 120  # the machine may be loaded
providers = []
plugin.register(types.SimpleNamespace(register_memory_provider=providers.append))
[provider] = providers
provider.initialize("s1", platform="cli")
quotes = provider.prefetch("How hot is the bisque firing?")
hits = json.loads(provider.handle_tool_call("scholiast_search", {"query": "--bisque firing"}))
provider.sync_turn("Again?", "Yes.", session_id="s1")
provider.sync_turn("Again?", "Yes.", session_id="s1")
provider.shutdown()
print(json.dumps([quotes, hits]))
"""


@pytest.fixture
def hermes_home(tmp_path, write_config):
    write_config('[search]\nembedder = ""\nreranker = ""')
    (tmp_path / "hermes").mkdir()
    (tmp_path / "hermes/config.yaml").write_text("model: x\n")
    return tmp_path / "hermes"


def test_plugin_supplies_quotes_and_archives_turns(hermes_home, expert, write_files, run_cli):
    expert.study(write_files({"kiln.md": "# Kiln\n\nThe bisque firing is as hot as 950 degrees."}))
    run_cli("mcp", "install-hermes", hermes_home)
    plugin = hermes_home / "plugins/scholiast"
    assert "MemoryProvider" in (plugin / "__init__.py").read_text()[:8192]
    output = subprocess.check_output([sys.executable, "-I", "-S", "-c", HOST_SCRIPT, plugin / "__init__.py"])
    quotes, hits = json.loads(output)
    assert "950 degrees" in quotes
    assert "kiln.md" in quotes
    assert "950" in hits[0]["text"]
    expert.archive_hermes_turns(plugin / "spool")  # waits for the plugin's own archivers
    messages = expert.recall("Again")
    assert [(turn.conversation, turn.trust) for turn in messages if turn.speaker == "user"] == [("s1", "untrusted")] * 2


@pytest.mark.postgres
def test_spooled_turn_is_archived_exactly_once(hermes_home, expert, directory):
    turn = json.dumps({"session": "s1", "time": 1.7e9, "user": "Where is the tenmoku? \ud800", "assistant": "Shelf."})
    for expected_count in (1, 0):
        (directory / "1.json").write_text(turn)
        assert expert.archive_hermes_turns(directory) == expected_count
    (directory / "2.json").write_text("{")
    (directory / "3.json").write_text(turn)
    with pytest.raises(ScholiastError, match="not valid turns"):
        expert.archive_hermes_turns(directory)
    assert not [*directory.glob("*.json")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "# mine\n",
        "model: x  # mine",
        "memory:  # mine\nmodel: x\n",
        "memory: {}  # mine\n",
        "memory: {nudge_interval: 0}  # mine\n",
        "memory:\r\n    # mine\r\n    nudge_interval: 0\r\nmodel: é\r\n",
        "model: {provider: custom}\nmemory:\n  provider: ''  # mine\n",
        "memory:\n  provider:\n  nudge_interval: 0  # mine\n",
    ],
)
def test_install_preserves_config_comments_and_settings(hermes_home, expert, text):
    config = hermes_home / "config.yaml"
    config.write_bytes(text.encode())
    expert.install_in_hermes(hermes_home)
    original_config = yaml.safe_load(text) or {}
    edited_bytes = config.read_bytes()
    assert yaml.safe_load(edited_bytes) == {
        **original_config,
        "memory": {**(original_config.get("memory") or {}), "provider": "scholiast"},
    }
    expert.install_in_hermes(hermes_home)
    assert b"# mine" in edited_bytes
    assert config.read_bytes() == edited_bytes


@pytest.mark.parametrize(
    ("text", "expected_error"), [("memory: {provider: mem0}", "has mem0"), ("- [", "cannot be edited")]
)
def test_refused_install_changes_nothing(hermes_home, expert, text, expected_error):
    (hermes_home / "config.yaml").write_text(text)
    with pytest.raises(ScholiastError, match=expected_error):
        expert.install_in_hermes(hermes_home)
    assert [file.read_text() for file in hermes_home.iterdir()] == [text]


def test_another_provider_is_replaced_on_request(hermes_home, expert):
    (hermes_home / "config.yaml").write_text("memory: {provider: mem0}")
    expert.install_in_hermes(hermes_home, replace=True)
    assert (hermes_home / "config.yaml").read_text() == "memory: {provider: scholiast}"


def test_plugin_source_is_valid_for_python_3_11():
    tree = ast.parse(Path(plugin_module.__file__).read_text(encoding="utf-8"), feature_version=(3, 11))
    # Python 3.11 evaluates annotations eagerly, so they must not refer to a class of this module.
    class_names = {node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
    annotations = [getattr(node, field, None) for node in ast.walk(tree) for field in ("annotation", "returns")]
    annotation_nodes = [node for annotation in filter(None, annotations) for node in ast.walk(annotation)]
    assert class_names.isdisjoint(node.id for node in annotation_nodes if isinstance(node, ast.Name))
