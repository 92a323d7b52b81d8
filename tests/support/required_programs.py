"""Programs that some tests need, and that `.ci/run` installs."""

import os
import shutil

import pytest


def require_program(*names, path=None):
    """Return the first of `names` that is in `path`. If none is, skip the test, or fail it under `REQUIRE_TOOLS`."""
    for name in names:
        if program := shutil.which(name, path=path):
            return program
    message = f"{names[0]} is not installed"
    if os.environ.get("REQUIRE_TOOLS"):
        pytest.fail(message)
    return pytest.skip(message)
