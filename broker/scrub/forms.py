"""The ways in which a program may spell a value when it repeats it."""

import base64
import html
import json
import re
from collections.abc import Iterator
from functools import cache
from urllib.parse import quote_from_bytes

# The first forms are hex and base64, which encoders break into lines.
WRAPPABLE_FORMS = 14

# Characters that Go, Gson and .NET write as \u00XX although JSON does not ask it.
_CAUTIOUS_JSON = (("<>&", "04x"), ("<>&='", "04x"), ("<>&+'`", "04X"))
# What a URL encoder leaves alone besides letters, digits and `-._`, and how it writes a space.
_URL_STYLES = (
    ("~", "%20"),  # RFC 3986
    ("~/", "%20"),  # Python's quote
    ("~!*'()", "%20"),  # encodeURIComponent
    ("~!*'();,/?:@&=+$#", "%20"),  # encodeURI
    ("~", "+"),  # Python's quote_plus, Go
    ("*", "+"),  # Java, URLSearchParams
    ("", "+"),  # PHP
    ("!*()", "+"),  # .NET
)
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


def forms(value: bytes) -> list[bytes]:
    """Always as many forms in the same order, so that a value's and its placeholder's can be paired."""
    in_query = quote_from_bytes(value, safe="").encode()  # as the broker sends it there
    as_latin_1 = value.decode("latin-1").encode()  # as most servers read a header
    cores = [_base64_core(text, offset) for text in (value, in_query) for offset in range(3)]
    escaped = cache(lambda text: list(_escaped(text)))  # For most values, most of these texts are the same.
    return [
        value.hex().encode(),
        value.hex().upper().encode(),
        *cores,
        *(core.translate(_URL_SAFE) for core in cores),
        value,
        as_latin_1,
        value.hex(" ").encode(),  # as S3's errors quote a request
        value.hex(" ").upper().encode(),
        value.replace(b"\n", b"\r\n"),  # as a terminal passes it on
        *(form.encode() for form in _every_character_escaped(value)),
        *(_in_url(_in_url(value, *style), *style) for style in _URL_STYLES),
        *(form for text in (value, in_query, as_latin_1, *cores) for form in escaped(text)),
    ]


def _base64_core(value: bytes, offset: int) -> bytes:
    """The characters that depend on `value` alone, when `offset` other bytes come before it."""
    return base64.b64encode(bytes(offset) + value)[(offset * 8 + 5) // 6 : (offset + len(value)) * 8 // 6]


def _every_character_escaped(value: bytes) -> Iterator[str]:
    for digits in (value.hex("%"), value.hex("%").upper()):
        yield "%" + digits
        yield "\\u00" + digits.replace("%", "\\u00")


def _in_url(raw: bytes, kept: str, space: str) -> bytes:
    url = quote_from_bytes(raw, kept).replace("%20", space)
    return (url if "~" in kept else url.replace("~", "%7E")).encode()


def _escaped(raw: bytes) -> Iterator[bytes]:
    for style in _URL_STYLES:
        yield (url := _in_url(raw, *style))
        yield re.sub(rb"%[0-9A-F]{2}", lambda escape: escape[0].lower(), url)

    text = raw.decode(errors="replace")
    yield html.escape(text).encode()
    in_ascii = json.dumps(text)[1:-1]
    upper_case = re.sub(r"\\(?:u(....)|.)", lambda m: f"\\u{m[1].upper()}" if m[1] else m[0], in_ascii)
    for quoted in (in_ascii, upper_case, json.dumps(text, ensure_ascii=False)[1:-1]):
        yield quoted.encode()
        yield quoted.replace("/", "\\/").encode()
        for characters, digits in _CAUTIOUS_JSON:
            yield quoted.translate({ord(c): f"\\u{ord(c):{digits}}" for c in characters}).encode()
