"""Storing an import: all of its secrets in one transaction, each under a name that no other has."""

import asyncio
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from broker.binding import Secret
from broker.core import Broker
from broker.errors import BrokerError
from broker.importing.classifying import Candidate
from broker.secret_changes import NAME, publish
from vault import bulk

_MAX_RECORDED_NAMES = 200

_Place = tuple[str | None, str | None, str]  # project, file and variable
_Key = tuple[_Place, str]  # with the value


class Outcome(NamedTuple):
    name: str
    change: str  # "new", "changed" or "unchanged"


async def store(broker: Broker, candidates: Sequence[Candidate]) -> list[Outcome]:
    """Each candidate's binding says where it is from. Returns once all are read back from storage."""
    async with broker.changing:
        services = broker.services()
        known, taken = services.catalog.readable(), set(services.catalog.names())
        outcomes, versions = await asyncio.to_thread(_plan, candidates, known, taken)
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
    # Worktrees share a place. Their files share a secret where they agree, and else each keeps its value.
    distinct = {(_place(one), one.value): one for one in candidates}
    earlier = _earlier(distinct, known)
    outcomes, versions = {}, {}
    for key, candidate in distinct.items():
        old = earlier.get(key)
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
        outcomes[key] = Outcome(name, "unchanged" if same else "changed" if old else "new")
    return [outcomes[_place(one), one.value] for one in candidates], versions


def _earlier(keys: Collection[_Key], known: Iterable[Secret]) -> dict[_Key, Secret]:
    """The secret that each is a version of: one from its place, with the same value if there is one."""
    unclaimed = defaultdict(list)
    for secret in known:
        unclaimed[_place(secret)].append(secret)
    found: dict[_Key, Secret] = {}
    for same_value in (True, False):
        for place, value in keys:
            fitting = (one for one in unclaimed[place] if not same_value or one.value == value.encode())
            if (place, value) not in found and (old := next(fitting, None)):
                unclaimed[place].remove(found.setdefault((place, value), old))
    return found


def _place(one: Candidate | Secret) -> _Place:
    return one.binding.project, one.binding.source, one.variable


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
