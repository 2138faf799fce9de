"""Listeners, and carrying a published port's connections into the thread."""

import _socket
import _thread


def listen(address: str, port: int, udp: bool = False) -> _socket.socket:
    family = _socket.AF_INET6 if ":" in address else _socket.AF_INET
    listener = _socket.socket(family, _socket.SOCK_DGRAM if udp else _socket.SOCK_STREAM)
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    listener.bind((address, port))
    if not udp:
        listener.listen(4096)
    return listener


def relay_inward(listener: _socket.socket) -> None:
    """The listener belongs to the host's network, and this process to the thread's."""
    port = listener.getsockname()[1]
    while True:
        descriptor, _ = listener._accept()  # type: ignore[attr-defined]
        _thread.start_new_thread(_connect, (_socket.socket(fileno=descriptor), port))


def _connect(outer: _socket.socket, port: int) -> None:
    for family, address in ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1")):
        try:
            inner = _socket.socket(family)
            inner.connect((address, port))
        except OSError:
            continue
        _thread.start_new_thread(_copy, (outer, inner))
        _copy(inner, outer)
        return


def _copy(source: _socket.socket, sink: _socket.socket) -> None:
    try:
        sink.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 18):
            sink.sendall(data)
    except OSError:
        pass
    try:  # noqa: SIM105 - contextlib costs more than this whole module
        sink.shutdown(_socket.SHUT_WR)
    except OSError:
        pass
