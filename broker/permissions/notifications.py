"""Telling the person at the desktop that a question waits."""

import asyncio
import html
import sys
import time
from contextlib import suppress
from subprocess import DEVNULL

_QUIET_SECONDS = 3  # A burst of asks raises one notification.
_TITLE = "fb: an agent is waiting"


def command_for(text: str, platform: str) -> list[str]:
    """The text is an argument, never part of a script, and never markup."""
    if platform == "darwin":
        script = ("on run argv", f'display notification (item 1 of argv) with title "{_TITLE}"', "end run")
        return ["osascript", *(word for line in script for word in ("-e", line)), "--", text]
    # notify-send reads backslash escapes, and the desktop then reads markup.
    return ["notify-send", "--app-name=fb", "--", _TITLE, html.escape(text).replace("\\", "\\\\")]


class Notifier:
    def __init__(self) -> None:
        self._last = float("-inf")
        self._sending: asyncio.Task[None] | None = None

    def notify(self, text: str) -> None:
        if time.monotonic() - self._last >= _QUIET_SECONDS and not (
            self._sending and not self._sending.done()
        ):
            self._last = time.monotonic()
            self._sending = asyncio.create_task(_send(text))


async def _send(text: str) -> None:
    with suppress(OSError):  # No desktop. The ask is in the queue all the same.
        command = command_for(text, sys.platform)
        process = await asyncio.create_subprocess_exec(
            *command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
        )
        await process.wait()
