"""What a reader could make of some bytes. It decodes, where fb encodes, so the two share no blind spot."""

import base64
import html
import re
from urllib.parse import unquote_to_bytes


def readings(data, depth=3):
    found = newest = {data}
    for _ in range(depth):
        newest = {decoded for text in newest for decoded in _decodings(text)} - found
        found = found | newest
    return found


def _decodings(data):
    yield unquote_to_bytes(data)
    yield html.unescape(data.decode("latin-1")).encode("latin-1", "replace")
    yield re.sub(rb"\\(?:u00([0-9a-fA-F]{2})|(.))", _unescape, data)
    joined = re.sub(rb"\r?\n *", b"", data)
    digits = re.findall(rb"[0-9a-fA-F]{12,}", joined)
    yield b"\0".join(bytes.fromhex(_whole(run[skip:], 2).decode()) for run in digits for skip in range(2))
    letters = re.findall(rb"[\w+/-]{12,}", joined)
    yield b"\0".join(
        base64.urlsafe_b64decode(run[skip:] + b"AAA"[: (skip - len(run)) % 4])
        for run in letters
        for skip in range(4)
    )


def _unescape(escape):
    return (
        bytes.fromhex(escape[1].decode())
        if escape[1]
        else {b"n": b"\n", b"r": b"\r"}.get(escape[2], escape[2])
    )


def _whole(text, unit):
    return text[: len(text) - len(text) % unit]
