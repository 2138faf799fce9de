"""Git's settings in a thread.

A repository's config can name programs to run, so the real one stays out of reach. Yet `git push -u` must
write it. The thread gets a copy, and at exit the harmless part of what changed there is carried back.
"""

import os
import re
import subprocess
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from broker.threads.files import exact_folder, read_plain

MAX_CONFIG_BYTES = 1 << 20
_CARRIED_IN = re.compile(
    r"user\.(name|email)|init\.defaultbranch|pull\.(rebase|ff)|push\.(default|autosetupremote)"
)
_TRACKING = re.compile(r"branch\..+\.(remote|merge)")
_BRANCH = re.compile(r"refs/[\w./+@-]+")
_CREDENTIALS = re.compile(
    rb"(?<=://)[^/\s@]*:[^/\s@]*@|(?<=https://)[^/\s@]{20,}@|^[ \t]*extraheader\b.*$", re.I | re.M
)


class HostSettings(NamedTuple):
    text: str  # who the user is, as a config file
    controlling: list[str]  # the hooks folder and the included files that the settings name


def host_settings(folder: str, common: str, home: str) -> HostSettings:
    files = (f"{home}/.gitconfig", f"{home}/.config/git/config", f"{common}/config")
    return _host_settings(
        folder, home, tuple(os.stat(file).st_ctime_ns if os.path.exists(file) else 0 for file in files)
    )


@lru_cache(maxsize=64)
def _host_settings(folder: str, home: str, _stamps: tuple[int, ...]) -> HostSettings:
    fields = _git("-C", folder, "config", "--list", "--null", "--show-origin", home=home).split("\0")
    lines, controlling = ['[include]\n\tpath = "/etc/gitconfig"'], []
    for origin, entry in zip(fields[::2], fields[1::2], strict=False):
        key, _, value = entry.partition("\n")
        place = f"{home}/{value[2:]}" if value.startswith("~/") else value
        if _CARRIED_IN.fullmatch(key):
            section, name = key.split(".")
            quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
            lines.append(f'[{section}]\n\t{name} = "{quoted}"')
        elif key == "core.hookspath":
            # Husky points git at .husky/_, whose scripts run those one folder up.
            controlling.append(os.path.join(folder, place).removesuffix("/_"))
        elif re.fullmatch(r"include(if\..*)?\.path", key):
            controlling.append(os.path.join(folder, os.path.dirname(origin.removeprefix("file:")), place))
    return HostSettings("\n".join(lines) + "\n", [os.path.normpath(path) for path in controlling])


def for_thread(real: str) -> bytes | None:
    """A repository's config without its credentials."""
    with suppress(OSError), exact_folder(os.path.dirname(real)) as folder:
        content = read_plain("config", MAX_CONFIG_BYTES, folder)
        return content and _CREDENTIALS.sub(b"", content)
    return None


def changed_beyond_tracking(before: bytes, after: bytes) -> list[str]:
    changed = _changes(_entries(before), _entries(after)) if before != after else {}
    return [key for key in changed if not key.startswith("branch.")]


def carry_back(real: str, before: bytes, after: bytes, scratch: str) -> list[str]:
    """Apply the changes to branch tracking. Returns the other settings that changed, which are dropped."""
    old = _entries(before)
    remotes = {key[len("remote.") : -len(".url")] for key in old if re.fullmatch(r"remote\..+\.url", key)}
    changed = _changes(old, _entries(after))
    kept = {key: value for key, value in changed.items() if _is_tracking(key, value, remotes)}
    try:
        if kept:
            _edit_in_place(real, kept, scratch)
    except OSError:
        return list(changed)
    return [key for key in changed if key not in kept]


def _changes(old: dict[str, str], new: dict[str, str]) -> dict[str, str | None]:
    return {key: new.get(key) for key in sorted({*old, *new}) if old.get(key) != new.get(key)}


def _is_tracking(key: str, value: str | None, remotes: set[str]) -> bool:
    tracking = _TRACKING.fullmatch(key)
    if not tracking or value is None:
        return bool(tracking)
    return value in {".", *remotes} if tracking[1] == "remote" else bool(_BRANCH.fullmatch(value))


def _edit_in_place(real: str, changes: dict[str, str | None], scratch: str) -> None:
    """Git would follow a link, and would replace the file, which uncovers it in threads that still run."""
    with exact_folder(os.path.dirname(real)) as folder:
        os.close(os.open("config.lock", os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder))  # as git takes it
        try:
            with open(os.open("config", os.O_RDWR | os.O_NOFOLLOW, dir_fd=folder), "r+b") as config:
                Path(scratch).write_bytes(config.read())
                for key, value in changes.items():
                    how = ("--unset-all", key) if value is None else ("--replace-all", key, value)
                    _git("config", "--file", scratch, *how)
                config.seek(0)
                config.write(Path(scratch).read_bytes())
                config.truncate()
        finally:
            os.unlink("config.lock", dir_fd=folder)
            Path(scratch).unlink(missing_ok=True)


def _entries(config: bytes) -> dict[str, str]:
    listed = _git("config", "--file", "-", "--no-includes", "--list", "--null", stdin=config)
    return dict(entry.partition("\n")[::2] for entry in listed.split("\0") if entry)


def _git(*arguments: str, home: str = "/", stdin: bytes = b"") -> str:
    environment = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home}
    try:
        done = subprocess.run(
            ["git", *arguments], input=stdin, env=environment, cwd="/", capture_output=True, timeout=5
        )
    except (FileNotFoundError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout)
