"""A thread's notes and board. No I/O."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import orjson

from broker.errors import BrokerError

Column = Literal["todo", "doing", "done"]
Author = Literal["agent", "person"]
COLUMNS: tuple[Column, ...] = get_args(Column)

MAX_ITEMS = 1000  # notes, and as many cards
MAX_NOTE_CHARACTERS = 64_000
MAX_CARD_CHARACTERS = 500
MAX_BYTES = 2 << 20


@dataclass
class Note:
    id: int
    text: str
    by: Author
    changed: float


@dataclass
class Card(Note):
    column: Column


@dataclass
class Desk:
    notes: list[Note] = field(default_factory=list)
    cards: list[Card] = field(default_factory=list)
    last_id: int = 0  # An id is never used again, so a stale one cannot hit another item.

    @classmethod
    def load(cls, stored: bytes) -> "Desk":
        fields: dict[str, Any] = orjson.loads(stored)
        return cls(
            [Note(**note) for note in fields.get("notes", ())],
            [Card(**card) for card in fields.get("cards", ())],
            fields.get("last_id", 0),
        )

    def dump(self) -> bytes:
        stored = orjson.dumps(self)
        if len(stored) > MAX_BYTES or max(len(self.notes), len(self.cards)) > MAX_ITEMS:
            limits = f"{MAX_ITEMS} notes, {MAX_ITEMS} cards and {MAX_BYTES >> 20} MiB of them"
            raise BrokerError(f"a thread holds at most {limits}; remove some first")
        return stored

    def clear(self) -> None:
        self.notes, self.cards = [], []

    def add_note(self, text: str, by: Author, now: float) -> Note:
        self.last_id += 1
        self.notes.append(Note(self.last_id, _checked(text, "note", MAX_NOTE_CHARACTERS), by, now))
        return self.notes[-1]

    def edit_note(self, number: str, text: str, by: Author, now: float) -> Note:
        note = self.note(number)
        note.text, note.by, note.changed = _checked(text, "note", MAX_NOTE_CHARACTERS), by, now
        return note

    def remove_note(self, number: str) -> Note:
        self.notes.remove(note := self.note(number))
        return note

    def add_card(self, text: str, column: str, by: Author, now: float) -> Card:
        self.last_id += 1
        text = _checked(text, "card", MAX_CARD_CHARACTERS)
        self.cards.append(Card(self.last_id, text, by, now, _column(column)))
        return self.cards[-1]

    def move_card(self, number: str, column: str, now: float) -> Card:
        """It goes to the end of its new column."""
        card = self.remove_card(number)
        card.column, card.changed = _column(column), now
        self.cards.append(card)
        return card

    def remove_card(self, number: str) -> Card:
        for card in self.cards:
            if str(card.id) == number:
                self.cards.remove(card)
                return card
        raise BrokerError(f"there is no card {number[:20]}; `fb board list` shows them")

    def note(self, number: str) -> Note:
        for note in self.notes:
            if str(note.id) == number:
                return note
        raise BrokerError(f"there is no note {number[:20]}; `fb note list` shows them")


def _checked(text: str, noun: str, limit: int) -> str:
    if not text.strip():
        raise BrokerError(f"the {noun} is empty")
    if len(text) > limit:
        raise BrokerError(f"a {noun} is limited to {limit:,} characters")
    return text


def _column(name: str) -> Column:
    if name not in COLUMNS:
        raise BrokerError(f"the board's columns are {', '.join(COLUMNS)}")
    return name
