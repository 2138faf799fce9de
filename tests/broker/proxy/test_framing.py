import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.proxy.framing import MAX_HEAD_BYTES, HeadTooLarge, RequestReader, ResponseReader

PIPELINE = (
    b"POST /a?b HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n3;x=y\r\nabc\r\n0\r\nSum: 1\r\n\r\n"
    b"PUT /b HTTP/1.1\r\nHost: h\r\nX: 1\r\nx: 2\r\nContent-Length: 2\r\n\r\nhi"
    b"POST /c HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 18\r\n\r\n"
    b"GET / HTTP/1.1\r\n\r\n"
    b"GET /d HTTP/1.0\r\n\r\n"
)
START = b"POST / HTTP/1.1\r\nHost: h\r\n"


def read(*pieces):
    reader = RequestReader()
    for piece in pieces:
        if not reader.error:
            reader.feed(piece)
    return reader


def summary(reader):
    return [(one.head(), one.take(), one.trailers, one.complete) for one in reader.messages], reader.error


def test_requests_are_read_the_same_wherever_they_are_split():
    whole = summary(read(PIPELINE))
    assert [body for _, body, _, _ in whole[0]] == [b"abc", b"hi", b"GET / HTTP/1.1\r\n\r\n", b""]
    assert whole[0][0][2] == [(b"Sum", b"1")]
    for cut in range(1, len(PIPELINE)):
        assert summary(read(PIPELINE[:cut], PIPELINE[cut:])) == whole
    assert summary(read(*(bytes([byte]) for byte in PIPELINE))) == whole


@pytest.mark.parametrize(
    "text",
    [
        START + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        START + b"Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n",
        START + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
        START + b"Content-Length: 1, 1\r\n\r\n",
        START + b"Content-Length: +1\r\n\r\n",
        START + b"Content-Length: -1\r\n\r\n",
        START + b"Content-Length : 1\r\n\r\n",
        START + b"Transfer-Encoding: gzip, chunked\r\n\r\n",
        START + b"Transfer-Encoding: xchunked\r\n\r\n",
        START + b"Transfer-Encoding:\r\n\r\n",
        START + b"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n",
        START + b"X: a\r\n b\r\n\r\n",
        START + b"X: a\nY: b\r\n\r\n",
        START + b"X: a\rY: b\r\n\r\n",
        START + b"X: a\0b\r\n\r\n",
        START + b"Host: other\r\n\r\n",
        b"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
        b"GET / HTTP/2.0\r\n\r\n",
        b"GET /a b HTTP/1.1\r\n\r\n",
        b"GET /\r\n\r\n",
    ],
)
def test_ambiguous_framing_yields_no_request(text):
    reader = read(text)
    assert reader.error
    assert not reader.messages


@pytest.mark.parametrize("size", [1000, 1 << 20])
def test_an_endless_head_is_refused_at_the_limit(size):
    text = START + b"X: " + b"a" * 2 * MAX_HEAD_BYTES + b"\r\n\r\n"
    reader = read(*(text[start : start + size] for start in range(0, len(text), size)))
    assert isinstance(reader.error, HeadTooLarge)
    assert not reader.messages


def test_a_large_body_in_the_same_read_does_not_count_as_head():
    reader = read(START + b"Content-Length: 500000\r\n\r\n" + b"a" * 500_000)
    assert not reader.error
    assert reader.messages[0].complete


@given(st.lists(st.tuples(st.integers(0, len(PIPELINE) - 1), st.binary(max_size=3)), max_size=4))
def test_whatever_is_accepted_reads_back_as_itself(edits):
    text = bytearray(PIPELINE)
    for position, replacement in edits:
        text[position : position + 1] = replacement
    for request in read(bytes(text)).messages:
        [again] = read(request.head()).messages
        assert (again.head(), again.chunked) == (request.head(), request.chunked)


@pytest.mark.parametrize("status", [204, 304])
def test_a_response_that_cannot_have_a_body_does_not_wait_for_one(status):
    reader = ResponseReader()
    reader.feed(b"HTTP/1.1 %d X\r\nContent-Length: 5\r\n\r\n" % status)
    assert reader.messages[0].complete
    assert not reader.mid_message
