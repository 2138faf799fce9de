"""Copying a locked command's output to where it belongs, on a thread of its own."""

import _thread
import os
import select

_QUIET_SECONDS = 0.1


class Filter:
    """Passes everything. Injection puts a scrubber in its place."""

    def feed(self, data: bytes) -> bytes:
        return data

    def while_quiet(self) -> bytes:
        return b""

    def rest(self) -> bytes:
        return b""


class Relay:
    def __init__(self, source: int, sink: int, through: Filter) -> None:
        self._ending = False
        self._running = _thread.allocate_lock()
        self._running.acquire()
        _thread.start_new_thread(self._copy, (source, sink, through))

    def finish(self) -> None:
        """Wait for the last bytes, but not for a stray process that keeps the source open."""
        self._ending = True
        with self._running:
            pass

    def _copy(self, source: int, sink: int, through: Filter) -> None:
        try:
            while data := self._read(source, sink, through):
                write_all(sink, through.feed(data))
            write_all(sink, through.rest())
        except OSError:
            os.close(source)  # The reader has left, and the command must learn of it as in any pipe.
        finally:
            self._running.release()

    def _read(self, source: int, sink: int, through: Filter) -> bytes:
        while not select.select([source], [], [], _QUIET_SECONDS)[0]:
            if self._ending:
                return b""
            write_all(sink, through.while_quiet())
        try:
            return os.read(source, 1 << 18)
        except OSError:
            return b""  # So a terminal says that its last user has gone.


def feed_from(file: int, pipe: int) -> None:
    """The file's position stays where it is: a shell may be reading its script from it."""
    try:
        position = os.lseek(file, 0, os.SEEK_CUR)
        while data := os.pread(file, 1 << 18, position):
            write_all(pipe, data)
            position += len(data)
    except OSError:
        pass
    os.close(pipe)


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        select.select([], [descriptor], [])
        data = data[os.write(descriptor, data) :]
