"""A slot key kept in the operating system's keyring."""

import secrets
from contextlib import suppress

import keyring
from keyring.backend import KeyringBackend
from keyring.core import load_keyring

from vault import sealing
from vault.errors import NotFound
from vault.slots import KEYRING, SlotKey

_SERVICE = "fb-vault"
# Named one by one, so that a null or plaintext back end never counts and a slot cannot name code to load.
_REAL_BACKENDS = (
    "keyring.backends.SecretService.Keyring",
    "keyring.backends.macOS.Keyring",
    "keyring.backends.kwallet.DBusKeyring",
    "keyring.backends.libsecret.Keyring",
)


def real_backend() -> str | None:
    """The user's keyring, if it is one that encrypts."""
    chosen = keyring.get_keyring()
    for backend in getattr(chosen, "backends", [chosen]):
        name = f"{type(backend).__module__}.{type(backend).__name__}"
        if name in _REAL_BACKENDS:
            return name
    return None


def create() -> SlotKey:
    location = {"backend": real_backend() or "", "entry": secrets.token_hex(8)}
    try:
        _load(location).set_password(_SERVICE, location["entry"], sealing.new_key().hex())
    except NotFound:
        raise
    except Exception as error:  # Each back end raises its own platform's errors.
        raise NotFound(f"the OS keyring would not store a key ({error})") from None
    return read(location)


def read(location: dict[str, str]) -> SlotKey:
    try:
        stored = _load(location).get_password(_SERVICE, location["entry"])
        material = bytes.fromhex(stored or "")
    except Exception as error:
        raise NotFound(f"the OS keyring did not answer ({error})") from None
    if not material:
        raise NotFound("the OS keyring no longer holds this vault's key")
    return SlotKey(KEYRING, material, location)


def forget(location: dict[str, str]) -> None:
    """Tidy up after a slot. Its key opens nothing any more, so a failure is harmless."""
    with suppress(Exception):
        _load(location).delete_password(_SERVICE, location["entry"])


def _load(location: dict[str, str]) -> KeyringBackend:
    if location.get("backend") not in _REAL_BACKENDS:
        raise NotFound("no OS keyring that encrypts is available")
    return load_keyring(location["backend"])
