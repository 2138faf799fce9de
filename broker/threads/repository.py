"""The layout of a git checkout, and which parts of it decide what git runs."""

import glob
import os
from collections.abc import Callable
from typing import NamedTuple

from broker.threads.files import read_plain

# In a git folder. `commondir` moves the config and the hooks elsewhere.
_CONTROLLING = ("config", "config.worktree", "hooks", "commondir", "gitdir")


class Checkout(NamedTuple):
    top: str
    own: str  # its HEAD and index
    common: str  # its objects, refs, config and hooks


def checkout_at(top: str) -> Checkout | None:
    marker = f"{top}/.git"
    if os.path.isdir(marker) and not os.path.islink(marker):
        return Checkout(top, marker, marker)
    own = _pointer(marker, "gitdir: ")
    if not own or os.path.basename(os.path.dirname(own)) != "worktrees":
        return None
    # An agent can write a .git file, and what it points to. It cannot make a repository outside its folders.
    common = os.path.dirname(os.path.dirname(own))
    is_real = _pointer(f"{own}/gitdir") == marker and is_git_folder(common)
    return Checkout(top, own, common) if is_real else None


def is_git_folder(folder: str) -> bool:
    has_objects = os.path.isdir(f"{folder}/objects") or os.path.lexists(f"{folder}/commondir")
    return has_objects and os.path.lexists(f"{folder}/HEAD")


def checkout_around(folder: str, home: str) -> Checkout | None:
    while folder not in ("/", home):
        if found := checkout_at(folder):
            return found
        folder = os.path.dirname(folder)
    return None


def controlling_paths(git_folder: str) -> list[str]:
    """Those that exist, in this git folder and in those of its worktrees and submodules."""
    found = []
    for folder in (git_folder, *_subfolders(f"{git_folder}/worktrees"), *_modules(f"{git_folder}/modules")):
        found += [path for name in _CONTROLLING if os.path.lexists(path := f"{folder}/{name}")]
    return found


def linked_hooks(hooks: str) -> list[str]:
    """Projects link their hooks to scripts in the work tree."""
    return list(filter(os.path.islink, glob.glob(f"{glob.escape(hooks)}/*")))


def worktree_pointers(common: str) -> list[str]:
    """The files that tie each worktree to this repository, where they say nothing else."""
    found = []
    for own in _subfolders(f"{common}/worktrees"):
        marker = _pointer(f"{own}/gitdir") or ""
        if read_plain(f"{own}/commondir", 8192) == b"../..\n" and os.path.realpath(own) == own:
            found += [f"{own}/gitdir", f"{own}/commondir"]
            if marker.endswith("/.git") and read_plain(marker, 8192) == os.fsencode(f"gitdir: {own}\n"):
                found.append(marker)
    return found


def belonging_to_others(
    checkout: Checkout, ours: list[Checkout], is_writable: Callable[[str], bool]
) -> list[str]:
    """What other worktrees keep in the shared folder. Git would prune those that it cannot see."""
    own_folders = {one.own for one in ours}
    worktrees = _subfolders(f"{checkout.common}/worktrees")
    siblings = [own for own in worktrees if not is_writable(_pointer(f"{own}/gitdir") or "/")]
    main = [] if checkout.common in own_folders else [f"{checkout.common}/HEAD", f"{checkout.common}/index"]
    return siblings + [path for path in main if os.path.exists(path)]


def _subfolders(folder: str) -> list[str]:
    return [path.rstrip("/") for path in glob.glob(f"{glob.escape(folder)}/*/", include_hidden=True)]


def _modules(folder: str) -> list[str]:
    """A submodule's name may have slashes, and it may have submodules."""
    found = []
    for child in () if os.path.islink(folder) else _subfolders(folder):
        if os.path.islink(child):
            continue
        is_module = os.path.exists(f"{child}/HEAD") or os.path.exists(f"{child}/config")
        found += [child, *_modules(f"{child}/modules")] if is_module else _modules(child)
    return found


def _pointer(file: str, prefix: str = "") -> str | None:
    text = os.fsdecode(read_plain(file, 8192) or b"").strip()
    if not text or not text.startswith(prefix) or "\0" in text:
        return None
    return os.path.realpath(os.path.join(os.path.dirname(file), text.removeprefix(prefix)))
