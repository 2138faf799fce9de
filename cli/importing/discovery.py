"""Looking for credentials in the usual places: the home folder's settings, and below the current folder."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from broker.errors import BrokerError
from broker.providers import Providers
from cli.importing import logins, mcp_configs
from cli.importing.batches import Batch
from cli.importing.files import VariableFile

MAX_DEPTH = 4
MAX_FOLDERS = 20_000
_ENV_FILE = re.compile(r"\.env(\..+)?|.+\.env")
_SAMPLE = re.compile(r"(^|\.)(example|sample|template|dist|defaults|schema)(\.|$)")
_NOT_THE_USERS = {"node_modules", "vendor", "venv", "site-packages", "target", "build", "dist", "Library"}


@dataclass
class Findings:
    files: list[VariableFile] = field(default_factory=list)
    others: list[Batch] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # plaintext that fb cannot import
    unsearched: list[str] = field(default_factory=list)

    @contextmanager
    def going_on(self) -> Iterator[None]:
        """One unreadable place does not end the search."""
        try:
            yield
        except BrokerError as error:
            self.unsearched.append(str(error))
        except OSError as error:
            self.unsearched.append(f"{error.filename}: {error.strerror}")


def search(home: str, providers: Providers) -> Findings:
    found = Findings()
    with found.going_on():
        found.others += logins.gh_logins(home, providers)
    with found.going_on():
        keys, found.left = logins.ssh_keys(home, providers)
        found.others += keys
    configs = {os.path.realpath(f"{home}/{name}"): f"~/{name}" for name in mcp_configs.IN_HOME}
    links = []
    for folder, names in _folders(found):
        for path in (os.path.normpath(f"{folder}/{name}") for name in names if _is_env_file(name)):
            if os.path.islink(path):  # An agent's link would make another project's secrets this one's.
                links.append(path)
            else:
                with found.going_on():
                    found.files.append(VariableFile(path, providers, {}, home))
        for path in (os.path.normpath(f"{folder}/{name}") for name in mcp_configs.IN_PROJECT):
            if os.path.isfile(path):
                configs.setdefault(os.path.realpath(path), path)
    read = {os.path.realpath(file.path) for file in found.files}
    for path in links:
        if (target := os.path.realpath(path)) not in read:
            found.left.append(f"{path}: a link to {target}, not followed; `fb secret import FILE` follows it")
    for path, label in configs.items():
        if os.path.isfile(path):
            with found.going_on():
                batches, left = mcp_configs.search(path, label, providers)
                found.others += batches
                found.left += left
    return found


def _is_env_file(name: str) -> bool:
    return bool(_ENV_FILE.fullmatch(name)) and not _SAMPLE.search(name)


def _folders(found: Findings) -> Iterator[tuple[str, list[str]]]:
    """Each with its files' names, the nearest first. No link to a folder is followed."""
    waiting = deque([(".", 0)])
    for _ in range(MAX_FOLDERS):
        if not waiting:
            return
        folder, depth = waiting.popleft()
        names = []
        with suppress(OSError), os.scandir(folder) as listing:
            for entry in sorted(listing, key=lambda one: one.name):
                if entry.is_file():
                    names.append(entry.name)
                elif depth < MAX_DEPTH and entry.is_dir(follow_symlinks=False) and _is_the_users(entry.name):
                    waiting.append((entry.path, depth + 1))
        yield folder, names
    if waiting:
        found.unsearched.append(f"all but the nearest {MAX_FOLDERS:,} folders; run this inside a project")


def _is_the_users(folder: str) -> bool:
    return not folder.startswith(".") and folder not in _NOT_THE_USERS
