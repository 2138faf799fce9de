"""Moving secrets in."""

import asyncio
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from broker.admin.proof import TheBroker
from broker.admin.secrets import BindingChanges
from broker.binding import Binding
from broker.importing import storing, undoing
from broker.importing.classifying import Candidate

reading = APIRouter(prefix="/importing")
proven = APIRouter(prefix="/importing")


class Item(BaseModel):
    model_config = ConfigDict(extra="forbid")

    variable: str
    value: str = Field(min_length=1, repr=False)
    kind: str
    binding: dict[str, Any]  # for a new secret, with where it is from
    changes: BindingChanges | None = None

    def as_candidate(self) -> Candidate:
        allowed = {"hosts", "header", "host_keys"}
        changes = self.changes.model_dump(include=allowed, exclude_none=True) if self.changes else {}
        return Candidate(self.variable, self.value, self.kind, Binding.from_fields(self.binding), changes)


class Import(BaseModel):
    items: list[Item]


class Undo(BaseModel):
    path: str


@proven.post("", response_model=None)
async def store(broker: TheBroker, wanted: Import) -> list[storing.Outcome]:
    candidates = await asyncio.to_thread(lambda: [item.as_candidate() for item in wanted.items])
    return await storing.store(broker, candidates)


@proven.post("/undo")
async def undo(broker: TheBroker, wanted: Undo) -> list[str]:
    return await undoing.undo(broker, wanted.path)
