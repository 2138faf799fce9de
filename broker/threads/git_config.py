"""Git's settings in a thread.

A repository's config can name programs to run, so the real one stays out of reach. Yet `git push -u` must
write it. The thread gets a copy, and at exit the harmless part of what changed there is carried back.
"""

import os
import re
import subprocess
from functools import lru_cache
from typing import NamedTuple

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


def without_credentials(config: bytes) -> bytes:
    return _CREDENTIALS.sub(b"", config)


def carry_back(real: str, before: bytes, after: bytes) -> list[str]:
    """Apply the changes to branch tracking. Returns the other settings that changed, which are dropped."""
    old, new = _entries(before), _entries(after)
    remotes = {key[len("remote.") : -len(".url")] for key in old if re.fullmatch(r"remote\..+\.url", key)}
    dropped = []
    for key in sorted(key for key in {*old, *new} if old.get(key) != new.get(key)):
        value, tracking = new.get(key), _TRACKING.fullmatch(key)
        if tracking and value is None:
            _git("config", "--file", real, "--unset-all", key)
        elif (
            tracking
            and value
            and (value in {".", *remotes} if tracking[1] == "remote" else _BRANCH.fullmatch(value))
        ):
            _git("config", "--file", real, "--replace-all", key, value)
        else:
            dropped.append(key)
    return dropped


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
