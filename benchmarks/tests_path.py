"""Importing this module adds `tests/` to `sys.path`, so that benchmarks can import the test support modules."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
