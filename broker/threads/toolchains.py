"""What must be visible, read-only, for the programs on a user's PATH to run in a thread."""

import os
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from broker.policy.context import is_within
from broker.threads.files import resolve_avoiding

# Each holds only programs, and its shims reach anywhere in it.
_MANAGERS = (
    ".pyenv", ".rbenv", ".nodenv", ".goenv", ".jenv", ".asdf", ".volta", ".sdkman/candidates",
    ".nvm/versions", ".local/share/mise", ".local/share/uv/python", ".local/share/uv/tools",
    ".local/share/pipx/venvs", ".local/share/pipx/shared", ".local/pipx", ".local/share/claude/versions",
    ".local/share/fnm",
)  # fmt: skip
# What a folder of programs needs besides itself. The rest of ~/.cargo and ~/.local holds credentials.
_COMPANIONS = {".cargo/bin": ".rustup", ".local/bin": ".local/lib", ".asdf/shims": ".tool-versions"}
# A `bin` with one of these beside it is part of an installation, which is then shown whole.
_INSTALLATION_MARKS = (
    "pyvenv.cfg",
    "conda-meta",
    "include",
    "go.env",
    "release",
    "lib/node_modules",
    "Cellar",
)
_PYTHON_STORES = (".local/share/uv/python", ".pyenv/versions", ".local/share/mise/installs/python")
CREDENTIAL_FILES = (".env", ".npmrc", "etc/npmrc", ".condarc", "pip.conf", ".netrc")
_MAX_LINK_HOPS = 8


def own_code() -> list[str]:
    """What runs as the broker and as `fb`."""
    top = Path(__file__).parents[2]
    packages = [str(top / name) for name in ("vault", "broker", "cli", "fb_launcher.py")]
    return [*packages, sys.prefix, sys.base_prefix, *_link_chain(sys.executable)]


def needed_for(path_variable: str, home: str, untrusted: tuple[str, ...]) -> list[str]:
    """Links in `untrusted` folders, which agents write, are never followed: one could lead to any file."""
    folders = [os.path.normpath(entry) for entry in path_variable.split(":") if entry.startswith("/")]
    folders = [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]
    return _needed_for(tuple((folder, os.stat(folder).st_ctime_ns) for folder in folders), home, untrusted)


@lru_cache(maxsize=32)
def _needed_for(folders: tuple[tuple[str, int], ...], home: str, untrusted: tuple[str, ...]) -> list[str]:
    needed = []
    for folder in (folder for folder, _ in folders if resolve_avoiding(folder, untrusted)):
        if folder.startswith(("/usr/bin", "/usr/sbin", "/bin", "/sbin")):
            continue
        needed += [folder, _installation(folder, home) or folder]
        needed += [f"{home}/{extra}" for place, extra in _COMPANIONS.items() if folder == f"{home}/{place}"]
        for program in _links_in(folder):
            if os.access(program, os.X_OK) and resolve_avoiding(program, untrusted):
                needed += [_installation(os.path.dirname(hop), home) or hop for hop in _link_chain(program)]
    return [path for path in dict.fromkeys(needed) if os.path.exists(path)]


def pythons_of(folders: tuple[str, ...], home: str, untrusted: tuple[str, ...]) -> Iterator[str]:
    """What the folders' virtual environments run on. Agents write those links, so only these places count."""
    for link in (f"{folder}/{name}/bin/python" for folder in folders for name in (".venv", "venv")):
        for hop in _link_chain(link):
            for store in (f"{home}/{place}/" for place in _PYTHON_STORES):
                version = store + hop.removeprefix(store).partition("/")[0]
                if hop.startswith(store) and os.path.isdir(version) and resolve_avoiding(version, untrusted):
                    yield version


def _installation(folder: str, home: str) -> str | None:
    for manager in (*_MANAGERS, "node_modules"):
        above, found, _ = f"{folder}/".partition(f"/{manager}/")
        if found:
            return f"{above}/{manager}"
    prefix, name = os.path.split(folder)
    shared = prefix == f"{home}/.local" or is_within(home, prefix.rstrip("/"))
    marked = any(os.path.exists(f"{prefix}/{mark}") for mark in _INSTALLATION_MARKS)
    # A project that is being worked on has such folders too, and is no installation.
    is_project = os.path.lexists(f"{prefix}/.git") and not os.path.exists(f"{prefix}/Cellar")
    return (
        prefix if name in ("bin", "sbin", "condabin") and marked and not shared and not is_project else None
    )


def _links_in(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.path for entry in entries if entry.is_symlink() and entry.is_file()]
    except OSError:
        return []


def _link_chain(path: str) -> Iterator[str]:
    for _ in range(_MAX_LINK_HOPS):
        yield path
        if not os.path.islink(path):
            return
        path = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
