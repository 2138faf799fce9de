"""Which build of fb this is, so that a newer CLI can replace an older daemon."""

import os

VERSION = "0.1.0"


def build() -> str:
    """The version, then the install time, which orders two installs of one version."""
    return f"{VERSION}.{os.stat(__file__).st_mtime_ns}"


def is_newer(candidate: str, running: str) -> bool:
    return [int(part) for part in candidate.split(".")] > [int(part) for part in running.split(".")]
