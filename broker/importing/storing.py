"""Storing an import: all of its secrets in one transaction, each under a name that no other has."""

import asyncio
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from broker.binding import Secret
from broker.core import Broker
from broker.errors import BrokerError
from broker.importing.classifying import Candidate
from broker.secret_changes import NAME, publish
from vault import bulk

_MAX_RECORDED_NAMES = 200


class Outcome(NamedTuple):
    name: str
    change: str  # "new", "changed" or "unchanged"


async def store(broker: Broker, candidates: Sequence[Candidate]) -> list[Outcome]:
    """Each candidate's binding says where it is from. Returns once all are read back from storage."""
    async with broker.changing:
        services = broker.services()
        names = services.catalog.names()
        known = list(filter(None, map(services.catalog.find, names)))
        outcomes, versions = await asyncio.to_thread(_plan, candidates, known, set(names))
        changed = {name: versions[name] for name, change in outcomes if change != "unchanged"}
        if changed:
            recorded = list(changed)[:_MAX_RECORDED_NAMES]
            async with services.audit.change("secret import", secrets=recorded, count=len(changed)):
                for record in await asyncio.to_thread(bulk.put_many, broker.vault, changed):
                    publish(broker, record)
        values = {name: version.value for name, version in versions.items()}
        await asyncio.to_thread(bulk.read_back, broker.vault, values)
    return outcomes


def _plan(
    candidates: Sequence[Candidate], known: Iterable[Secret], taken: set[str]
) -> tuple[list[Outcome], dict[str, bulk.NewVersion]]:
    earlier = {(one.binding.project, one.binding.source, one.variable): one for one in known}
    outcomes, versions = [], {}
    for candidate in candidates:
        old = earlier.pop((candidate.binding.project, candidate.binding.source, candidate.variable), None)
        name = old.name if old else _free_name(candidate, taken)
        taken.add(name)
        # What the admin has bound since the first import stays.
        first = old.binding if old else candidate.binding
        if not old and name != candidate.variable:
            first = replace(first, variable=candidate.variable)
        kept = replace(candidate, kind=old.kind if old else candidate.kind, binding=first)
        try:
            value, binding = kept.as_stored()
            versions[name] = bulk.NewVersion(kept.kind, binding.to_json(), value)
        except BrokerError as error:
            raise BrokerError(f"{name}: {error}; nothing was imported") from None
        same = old and (old.value, old.binding) == (versions[name].value, binding)
        outcomes.append(Outcome(name, "unchanged" if same else "changed" if old else "new"))
    return outcomes, versions


def _free_name(candidate: Candidate, taken: set[str]) -> str:
    """DATABASE_URL, or else shop.DATABASE_URL, shop-2.DATABASE_URL and so on."""
    variable, binding = candidate.variable, candidate.binding
    if not NAME.fullmatch(variable):
        raise BrokerError("a secret's name is a letter, then up to 127 letters, digits, '_', '.' or '-'")
    if variable not in taken:
        return variable
    origin = os.path.basename(binding.project or binding.source or "")
    label = re.sub(r"^[^A-Za-z]+|[^\w-]", "", origin, flags=re.ASCII)[:24] or "user"
    labels = itertools.chain([label], (f"{label}-{number}" for number in itertools.count(2)))
    return next(name for one in labels if (name := f"{one}.{variable}") not in taken)
