"""`fb login`: enrolling this machine or OS user with a team broker."""

import asyncio
from dataclasses import asdict, replace
from pathlib import Path

import orjson

from broker import launch, provisioning
from broker.errors import BrokerError
from broker.home import Home
from broker.services import MEMBERSHIP
from broker.team.connection import Membership
from broker.team.protocol import CODE, Login, Welcome, fingerprint
from vault import key_file
from vault.documents import Documents
from vault.store import Vault

_PATIENCE_SECONDS = 30


def join(home: Home, url: str, code: str) -> Welcome:
    """The home gets a vault that holds no secret: only the credential, and its threads' settings."""
    if home.has_vault and not home.is_device:
        raise BrokerError(
            f"{home.root} holds a vault of your own; set FB_HOME to another folder for this broker"
        )
    home.make_folders()
    try:
        membership, welcome = asyncio.run(asyncio.wait_for(enrol(Membership(url), code), _PATIENCE_SECONDS))
    except TimeoutError:
        raise BrokerError(f"{url} did not answer") from None
    if not home.has_vault:
        Path(home.device_key).unlink(missing_ok=True)
        provisioning.create_vault(home, [key_file.create(Path(home.device_key))])
    _store(home, orjson.dumps(asdict(membership)))
    return welcome


def leave(home: Home) -> None:
    if not home.is_device:
        raise BrokerError("this machine is not logged in to a broker")
    _store(home, b"")


async def enrol(membership: Membership, code: str) -> tuple[Membership, Welcome]:
    if membership.url.startswith("unix:"):
        welcome = Welcome.model_validate_json(await membership.call_once("identify"))
        return replace(membership, device=welcome.device), welcome
    parts = CODE.fullmatch(code.strip())
    if parts is None:
        raise BrokerError("that is not an enrolment code; an admin makes one with `fb device add`")
    authority = await membership.call_once("authority")
    if fingerprint(authority) != parts[1]:
        raise BrokerError(f"{membership.url} is not the broker that made this code, so the code was not sent")
    membership = replace(membership, authority=authority.decode())
    answer = await membership.call_once("enrol", Login(code=parts[2]).model_dump_json().encode())
    welcome = Welcome.model_validate_json(answer)
    return replace(membership, credential=welcome.credential, device=welcome.device), welcome


def _store(home: Home, membership: bytes) -> None:
    with launch.stopped(home):
        vault = Vault.open(Path(home.vault))
        vault.unlock(key_file.read(Path(home.device_key)))
        Documents(vault).put(MEMBERSHIP, membership)
        vault.database.close()
