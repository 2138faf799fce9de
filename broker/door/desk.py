"""The agent door's operation on a thread's notes and board."""

import time
from collections.abc import Callable

import orjson

from broker.door.calls import Call, malformed_if_failing, texts
from broker.errors import BrokerError
from broker.threads import records
from broker.threads.desk import Author, Desk


async def desk(call: Call) -> list[bytes]:
    threads = call.broker.services().threads
    with malformed_if_failing():
        named, cwd, verb, *words = texts(call.fields)
    names = call.within_reach([named] if named else [])
    name = threads.record(names[0]).name if names else records.at(cwd, threads.records).name
    if verb == "read":
        return [orjson.dumps(await threads.desks.read(name))]
    edit = _edit(verb, words, "agent" if call.thread else "person", time.time())
    return [orjson.dumps(await threads.desks.change(name, edit))]


def _edit(verb: str, words: list[str], by: Author, now: float) -> Callable[[Desk], object]:
    match verb, *words:
        case "add-note", text:
            return lambda desk: desk.add_note(text, by, now)
        case "edit-note", number, text:
            return lambda desk: desk.edit_note(number, text, by, now)
        case "remove-note", number:
            return lambda desk: desk.remove_note(number)
        case "add-card", text, column:
            return lambda desk: desk.add_card(text, column, by, now)
        case "move-card", number, column:
            return lambda desk: desk.move_card(number, column, now)
        case "remove-card", number:
            return lambda desk: desk.remove_card(number)
    raise BrokerError("the call to the broker is malformed")
