"""Install the outside programs listed in scripts/tools/GROUP/SOURCE.txt, skipping those already there.

What cannot be had is only reported: the tests that need it skip by name, or fail under CI=true.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

LISTS = Path(__file__).parent / "tools"
TOOLS = Path(__file__).parents[1] / ".tools"


class Unavailable(Exception):
    pass


def run(program, *arguments, **variables):
    if not shutil.which(program):
        raise Unavailable(f"there is no {program}")
    if subprocess.run([program, *arguments], env=os.environ | variables, stdin=subprocess.DEVNULL).returncode:
        raise Unavailable(f"{program} failed")


def has_debian(name):
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", name]
    return shutil.which(query[0]) and subprocess.run(query, capture_output=True).stdout == b"installed"


def install_debian(packages):
    if not shutil.which("apt-get"):
        raise Unavailable("there is no apt-get")
    as_root = ["sudo", "--non-interactive"] if os.geteuid() else []
    apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-oDPkg::Lock::Timeout=120"]
    run(*apt, "update")
    run(*apt, "install", "--yes", "--no-install-recommends", *packages)


def has_conda(name):
    return any(path.name.rsplit("-", 2)[0] == name for path in TOOLS.glob("conda/conda-meta/*.json"))


def install_conda(packages):
    verb = "install" if (TOOLS / "conda/conda-meta").is_dir() else "create"
    channel = ("--override-channels", "--channel", "conda-forge")
    run("micromamba", verb, "--yes", "--quiet", "--prefix", TOOLS / "conda", *channel, *packages)


def has_npm(name):
    return (TOOLS / "node/node_modules" / name).is_dir()


def install_npm(packages):
    run("npm", "install", "--prefix", TOOLS / "node", "--no-audit", "--no-fund", *packages)


def has_pypi(name):
    return (TOOLS / "pypi" / name).is_dir()


def install_pypi(packages):
    # A peer may need a newer Python than fb does.
    conda_python = TOOLS / "conda/bin/python"
    python = conda_python if conda_python.exists() else sys.executable
    folders = {"UV_TOOL_DIR": str(TOOLS / "pypi"), "UV_TOOL_BIN_DIR": str(TOOLS / "bin")}
    uv_install = (sys.executable, "-m", "uv", "tool", "install", "--quiet", "--compile-bytecode")
    for package in packages:
        run(*uv_install, "--python", python, package, **folders)


SOURCES = {
    "debian": (has_debian, install_debian),
    "conda": (has_conda, install_conda),
    "npm": (has_npm, install_npm),
    "pypi": (has_pypi, install_pypi),
}


def listed(group, source):
    path = LISTS / group / f"{source}.txt"
    return re.sub("#.*", "", path.read_text()).split() if path.exists() else []


def without_version(package):
    return re.match("@?[^@=<>]+", package)[0]


def main(group):
    for source, (has, install) in SOURCES.items():
        if missing := [package for package in listed(group, source) if not has(without_version(package))]:
            print(f"Installing from {source}:", *missing, flush=True)
            try:
                install(missing)
            except Unavailable as reason:
                print(f"Not installed, because {reason}:", *missing, file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
