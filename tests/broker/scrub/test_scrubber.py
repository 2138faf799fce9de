import base64
import binascii
import html
import json
import re
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.scrub.forms import forms
from broker.scrub.scrubber import Mask, Scrubber
from tests.support.fb import MARKER

VALUE = MARKER.encode()
PLACEHOLDER = b"P" * len(VALUE)
MASK = Mask({VALUE: PLACEHOLDER})


def scrub(*pieces, mask=MASK):
    scrubber = Scrubber(mask)
    return b"".join(scrubber.feed(piece) for piece in pieces) + scrubber.feed(b"", last=True), scrubber.count


SPELLINGS = {
    "raw": MARKER,
    "hex": VALUE.hex(),
    "upper hex": VALUE.hex().upper(),
    "spaced hex": VALUE.hex(" "),
    "url": quote(MARKER, safe=""),
    "url path": quote(MARKER),
    "form": quote_plus(MARKER),
    "lower-case url": "mk7Qz%2bMarker%2fValue%3d9f3A%26c1%3cZx~",
    "php json": json.dumps(MARKER).replace("/", "\\/"),
    "go json": "mk7Qz+Marker/Value=9f3A\\u0026c1\\u003cZx~",
    "gson": "mk7Qz+Marker/Value\\u003d9f3A\\u0026c1\\u003cZx~",
    ".net json": "mk7Qz\\u002BMarker/Value=9f3A\\u0026c1\\u003CZx~",
    "java url": quote_plus(MARKER).replace("~", "%7E"),
    "url in a url": quote(quote(MARKER, safe=""), safe=""),
    "url in a java url": quote(quote(MARKER, safe="")).replace("~", "%7E"),
    "html": html.escape(MARKER),
    "base64 in a url": quote(base64.b64encode(b"?" + VALUE), safe=""),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_is_found_wherever_it_is_split(spelling):
    text = f"before {SPELLINGS[spelling]} after".encode()
    whole, count = scrub(text)
    assert (count, len(whole)) == (1, len(text))
    assert whole.startswith(b"before ")
    assert whole.endswith(b" after")
    assert SPELLINGS[spelling].encode() not in whole
    for cut in range(len(text)):
        assert scrub(text[:cut], text[cut:]) == (whole, 1)


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("before", range(4))
@pytest.mark.parametrize("after", range(4))
def test_base64_at_any_alignment_decodes_to_the_placeholder(encode, before, after):
    scrubbed, count = scrub(encode(b"x" * before + VALUE + b"y" * after))
    assert count == 1
    assert PLACEHOLDER[1:-1] in base64.urlsafe_b64decode(scrubbed)


def test_a_long_value_is_found_as_the_base64_command_wraps_it():
    value = bytes(range(200))
    assert scrub(base64.encodebytes(value + b"\n"), mask=Mask({value: b"P" * 200}))[1] == 1


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, binascii.hexlify])
@pytest.mark.parametrize(("width", "ending"), [(76, b"\n"), (64, b"\r\n"), (60, b"\\n"), (70, b"\n    ")])
def test_wrapped_text_is_found_behind_any_prefix_and_wherever_it_is_split(encode, width, ending):
    for before in range(60):
        flat = encode(b"x" * before + VALUE + b"y" * 9)
        lines = re.compile(b".{1,%d}" % width)
        text, expected = (ending.join(lines.findall(one)) for one in (flat, scrub(flat)[0]))
        assert scrub(text) == (expected, 1)
        assert scrub(*(bytes([byte]) for byte in text)) == (expected, 1)
        for cut in range(before % 5, len(text), 5):
            assert scrub(text[:cut], text[cut:]) == (expected, 1)


def test_a_header_read_as_latin_1_is_found():
    value = "pässword-0123".encode()
    for ascii_only in (True, False):
        text = json.dumps(value.decode("latin-1"), ensure_ascii=ascii_only).encode()
        assert b"ssword" not in scrub(text, mask=Mask({value: b"P" * len(value)}))[0]


def test_an_ordinary_line_is_not_held_for_its_last_letters():
    line = b"it ends in " + base64.b64encode(VALUE)[:3] + b"\n"
    assert Scrubber(MASK).feed(line) == line


def test_only_a_possible_start_of_a_value_is_held_back():
    scrubber = Scrubber(MASK)
    assert scrubber.feed(b"data: 1\n\n") == b"data: 1\n\n"
    assert scrubber.feed(b"say " + VALUE[:9]) == b"say "
    assert scrubber.feed(b"!") == VALUE[:9] + b"!"


def test_a_value_that_starts_another_does_not_let_the_longer_one_through():
    mask = Mask({b"secret": b"AAAAAA", b"secret-and-more": b"B" * 15})
    assert scrub(b"secret", b"-and-more secret", mask=mask) == (b"B" * 15 + b" AAAAAA", 2)


@given(st.text("ab", min_size=6, max_size=9), st.lists(st.text("abc", max_size=12), max_size=12))
def test_pieces_give_the_same_result_as_replacing_in_the_whole(value, pieces):
    mask = Mask({value.encode(): b"#" * len(value)})
    expected = "".join(pieces).replace(value, "#" * len(value))
    assert scrub(*(piece.encode() for piece in pieces), mask=mask)[0] == expected.encode()


@given(st.binary(min_size=6, max_size=80))
def test_all_values_have_as_many_forms(value):
    assert len(forms(value)) == len(forms(VALUE))


def test_an_empty_mask_passes_everything():
    assert scrub(b"A" * 80 + b"\n", VALUE, mask=Mask({})) == (b"A" * 80 + b"\n" + VALUE, 0)
