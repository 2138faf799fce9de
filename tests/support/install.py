"""fb as users get it: `uv tool install`, outside the checkout. This needs the package index."""

import os
import subprocess
import sys

from tests.support.programs import ROOT, TOOLS

CONDA_PYTHON = TOOLS / "conda/bin/python"


def uv(*arguments, python=sys.executable, **variables):
    command = [sys.executable, "-m", "uv", "--quiet", *map(str, arguments), "--python", python]
    subprocess.run(command, env=os.environ | variables, check=True, timeout=170)


def build_wheel(folder):
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    [wheel] = folder.glob("*.whl")
    return wheel


def install(source, folder, python=sys.executable):
    """Returns the path of the new `fb`."""
    options = ("--compile-bytecode", "--constraints", ROOT / "constraints.txt")
    folders = {"UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    uv("tool", "install", *options, source, python=python, **folders)
    return folder / "bin/fb"
