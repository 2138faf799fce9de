"""Outside programs and test data. What is missing skips its tests by name; under CI it fails them."""

import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VENV_BIN = Path(sys.executable).parent
TOOLS = ROOT / ".tools"


def need(name):
    """The path of a program that `make tools` installs."""
    installed = (TOOLS / folder for folder in ("bin", "conda/bin", "node/node_modules/.bin"))
    folders = [*installed, os.environ["PATH"], "/usr/sbin"]
    found = shutil.which(name, path=":".join(map(str, folders)))
    if not found:
        unavailable(f"{name} is not installed; `make tools` installs it")
    return found


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def shared_cases(name):
    folder = ROOT.parent / "shared" / "cases" / name
    if not folder.is_dir():
        pytest.skip(f"the outside suite ../shared/cases/{name} is absent")
    return folder
