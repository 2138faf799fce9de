"""The ways in which a program may spell a value when it repeats it."""

import base64
import html
import json
import re
from collections.abc import Iterator
from urllib.parse import quote_from_bytes, quote_plus

# Characters that Go, Gson and .NET write as \u00XX although JSON does not ask it.
_CAUTIOUS_JSON = (("<>&", "04x"), ("<>&='", "04x"), ("<>&+'`", "04X"))
_URL_SAFE = str.maketrans("+/", "-_")


def forms(value: bytes) -> list[bytes]:
    """Always as many forms in the same order, so that a value's and its placeholder's can be paired."""
    aligned = [_base64_core(value, offset) for offset in range(3)]
    return [
        value,
        value.replace(b"\n", b"\r\n"),  # as a terminal passes it on
        value.hex().encode(),
        value.hex().upper().encode(),
        *(form.encode() for form in _every_character_escaped(value)),
        *(core.encode() for core in aligned),
        *(core.translate(_URL_SAFE).encode() for core in aligned),
        *(_wrap(aligned[0], width, ending) for width in (64, 76) for ending in ("\n", "\r\n")),
        *(form for text in (value, *(core.encode() for core in aligned)) for form in _escaped(text)),
    ]


def _base64_core(value: bytes, offset: int) -> str:
    """The characters that depend on `value` alone, when `offset` other bytes come before it."""
    encoded = base64.b64encode(bytes(offset) + value).decode()
    return encoded[(offset * 8 + 5) // 6 : (offset + len(value)) * 8 // 6]


def _wrap(text: str, width: int, ending: str) -> bytes:
    return ending.join(text[start : start + width] for start in range(0, len(text), width)).encode()


def _every_character_escaped(value: bytes) -> Iterator[str]:
    for digits in (value.hex("%"), value.hex("%").upper()):
        yield "%" + digits
        yield "\\u00" + digits.replace("%", "\\u00")


def _escaped(raw: bytes) -> Iterator[bytes]:
    for url in (*(quote_from_bytes(raw, safe) for safe in ("", "/", "!*'()")), quote_plus(raw)):
        yield url.encode()
        yield re.sub(r"%[0-9A-F]{2}", lambda escape: escape[0].lower(), url).encode()

    text = raw.decode(errors="replace")
    yield html.escape(text).encode()
    for quoted in (json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]):
        yield quoted.encode()
        yield quoted.replace("/", "\\/").encode()
        for characters, style in _CAUTIOUS_JSON:
            yield quoted.translate({ord(c): f"\\u{ord(c):{style}}" for c in characters}).encode()
