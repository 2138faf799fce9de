"""The machines and OS users that a broker serves. Their credentials are stored only as hashes. No I/O."""

import hashlib
import re
import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import orjson

from broker.errors import BrokerError, Refusal

DOCUMENT = "devices"
CODE_SECONDS = 3600
MAX_DEVICES = 50_000
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")


@dataclass(frozen=True)
class Device:
    name: str
    user: str
    secrets: tuple[str, ...]  # names, or globs of them
    rules: str  # denies and asks, beside the team's
    expires: float
    uid: int | None = None  # an OS user of the broker's machine, who needs no credential
    code_hash: str = ""
    code_expires: float = 0
    credential_hash: str = ""

    @property
    def who(self) -> dict[str, str]:
        return {"user": self.user, "device": self.name}

    @property
    def scope_prefix(self) -> str:
        return scope_prefix(self.name)

    def may_use(self, secret: str) -> bool:
        return any(fnmatchcase(secret, pattern) for pattern in self.secrets)

    def describe(self, now: float) -> dict[str, Any]:
        enrolled = self.credential_hash or self.uid is not None
        lapsed = self.expires < now or (not enrolled and self.code_expires < now)
        public = {
            name: item for name, item in asdict(self).items() if not name.startswith(("code", "credential"))
        }
        return public | {"state": "expired" if lapsed else "enrolled" if enrolled else "invited"}


class Devices:
    def __init__(self, stored: bytes) -> None:
        entries = (
            Device(**entry | {"secrets": tuple(entry["secrets"])}) for entry in orjson.loads(stored or b"[]")
        )
        self.by_name = {device.name: device for device in entries}
        self._by_proof = {
            device.credential_hash if device.uid is None else device.uid: device
            for device in self.by_name.values()
        }

    def dump(self) -> bytes:
        return orjson.dumps(list(self.by_name.values()))

    def proven_by(self, proof: str | int, now: float) -> Device | None:
        """`proof` is a credential's hash, or a uid that the kernel vouches for."""
        device = self._by_proof.get(proof) if proof != "" else None
        return device if device and now < device.expires else None

    def add(self, device: Device) -> None:
        if not _NAME.fullmatch(device.name) or not _NAME.fullmatch(device.user):
            raise BrokerError("a device's or user's name is up to 64 letters, digits, '_', '.', '@' or '-'")
        if device.name in self.by_name:
            raise BrokerError(
                f"there is already a device {device.name}; `fb device rm` it first, or `fb device set` it"
            )
        if device.uid is not None and (other := self._by_proof.get(device.uid)):
            raise BrokerError(f"uid {device.uid} is already the device {other.name}")
        if len(self.by_name) >= MAX_DEVICES:
            raise BrokerError(f"a broker serves at most {MAX_DEVICES:,} devices")
        self.by_name[device.name] = device

    def change(self, name: str, **fields: Any) -> None:
        self.by_name[name] = replace(self.named(name), **fields)

    def remove(self, name: str) -> None:
        del self.by_name[self.named(name).name]

    def named(self, name: str) -> Device:
        if name not in self.by_name:
            raise BrokerError(f"there is no device {name}; `fb device list` shows them")
        return self.by_name[name]

    def invited_by(self, code: str, now: float) -> Device:
        wanted = digest(code)
        for device in self.by_name.values():
            if device.code_hash == wanted and now < min(device.code_expires, device.expires):
                return device
        raise Refusal("that code is wrong, used or expired; an admin can make another with `fb device add`")


def edited(edit: Callable[[Devices], None], stored: bytes) -> bytes:
    edit(known := Devices(stored))
    return known.dump()


def scope_prefix(device: str) -> str:
    return f"device {device}: "


def new_proof() -> str:
    """Too long to guess, so a plain hash is enough to store it."""
    return secrets.token_hex(20)


def digest(proof: str) -> str:
    return hashlib.sha256(proof.encode()).hexdigest()
