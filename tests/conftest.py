import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

CHECKOUT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def unavailable():
    """Call it with what is missing: the test is skipped, except in CI, where everything must run."""
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture(scope="session")
def shared(unavailable):
    """The folder of public data sets and tools beside the checkout."""
    folder = CHECKOUT.parent / "shared"
    if not (folder / "data").is_dir():
        unavailable("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def referee(shared):
    """The names in the independent scorer's module."""
    return runpy.run_path(str(shared / "tools" / "referee.py"))


@pytest.fixture(scope="session")
def checkout():
    return CHECKOUT


@pytest.fixture(scope="session")
def torch(unavailable):
    try:
        return __import__("torch")
    except ImportError:
        unavailable("needs the `train` extra")


@pytest.fixture
def pass_within_bounds(tmp_path):
    """Call it with pytest's arguments: those tests must pass again, with every kernel's indices checked."""

    def pass_within_bounds(*arguments):
        command = [sys.executable, "-P", "-m", "pytest", "-q", *arguments]
        checked = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
        done = subprocess.run(command, env=checked, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout

    return pass_within_bounds
