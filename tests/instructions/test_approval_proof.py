import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.required_programs import require_program

pytestmark = pytest.mark.slow

MODEL_PATH = Path(__file__).parents[2] / "proofs/approval.pml"
GUARDS = sorted(set(re.findall(r"(?:HAS|HOLDS)\(([A-Z_]+)", MODEL_PATH.read_text())))


@pytest.fixture(autouse=True)
def require_model_checker():
    require_program("spin")
    require_program("gcc")


def run_model_checker(directory, *flags):
    """Build the verifier in `directory` with the Spin `flags`, run it, and return its report."""
    shutil.copy(MODEL_PATH, directory)
    for command in (["spin", *flags, "-a", MODEL_PATH.name], ["gcc", "-w", "-DSAFETY", "-o", "pan", "pan.c"]):
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return subprocess.run(["./pan", "-m1000000"], cwd=directory, capture_output=True, text=True).stdout


def test_the_approval_invariants_hold_in_every_interleaving(tmp_path):
    report = run_model_checker(tmp_path)
    assert "errors: 0" in report
    assert "not completed" not in report
    assert "too small" not in report


@pytest.mark.parametrize("guard", GUARDS)
def test_each_guard_is_necessary(tmp_path, guard):
    assert "assertion violated" in run_model_checker(tmp_path, f"-DWITHOUT={guard}")
