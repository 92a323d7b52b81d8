"""The command that installs an extra, for each way in which Scholiast can be installed."""

import json
import shlex
import sys
from importlib.metadata import Distribution, distribution

import pytest

from scholiast.core.extras import format_install_command


@pytest.fixture
def script_path(tmp_path):
    path = tmp_path / "my clone" / "scripts" / "install"
    path.parent.mkdir(parents=True)
    path.touch()
    return path


def create_package(tmp_path, origin):
    (tmp_path / "METADATA").write_text(distribution("scholiast").read_text("METADATA"))
    (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    return Distribution.at(tmp_path)


def test_a_wheel_gets_the_requirements_of_the_extra_in_its_own_environment(tmp_path):
    package = create_package(tmp_path, {"url": "file:///scholiast.whl", "archive_info": {}})
    *installer, requirement = shlex.split(format_install_command("ocr", package, tmp_path))
    assert sys.executable in installer
    assert requirement.startswith("rapidocr")


def test_a_clone_uses_its_script_and_a_command_keeps_its_other_extras(tmp_path, script_path):
    clone_directory = script_path.parents[1]
    package = create_package(tmp_path, {"url": clone_directory.as_uri(), "dir_info": {}})
    assert shlex.split(format_install_command("ocr", package, clone_directory / ".venv")) == [str(script_path), "ocr"]

    (tmp_path / "uv-receipt.toml").write_text('[tool]\nrequirements = [{ name = "scholiast", extras = ["local"] }]')
    assert shlex.split(format_install_command("ocr", package, tmp_path)) == [str(script_path), "--command", "local,ocr"]
