"""Putting values back in place of their references. The broker writes the file, so no door returns one."""

import asyncio
import os

from broker.binding import Secret
from broker.catalog import Catalog
from broker.core import Broker
from broker.errors import BrokerError
from broker.importing import aws_keys, documents
from broker.importing.entries import Document, Entry
from broker.importing.projects import Place, place_of_file
from broker.importing.references import was_imported
from broker.policy.context import is_within
from broker.services import Services


def undoable(document: Document, place: Place, catalog: Catalog) -> dict[Entry, Secret]:
    """Only what came from this very file. Any other reference may be an agent's, written to get a value."""
    referred = ((entry, catalog.find(entry.reference)) for entry in document.entries if entry.reference)
    return {
        entry: secret
        for entry, secret in referred
        if secret and was_imported(secret, entry.variable, place.project, place.path)
    }


async def undo(broker: Broker, path: str) -> list[str]:
    """Returns the variables that hold their values again."""
    async with broker.changing:
        services = broker.services()
        place, real_path = place_of_file(path, services.user_home), os.path.realpath(path)
        if os.path.islink(path):
            raise BrokerError(
                f"{path} is a link, which could lead anywhere; put a copy of its file there first"
            )
        if name := _thread_that_sees(services, real_path):
            raise BrokerError(
                f"the thread {name} could read the values on their way; `fb thread stop {name}` comes first"
            )
        before = await asyncio.to_thread(documents.content_of, real_path)
        document = await asyncio.to_thread(documents.parse, before, path)
        found = undoable(document, place, services.catalog)
        if not found:
            raise BrokerError(f"{path} refers to no secret that was imported from it")
        names = list(dict.fromkeys(secret.name for secret in found.values()))
        async with services.audit.change("secret import undo", secrets=names, into=real_path):
            await asyncio.to_thread(_restore, real_path, before, document, found)
    return [entry.variable for entry in found]


def _thread_that_sees(services: Services, path: str) -> str | None:
    """Its lock covers a new file only after a moment, and the draft beside it not at all."""
    for thread in filter(None, map(services.threads.find, list(services.threads.records))):
        options = thread.ticket.options
        if any(is_within(path, os.path.realpath(folder)) for folder in (*options.folders, *options.reads)):
            return thread.name
    return None


def _restore(path: str, before: bytes, document: Document, found: dict[Entry, Secret]) -> None:
    values = {}
    for entry, secret in found.items():
        try:
            values[entry] = aws_keys.text_of(secret, entry.variable)
        except ValueError:
            raise BrokerError(f"{secret.name} is no longer text, so nothing was put back") from None
    documents.swap(path, before, documents.with_values(document, values, path), private=True)
