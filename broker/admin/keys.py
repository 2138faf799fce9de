"""Key slots, key rotation and backups."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson
from fastapi import APIRouter
from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel

from broker.admin.proof import OfferedKey, TheBroker, TheProver
from broker.core import Broker
from broker.errors import BrokerError
from broker.log import explain
from broker.provisioning import leftover_vaults
from broker.services import key_files_of
from vault import backup
from vault.errors import Damaged, Unreachable
from vault.slots import PASSPHRASE, Slot, SlotKey, require_admin_name

reading = APIRouter(prefix="/keys")
proven = APIRouter(prefix="/keys")

_PROGRESS_SECONDS = 0.1


class KmsKey(BaseModel):
    key: str
    region: str | None = None
    profile: str | None = None
    config_file: str | None = None
    credentials_file: str | None = None


def _describe(slot: Slot) -> dict[str, Any]:
    """Even a damaged slot is listed, so that it can be found and removed."""
    location: dict[str, str] = {}
    if slot.kind != PASSPHRASE:
        with suppress(Damaged):
            location = {name: str(item) for name, item in slot.unverified_parameters().items()}
    location.pop("ciphertext", None)  # With it, a lent key that may call kms:Decrypt would open the vault.
    location.pop("admin", None)
    created = slot.created if isinstance(slot.created, int) else 0
    return {
        "id": str(slot.id),
        "kind": str(slot.kind),
        "name": slot.admin,
        "created": created,
        "location": location,
    }


@reading.get("")
async def status(broker: TheBroker) -> dict[str, Any]:
    slots = [_describe(slot) for slot in await asyncio.to_thread(broker.vault.slots)]
    if broker.is_locked:
        return {"locked": True, "slots": slots}
    keys, count = broker.vault.keys, len(broker.services().catalog.names())
    return {
        "locked": False,
        "slots": slots,
        "key_number": keys.number,
        "rotated": keys.created,
        "secrets": count,
    }


@proven.post("/slots")
async def add_slot(
    broker: TheBroker, prover: TheProver, key: OfferedKey, name: str | None = None
) -> dict[str, Any]:
    """Without a name the slot is the prover's, and a passphrase replaces theirs."""
    return await _add(broker, key.as_slot_key(), prover.admin, name)


@proven.post("/slots/kms")
async def add_kms_slot(
    broker: TheBroker, prover: TheProver, wanted: KmsKey, name: str | None = None
) -> dict[str, Any]:
    """The broker itself calls KMS, which shows that it can without the admin's environment."""

    def create() -> SlotKey:
        from vault import kms  # Slow to import.

        return kms.create(wanted.key, wanted.model_dump(exclude={"key"}, exclude_none=True))

    return await _add(broker, await asyncio.to_thread(create), prover.admin, name)


async def _add(broker: Broker, key: SlotKey, prover: str, name: str | None) -> dict[str, Any]:
    key = replace(key, admin=prover if name is None else name)
    require_admin_name(key.admin)
    async with broker.changing, broker.services().audit.change("key slot add", slot=key.kind, name=key.admin):
        if key.kind == PASSPHRASE and name is not None:
            for slot in await asyncio.to_thread(broker.vault.slots):
                if (slot.kind, slot.admin) == (PASSPHRASE, name):
                    raise BrokerError(
                        f"{name} has a passphrase, which they change with `fb key passwd`; "
                        f"if it is lost, first run `fb key slots rm {slot.id}`"
                    )
        added = await asyncio.to_thread(broker.vault.add_slot, key)
        broker.services().key_files = await asyncio.to_thread(key_files_of, broker.vault)
    if added.kind == PASSPHRASE:
        broker.admin_sessions.clear()  # They may have been bought with the passphrase that this replaces.
    return _describe(added)


@proven.post("/slots/remove")
async def remove_slot(broker: TheBroker, slot_id: str) -> dict[str, Any]:
    async with broker.changing, broker.services().audit.change("key slot rm", slot=slot_id[:64]):
        removed = await asyncio.to_thread(broker.vault.remove_slot, slot_id)
    broker.admin_sessions.clear()
    return _describe(removed)


@proven.post("/rotate")
async def rotate(broker: TheBroker) -> StreamingResponse:
    """Streams JSON lines: progress, then the result or an error."""
    progress = {"done": 0, "total": 0}
    # Its own task, so that it is finished and recorded even if the caller leaves.
    rotation = asyncio.create_task(_rotate(broker, progress))

    async def lines() -> AsyncIterator[bytes]:
        while not (await asyncio.wait([rotation], timeout=_PROGRESS_SECONDS))[0]:
            yield orjson.dumps(progress) + b"\n"
        yield orjson.dumps(rotation.result()) + b"\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")


async def _rotate(broker: Broker, progress: dict[str, int]) -> dict[str, Any]:
    try:
        async with broker.changing, broker.services().audit.change("key rotate"):
            count = await asyncio.to_thread(
                broker.vault.rotate, lambda done, total: progress.update(done=done, total=total)
            )
            leftovers = list(map(str, leftover_vaults(broker.home)))
            return {
                "done": count,
                "total": count,
                "key_number": broker.vault.keys.number,
                "leftovers": leftovers,
            }
    except Unreachable as error:
        return {"error": str(error), "is_unsure": True}
    except Exception as error:
        return {"error": str(explain(error))}


@proven.post("/backup")
async def make_backup(broker: TheBroker) -> Response:
    async with broker.changing, broker.services().audit.change("backup"):
        return Response(
            await asyncio.to_thread(backup.export, broker.vault), media_type="application/octet-stream"
        )
