"""Secrets. Values go in, and never come out."""

import asyncio
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter
from pydantic import Base64Bytes, BaseModel, ConfigDict

from broker import secret_changes
from broker.admin.proof import TheBroker
from broker.core import Broker
from broker.credentials import rotating
from broker.injection.pins import new_pin

reading = APIRouter(prefix="/secrets")
proven = APIRouter(prefix="/secrets")


class WantedPin(BaseModel):
    pattern: str
    path: str  # found on the admin's PATH, which the broker does not have


class BindingChanges(BaseModel):
    model_config = ConfigDict(extra="forbid")

    hosts: list[str] | None = None
    header: str | None = None
    query: str | None = None
    used_by: list[str] | None = None
    access: str | None = None
    pins: list[WantedPin] | None = None
    inject_as: str | None = None
    consents: tuple[()] | None = None  # They can be taken back here, and given only through an approval.
    expires: int | None = None  # 0 for never
    rate: str | None = None  # empty for none
    host_keys: list[str] | None = None
    signs_commits: bool | None = None
    token_url: str | None = None
    client_id: str | None = None
    client_auth: str | None = None
    scopes: list[str] | None = None
    token_params: list[str] | None = None
    app_id: str | None = None
    installation: int | None = None
    repositories: list[str] | None = None
    permissions: list[str] | None = None
    api_url: str | None = None

    async def given(self, broker: Broker) -> dict[str, Any]:
        changes = self.model_dump(exclude_none=True)
        if self.pins:
            folders = broker.services().threads.writable_folders()
            pins = [await asyncio.to_thread(new_pin, one.pattern, one.path, folders) for one in self.pins]
            changes["pins"] = list(map(asdict, pins))
        return changes


class Named(BaseModel):
    name: str


class NewValue(Named):
    kind: str | None = None
    binding: BindingChanges = BindingChanges()
    value: Base64Bytes


class NewBinding(Named):
    binding: BindingChanges
    reset: bool = False


class Rollback(Named):
    version: int | None = None


@reading.get("/history")
async def history(broker: TheBroker, name: str) -> list[dict[str, Any]]:
    versions = await asyncio.to_thread(broker.secrets.history, name)
    return [
        {"version": one.version, "created": one.created, "current": one is versions[-1]} for one in versions
    ]


@proven.post("/set")
async def set_secret(broker: TheBroker, new: NewValue) -> dict[str, Any]:
    changes = await new.binding.given(broker)
    return (await secret_changes.set_secret(broker, new.name, new.kind, changes, new.value)).describe()


@proven.post("/bind")
async def bind(broker: TheBroker, new: NewBinding) -> dict[str, Any]:
    changes = await new.binding.given(broker)
    return (await secret_changes.bind_secret(broker, new.name, changes, new.reset)).describe()


@proven.post("/rollback")
async def roll_back(broker: TheBroker, rollback: Rollback) -> dict[str, Any]:
    return (await secret_changes.roll_back(broker, rollback.name, rollback.version)).describe()


@proven.post("/remove")
async def remove(broker: TheBroker, secret: Named) -> None:
    await secret_changes.remove_secret(broker, secret.name)


@proven.get("/rotation")
async def plan_rotation(broker: TheBroker) -> list[dict[str, Any]]:
    catalog = broker.services().catalog
    return [
        {
            "name": secret.name,
            "kind": secret.kind,
            "jobs": [job._asdict() for job in rotating.jobs_for(secret)],
            "manual": rotating.manual_steps(secret),
        }
        for secret in catalog.readable()
    ]


@proven.post("/rotate")
async def rotate(broker: TheBroker, secret: Named) -> dict[str, str]:
    # It is finished even if the caller leaves.
    return {"step": await asyncio.shield(rotating.rotate(broker, secret.name))}
