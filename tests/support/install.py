"""fb as users get it: `uv tool install`, outside the checkout. This needs the package index."""

import os
import re
import subprocess
import sys

from tests.support.programs import ROOT, TOOLS, need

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


def snapshot(folder):
    """A repository of the working tree, so that edits are tested before they are committed."""
    git = [need("git"), "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run([*git, "init", "--quiet", folder], check=True)
    for command in (["add", "--all"], ["commit", "--quiet", "--no-gpg-sign", "--message=Snapshot"]):
        subprocess.run([*git, "--git-dir", folder / ".git", "--work-tree", ROOT, *command], check=True)
    return folder


def index_variables():
    """How this machine reaches the package index."""
    return {
        name: value for name, value in os.environ.items() if re.match(r"(?i)SSL_|UV_|PIP_|\w+_PROXY$", name)
    }
