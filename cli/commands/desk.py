"""fb note and fb board"""

import os
import sys
from itertools import zip_longest
from typing import Annotated, Any

import typer

from broker.errors import BrokerError
from broker.threads.desk import COLUMNS, MAX_NOTE_CHARACTERS, Column
from cli import output
from cli.admin import ask
from cli.output import AsJson

app = typer.Typer()
note = typer.Typer(name="note", help="Notes that last between a thread's runs.", no_args_is_help=True)
board = typer.Typer(name="board", help="A thread's cards, in todo, doing and done.", no_args_is_help=True)
app.add_typer(note)
app.add_typer(board)

Thread = Annotated[str, typer.Option(metavar="NAME", help="By default, the one that works in this folder.")]
Number = Annotated[int, typer.Argument(metavar="ID")]
Text = Annotated[list[str] | None, typer.Argument(metavar="TEXT", help="By default, read from stdin.")]
_PREVIEW = 100


@note.command("add")
def add_note(text: Text = None, thread: Thread = "") -> None:
    """Add a note."""
    output.say(f"Added note {_desk(thread, 'add-note', _text(text))['id']}.")


@note.command("list")
def list_notes(thread: Thread = "", as_json: AsJson = False) -> None:
    """List the notes, each by its first line."""
    notes = _desk(thread, "read")["notes"]
    if as_json:
        output.print_json(notes)
    elif notes:
        rows = ((one["id"], output.moment(one["changed"]), one["by"], _preview(one["text"])) for one in notes)
        output.table(("ID", "CHANGED", "BY", "NOTE"), rows)
    else:
        output.say("No notes yet. Add one with `fb note add TEXT`.")


@note.command()
def show(number: Number, thread: Thread = "", as_json: AsJson = False) -> None:
    """Show one note whole."""
    found = next((one for one in _desk(thread, "read")["notes"] if one["id"] == number), None)
    if found is None:
        raise BrokerError(f"there is no note {number}; `fb note list` shows them")
    if as_json:
        output.print_json(found)
    else:
        output.say(*found["text"].expandtabs(4).split("\n"))


@note.command()
def edit(number: Number, text: Text = None, thread: Thread = "") -> None:
    """Replace a note's text."""
    _desk(thread, "edit-note", str(number), _text(text))
    output.say(f"Changed note {number}.")


@note.command("rm")
def remove_note(number: Number, thread: Thread = "") -> None:
    """Remove a note."""
    output.say(f"Removed note {number}: {_preview(_desk(thread, 'remove-note', str(number))['text'])}")


@board.command("add")
def add_card(text: Text = None, column: Column = "todo", thread: Thread = "") -> None:
    """Add a card."""
    output.say(f"Added card {_desk(thread, 'add-card', _text(text), column)['id']} to {column}.")


@board.command("list")
def list_cards(thread: Thread = "", as_json: AsJson = False) -> None:
    """Show the board."""
    cards = _desk(thread, "read")["cards"]
    columns = {name: [one for one in cards if one["column"] == name] for name in COLUMNS}
    if as_json:
        output.print_json(cards)
    elif not cards:
        output.say("No cards yet. Add one with `fb board add TEXT`.")
    elif sys.stdout.isatty():
        cells = ([f"{one['id']}  {one['text']}" for one in column] for column in columns.values())
        output.table([name.upper() for name in COLUMNS], zip_longest(*cells, fillvalue=""))
    else:
        rows = ((one["id"], name, one["text"]) for name, column in columns.items() for one in column)
        output.table(("ID", "COLUMN", "CARD"), rows)


@board.command()
def move(number: Number, column: Column, thread: Thread = "") -> None:
    """Move a card to another column."""
    _desk(thread, "move-card", str(number), column)
    output.say(f"Moved card {number} to {column}.")


@board.command("rm")
def remove_card(number: Number, thread: Thread = "") -> None:
    """Remove a card."""
    output.say(f"Removed card {number}: {_desk(thread, 'remove-card', str(number))['text']}")


def _desk(thread: str, verb: str, *words: str) -> Any:
    return ask("desk", thread, os.getcwd(), verb, *words)


def _text(words: list[str] | None) -> str:
    if not words and sys.stdin.isatty():
        raise BrokerError("give the text as an argument, or pipe it in")
    text = " ".join(words) if words else sys.stdin.read(MAX_NOTE_CHARACTERS + 2).removesuffix("\n")
    if "\0" in text:
        raise BrokerError("this is binary data, not text")
    return text


def _preview(text: str) -> str:
    line = text.strip().partition("\n")[0][:_PREVIEW]
    return line if line == text.strip() else f"{line} ..."
