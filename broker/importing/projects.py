"""Which project a folder belongs to. All worktrees of a repository are one project."""

import os
from typing import NamedTuple

from broker.threads.repository import checkout_around


class Place(NamedTuple):
    project: str  # the main checkout's folder; outside a repository, the folder itself
    path: str  # relative to the top of the checkout, so the same in each worktree


def place_of_folder(folder: str, home: str) -> Place:
    folder = os.path.realpath(folder)
    checkout = checkout_around(folder, os.path.realpath(home))
    if checkout is None:
        return Place(folder, ".")
    return Place(checkout.common.removesuffix("/.git"), os.path.relpath(folder, checkout.top))


def place_of_file(path: str, home: str) -> Place:
    """A link belongs where it lies, not where it leads."""
    folder, name = os.path.split(os.path.abspath(path))
    project, within = place_of_folder(folder, home)
    return Place(project, os.path.normpath(f"{within}/{name}"))
