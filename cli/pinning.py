"""Turning --inject-into patterns into pins, at the admin's terminal."""

import os

from broker.injection import patterns
from cli import output
from cli.secret_run import find_program


def wanted_pins(given: list[str] | None, yes: bool) -> list[dict[str, str]] | None:
    """An empty pattern alone removes every pin."""
    if given is None:
        return None
    pins = []
    for pattern in filter(None, given):
        path = os.path.abspath(find_program(patterns.program_of(pattern)))
        if patterns.hands_over_value(pattern, os.path.realpath(path)):
            output.confirm(
                f"`{pattern}` hands over the value: an agent can choose arguments that make "
                f"{os.path.basename(path)} reveal it. Pin it anyway?",
                yes,
            )
        pins.append({"pattern": pattern, "path": path})
    return pins
