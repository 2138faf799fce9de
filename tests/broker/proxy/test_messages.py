import pytest

from broker.proxy.framing import RequestReader


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a: 1", b"a: 1|Key: new"),
        (b"KEY: 1|a: 2", b"KEY: new|a: 2"),
        (b"a: 1|a: 2|KEY: 3|b: 4", b"a: 1|a: 2|KEY: new|b: 4"),
        (b"KEY: 1|a: 2|key: 3", b"KEY: new|a: 2"),
    ],
)
def test_a_header_that_is_set_is_sent_once_and_as_it_is_signed(before, after):
    def head(headers):
        return b"GET / HTTP/1.1\r\n%b\r\n\r\n" % headers.replace(b"|", b"\r\n")

    reader = RequestReader()
    reader.feed(head(before))
    [request] = reader.messages
    request.set_header(b"Key", b"new")
    assert (request.head(), request.fields[b"key"]) == (head(after), b"new")
