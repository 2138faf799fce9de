"""What the channels of one event loop share, so that many of them cost less time and memory each."""

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary

SMALLEST_READ = 64 * 1024
_LARGEST_READ = 512 * 1024
_ALL_READS = 32 * _LARGEST_READ
_FEW_CHANNELS = 16
_LARGEST_HELD_WRITE = 16 * 1024


class Crowd:
    def __init__(self) -> None:
        # One buffer serves all, since each read is copied out at once.
        self.buffer = self.offered = memoryview(bytearray(_LARGEST_READ))
        self.largest_held_write = 0
        self._channels = 0
        self._burst: list[Callable[[], None]] = []

    def count(self, change: int) -> None:
        self._channels += change
        # Large reads are faster, but a stalled channel holds several of them.
        self.offered = self.buffer[: max(_ALL_READS // max(self._channels, 1), SMALLEST_READ)]
        # Among a few, a write would mostly wait for a burst of one.
        self.largest_held_write = _LARGEST_HELD_WRITE if self._channels > _FEW_CHANNELS else 0

    def join_burst(self, write: Callable[[], None]) -> None:
        """Call it on the loop's next turn, with the others.

        A write may have to wake its reader, which costs more than the write. A burst does that once.
        """
        if not self._burst:
            asyncio.get_running_loop().call_soon(self._write_burst)
        self._burst.append(write)

    def _write_burst(self) -> None:
        burst, self._burst = self._burst, []
        for write in burst:
            write()


_crowds: WeakKeyDictionary[asyncio.AbstractEventLoop, Crowd] = WeakKeyDictionary()


def crowd_of(loop: asyncio.AbstractEventLoop) -> Crowd:
    if loop not in _crowds:
        _crowds[loop] = Crowd()
    return _crowds[loop]
