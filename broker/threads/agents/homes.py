"""The two homes that settings travel between. Agents have written in one, and may have left traps."""

import os
import tomllib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson
import tomli_w

from broker.agents.adapter import Json
from broker.threads import files
from broker.threads.agents.cleaning import without_secrets

_MAX_BYTES = 64 << 20


@dataclass
class Homes:
    host: str
    private: str  # the thread's, as the broker sees it
    seen_as: str  # the same, as the thread sees it
    variables: Mapping[str, str]
    untrusted: tuple[str, ...]  # folders that agents write, and those that hold credentials
    left_out: list[str] = field(default_factory=list)

    def trusted(self, path: str) -> str | None:
        real = files.resolve_avoiding(path, self.untrusted)
        if real is None and os.path.lexists(path):
            self.left_out.append(path)
        return real if real and os.path.exists(real) else None

    def host_bytes(self, path: str) -> bytes:
        real = self.trusted(path)
        return (real and files.read_plain(real, _MAX_BYTES)) or b""

    def host_settings(self, path: str, only: tuple[str, ...] = ()) -> Json:
        try:
            settings, left_out = _cleaned(self.host_bytes(path), path.endswith(".toml"), only)
        except (ValueError, RecursionError):
            settings, left_out = {}, [f"{path} (it cannot be parsed)"]
        self.left_out += left_out
        return deepcopy(settings)

    def private_bytes(self, name: str) -> bytes:
        folder = files.clear_path(self.private, os.path.dirname(name) or ".", folder=True)
        return files.read_plain(f"{folder}/{os.path.basename(name)}", _MAX_BYTES) or b""

    def private_settings(self, name: str) -> Json:
        try:
            return _parse(self.private_bytes(name), name.endswith(".toml"))
        except (ValueError, RecursionError):
            return {}

    def write(self, name: str, content: bytes) -> None:
        if self.private_bytes(name) != content:
            Path(files.clear_path(self.private, name, folder=False)).write_bytes(content)

    def remove(self, name: str) -> None:
        os.unlink(files.clear_path(self.private, name, folder=False))

    def write_settings(self, name: str, settings: Json) -> None:
        is_toml = name.endswith(".toml")
        self.write(
            name,
            tomli_w.dumps(settings).encode()
            if is_toml
            else orjson.dumps(settings, option=orjson.OPT_INDENT_2),
        )


@lru_cache(maxsize=32)
def _cleaned(content: bytes, is_toml: bool, only: tuple[str, ...]) -> tuple[Json, list[str]]:
    left_out: list[str] = []
    wanted = {key: item for key, item in _parse(content, is_toml).items() if key in only or not only}
    return without_secrets(wanted, left_out), left_out


def _parse(content: bytes, is_toml: bool) -> Json:
    text = content.decode("utf-8-sig")
    settings: Any = tomllib.loads(text) if is_toml else orjson.loads(text.strip() or "{}")
    if not isinstance(settings, dict):
        raise ValueError
    return settings
