"""What policy is told about the real file system."""

import os
import stat
from contextlib import ExitStack
from functools import lru_cache
from itertools import islice

from broker.errors import Refusal
from broker.policy.project import PROJECT_FILE, narrowing
from broker.policy.rules import RuleSet
from broker.policy.urls import normal_file_path
from broker.policy.yaml_tree import SettingsError

_MAX_PROJECT_BYTES = 256 * 1024
_MAX_ENTRIES = 200_000  # Past any budget of the analysis, which then asks.


class Disk:
    def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    def entries(self, directory: str) -> list[str] | None:
        try:
            with os.scandir(directory) as listing:
                return [entry.name for entry in islice(listing, _MAX_ENTRIES)]
        except OSError:
            return None

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)


def workspace_around(folder: str, home: str) -> tuple[str, ...]:
    """The repository that holds `folder`, else the folder. The home and what is above it are never one."""
    candidate = folder = normal_file_path(folder)
    while not _holds(candidate, home):
        if os.path.lexists(f"{candidate}/.git"):
            return (candidate,)
        candidate = os.path.dirname(candidate)
    return () if candidate == folder else (folder,)


def _holds(folder: str, home: str) -> bool:
    return f"{home}/".startswith(f"{folder.rstrip('/')}/")


def project_rules(workspace: tuple[str, ...]) -> tuple[RuleSet, ...]:
    layers = []
    for folder in workspace:
        try:
            layers.append(_parse(_read_without_links(folder)))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, SettingsError) as error:
            problem = error.strerror if isinstance(error, OSError) else str(error).partition("\n")[0]
            raise Refusal(
                f"{folder}/{PROJECT_FILE} cannot be read, so nothing is allowed: {problem}"
            ) from None
    return tuple(layers)


@lru_cache(maxsize=64)
def _parse(content: bytes) -> RuleSet:
    return narrowing(content.decode(errors="replace"))


def _read_without_links(folder: str) -> bytes:
    """An agent writes here, and errors quote the file: a link must not lead the broker to another one."""
    subfolder, name = os.path.split(PROJECT_FILE)
    with ExitStack() as closing:
        parent = os.open(f"{folder}/{subfolder}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        closing.callback(os.close, parent)
        file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        closing.callback(os.close, file)
        found = os.fstat(file)
        if not stat.S_ISREG(found.st_mode) or found.st_size > _MAX_PROJECT_BYTES:
            raise OSError(0, f"it is not a plain file of at most {_MAX_PROJECT_BYTES // 1024} KiB")
        return os.read(file, _MAX_PROJECT_BYTES)
