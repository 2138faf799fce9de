"""Key slots: each one opens the root key with a different outside key."""

import os
import secrets
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from vault import sealing
from vault.errors import BadInput, Damaged, WrongKey
from vault.limits import MIN_PASSPHRASE
from vault.sealing import KEY_BYTES, Identity, Recipient, Unauthentic

PASSPHRASE = "passphrase"
KEY_FILE = "key-file"
KEYRING = "keyring"

# RFC 9106's second recommended setting.
_ARGON2 = {"memory_kib": 65_536, "passes": 3, "lanes": 4}
# Costs are read before anything can be authenticated, so a damaged slot must not hang the broker.
_ARGON2_LIMITS = {"memory_kib": 1_048_576, "passes": 16, "lanes": 16}


@dataclass(frozen=True)
class SlotKey:
    """A passphrase or key that is offered to a vault, or becomes a new slot in it."""

    kind: str
    material: bytes = field(repr=False)
    # Where the broker finds the key again by itself: a file's path, a keyring entry.
    location: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_passphrase(cls, passphrase: str) -> "SlotKey":
        # Keyboards differ in how they compose accents.
        return cls(PASSPHRASE, unicodedata.normalize("NFKC", passphrase).encode(errors="surrogateescape"))


@dataclass(frozen=True)
class Slot:
    id: str
    kind: str
    parameters: str
    created: int
    recipient: bytes = field(repr=False)
    wrapped_root: bytes = field(repr=False)

    @property
    def context(self) -> sealing.Context:
        return ("slot", self.id, self.kind, self.parameters, self.created)

    def unverified_parameters(self) -> dict[str, Any]:
        try:
            return dict(orjson.loads(self.parameters))
        except (ValueError, TypeError):
            raise self.damaged() from None

    def damaged(self) -> Damaged:
        return Damaged(f"key slot {self.id} is damaged; remove it with `fb key slots rm {self.id}`")


def new_slot(key: SlotKey, root: bytes, now: int) -> Slot:
    parameters: dict[str, Any] = dict(key.location)
    if key.kind == PASSPHRASE:
        if len(key.material) < MIN_PASSPHRASE:
            raise BadInput(f"a passphrase needs at least {MIN_PASSPHRASE} characters")
        parameters = {"salt": os.urandom(16).hex(), **_ARGON2}
    slot = Slot(secrets.token_hex(4), key.kind, orjson.dumps(parameters).decode(), now, b"", b"")
    return _wrap(slot, _identity(slot, key).recipient, root)


def open_root(slots: Iterable[Slot], key: SlotKey) -> bytes:
    candidates = [slot for slot in slots if slot.kind == key.kind]
    if not candidates:
        raise WrongKey(f"this vault has no {key.kind} slot")
    for slot in candidates:
        try:
            return _identity(slot, key).unwrap(slot.wrapped_root, slot.context)
        except Unauthentic:
            continue
    raise WrongKey(
        "wrong passphrase" if key.kind == PASSPHRASE else f"that {key.kind} does not open this vault"
    )


def rewrap(slot: Slot, old_root: bytes, new_root: bytes) -> Slot:
    """Give a slot the new root key. One that the old root key never vouched for gets nothing."""
    try:
        recipient = sealing.unseal(old_root, slot.recipient, slot.context)
    except Unauthentic:
        raise slot.damaged() from None
    return _wrap(slot, Recipient(recipient[:KEY_BYTES], recipient[KEY_BYTES:]), new_root)


def _wrap(slot: Slot, recipient: Recipient, root: bytes) -> Slot:
    return replace(
        slot,
        recipient=sealing.seal(root, recipient.public_key + recipient.sender_key, slot.context),
        wrapped_root=recipient.wrap(root, slot.context),
    )


def _identity(slot: Slot, key: SlotKey) -> Identity:
    if slot.kind != PASSPHRASE:
        return Identity(key.material)
    parameters = slot.unverified_parameters()
    try:
        costs = {name: parameters[name] for name in _ARGON2_LIMITS}
        if any(costs[name] > limit for name, limit in _ARGON2_LIMITS.items()):
            raise slot.damaged()
        return Identity(sealing.stretch(key.material, bytes.fromhex(parameters["salt"]), **costs))
    except (KeyError, ValueError, TypeError, OverflowError):
        raise slot.damaged() from None
