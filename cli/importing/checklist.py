"""Choosing some of a few numbered lines. All start out chosen."""

import sys
from collections.abc import Sequence

import typer

from cli import output


def choose(rows: Sequence[Sequence[str]], yes: bool) -> list[bool]:
    chosen = [True] * len(rows)
    while True:
        marks = (f"[{'x' if on else ' '}] {number}" for number, on in enumerate(chosen, 1))
        output.table(
            ("", "FOUND IN", "SECRETS"), ((mark, *row) for mark, row in zip(marks, rows, strict=True))
        )
        if yes or not sys.stdin.isatty():
            output.confirm("Import these?", yes)
            return chosen
        prompt = "Numbers to switch on or off, or Enter to import what is checked"
        words = typer.prompt(prompt, default="", show_default=False, err=True).replace(",", " ").split()
        if not words:
            return chosen
        for word in words:
            if word in map(str, range(1, len(rows) + 1)):
                chosen[int(word) - 1] ^= True
            else:
                output.say(f"{word} is not a number from 1 to {len(rows)}. Ctrl-C imports nothing.")
