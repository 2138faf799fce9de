import gzip
import http.client
import os
import threading
import time
import zlib

import brotli
import pytest

from broker.proxy.codings import Codec, without_false_labels, zstd
from broker.proxy.compressed import HOLD_BYTES
from tests.support.fb import MARKER, eventually
from tests.support.http import fetch, request
from tests.support.servers import chunk, response

VALUE = MARKER.encode()
CODINGS = {
    "gzip": ("gzip", gzip.compress, gzip.decompress),
    "two gzip members": (
        "GZIP",
        lambda data: gzip.compress(data[:-9]) + gzip.compress(data[-9:]),
        gzip.decompress,
    ),
    "zlib labelled gzip": ("gzip", zlib.compress, gzip.decompress),
    "gzip labelled deflate": ("deflate", gzip.compress, zlib.decompress),
    "zstd with a false gzip label": ("zstd, gzip", zstd.compress, zstd.decompress),
    "deflate": ("deflate", zlib.compress, zlib.decompress),
    "raw deflate": ("deflate", lambda data: zlib.compress(data, wbits=-15), zlib.decompress),
    "brotli": ("br", lambda data: brotli.compress(data, quality=4), brotli.decompress),
    "zstd": ("zstd", zstd.compress, zstd.decompress),
    "two zstd frames": (
        "zstd",
        lambda data: zstd.compress(data[:-9]) + zstd.compress(data[-9:]),
        zstd.decompress,
    ),
    "stacked": (
        "gzip, zstd",
        lambda data: zstd.compress(gzip.compress(data)),
        lambda data: gzip.decompress(zstd.decompress(data)),
    ),
}


def chunked(body, label, *headers):
    head = "\r\n".join(
        ["HTTP/1.1 200 OK", "Transfer-Encoding: chunked", f"Content-Encoding: {label}", *headers]
    )
    return head.encode() + b"\r\n\r\n" + body


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("size", [0, (1 << 20) + 1])
def test_a_value_inside_is_scrubbed(server, lease, coding, size):
    label, compress, decompress = CODINGS[coding]
    filler = os.urandom(size // 2).hex().encode()
    server.answer(response(compress(filler + VALUE), f"Content-Encoding: {label}", "Content-MD5: stale"))
    reply = fetch(server, lease)
    assert decompress(reply.body) == filler + lease["T"].encode()
    assert reply.headers["Content-MD5"] is None


@pytest.mark.parametrize("coding", CODINGS)
def test_a_clean_response_arrives_unchanged(server, lease, coding):
    label, compress, _ = CODINGS[coding]
    body = compress(os.urandom(600_000).hex().encode() + VALUE[:-1])
    server.answer(response(body, f"Content-Encoding: {label}"))
    reply = fetch(server, lease)
    assert (reply.body, reply.headers["Content-Length"]) == (body, str(len(body)))


def test_a_clean_chunked_response_arrives_unchanged(server, lease):
    body = gzip.compress(b"clean " * 1000)
    server.answer(chunked(chunk(body[:1]) + chunk(body[1:]) + chunk(b""), "gzip"))
    assert fetch(server, lease).body == body


@pytest.mark.parametrize("coding", CODINGS)
def test_decoding_byte_by_byte_loses_nothing(coding):
    label, compress, _ = CODINGS[coding]
    text = b"a" * 700_000 + VALUE
    layers = [name.strip() for name in label.lower().encode().split(b",")]
    codec = Codec(without_false_labels(layers, compress(text)))
    assert b"".join(piece for byte in compress(text) for piece in codec.decode(bytes([byte]))) == text


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/x-ndjson"])
@pytest.mark.usefixtures("crowd")
def test_a_compressed_stream_stays_live(server, lease, content_type):
    compressor, delivered = zlib.compressobj(wbits=31), threading.Event()

    def stream(seen):
        first = compressor.compress(b"one\n") + compressor.flush(zlib.Z_SYNC_FLUSH)
        seen.send(chunked(chunk(first), "gzip", f"Content-Type: {content_type}"))
        delivered.wait(30)
        return chunk(compressor.compress(VALUE + b"\n") + compressor.flush()) + chunk(b"")

    server.handler = stream
    with lease.http() as client, client.stream("GET", server.url, timeout=10) as reply:
        lines = reply.iter_lines()
        assert next(lines) == "one"
        delivered.set()
        assert list(lines) == [lease["T"]]


def test_past_the_hold_limit_a_clean_body_is_unchanged_and_a_value_cuts_it_off(fb, server, lease):
    filler = os.urandom(HOLD_BYTES + (2 << 20))
    clean = gzip.compress(filler, 0)
    server.answer(response(clean, "Content-Encoding: gzip"))
    assert fetch(server, lease).body == clean

    server.answer(response(clean + gzip.compress(VALUE * 9), "Content-Encoding: gzip"))
    with pytest.raises(http.client.IncompleteRead) as cut:
        fetch(server, lease)
    assert clean.startswith(cut.value.partial)
    assert eventually(lambda: fb.audit()[-1].get("scrubbed"))


def test_a_bomb_does_not_grow_the_broker(own_fb, server):
    """On a broker of its own, where no earlier peak can hide this one."""
    own_fb.set_secret("T", hosts=[server.host])
    own_fb.stop()
    lease = own_fb.lease("T")
    status = f"/proc/{own_fb.json('broker', 'status')['pid']}/status"

    def peak_kib():
        with open(status) as lines:
            return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))

    before = peak_kib()
    for coding in ("gzip", "brotli", "zstd"):
        label, compress, _ = CODINGS[coding]
        bomb = compress(bytes(300 << 20))
        server.answer(response(bomb, f"Content-Encoding: {label}"))
        assert fetch(server, lease).body == bomb
        assert peak_kib() - before < 50_000, coding


@pytest.mark.parametrize("label", ["gzip", "utf-8", "aws-chunked"])
def test_a_mislabelled_plain_body_is_scrubbed_as_plain(server, lease, label):
    server.answer(response(b"plain " + VALUE, f"Content-Encoding: {label}"))
    assert fetch(server, lease).body == b"plain " + lease["T"].encode()


def test_ranges_of_a_stored_gzip_file_pass(server, lease):
    stored = gzip.compress(os.urandom(5000).hex().encode())
    for start, end in ((0, 2000), (2000, len(stored))):
        where = f"Content-Range: bytes {start}-{end - 1}/{len(stored)}"
        server.answer(response(stored[start:end], "Content-Encoding: gzip", where, status="206 Partial"))
        assert fetch(server, lease).body == stored[start:end]


@pytest.mark.parametrize(
    ("label", "body"), [("lz4", b"????"), ("gzip", gzip.compress(VALUE * 9, mtime=0)[:-8] + bytes(8))]
)
def test_what_cannot_be_looked_into_is_not_passed_on(server, lease, label, body):
    server.answer(response(body, f"Content-Encoding: {label}"))
    reply = fetch(server, lease)
    assert reply.status == 502
    assert b"cannot be scrubbed" in reply.body


def test_an_http_1_0_client_gets_no_chunks(server, lease):
    server.answer(response(gzip.compress(VALUE), "Content-Encoding: gzip"))
    with lease.connect(server.host) as connection:
        connection.sendall(request(server, lease).replace(b"HTTP/1.1", b"HTTP/1.0"))
        body = connection.makefile("rb").read().partition(b"\r\n\r\n")[2]
    assert gzip.decompress(body) == lease["T"].encode()


def slowly(pieces, label="gzip", *headers, pause=0.35):
    def handler(seen):
        seen.send(chunked(b"", label, *headers))
        for piece in pieces:
            seen.send(chunk(piece))
            time.sleep(pause)
        return chunk(b"")

    return handler


def flushed(*texts):
    compressor = zlib.compressobj(wbits=31)
    pieces = [compressor.compress(text) + compressor.flush(zlib.Z_SYNC_FLUSH) for text in texts]
    return [*pieces, compressor.flush()]


def test_a_slow_clean_body_arrives_unchanged(server, lease):
    body = gzip.compress(b"".join(b"line %d\n" % number for number in range(50_000)))
    server.handler = slowly([body[:500], body[500:]], "gzip", "Digest: kept")
    reply = fetch(server, lease)
    assert (reply.body, reply.headers["Digest"]) == (body, "kept")


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/x-ndjson"])
def test_a_clean_live_stream_arrives_unchanged(server, lease, content_type):
    pieces = flushed(b"one\n\n", b"two\n\n")
    server.handler = slowly(pieces, "gzip", f"Content-Type: {content_type}")
    assert fetch(server, lease).body == b"".join(pieces)


@pytest.mark.parametrize("pause", [0.02, 0.35])
def test_a_stream_is_taken_over_at_the_last_flush_before_a_value(server, lease, pause):
    start = b"words that later ones refer back to\n"
    pieces = flushed(start, start + VALUE[:9], VALUE[9:] + start)
    server.handler = slowly(pieces, pause=pause)
    body = fetch(server, lease).body
    assert body.startswith(pieces[0])
    assert gzip.decompress(body) == start * 2 + lease["T"].encode() + start


def test_bytes_that_only_look_like_a_flush_are_not_taken_for_one(server, lease):
    text = b"stored \x00\x00\xff\xff"
    body = gzip.compress(text + VALUE, 0)
    server.handler = slowly([body[: body.index(VALUE)], body[body.index(VALUE) :]], pause=0.05)
    assert gzip.decompress(fetch(server, lease).body) == text + lease["T"].encode()


@pytest.mark.parametrize("coding", ["gzip", "deflate", "brotli", "zstd", "stacked"])
@pytest.mark.parametrize("start", [b"", VALUE])
@pytest.mark.usefixtures("crowd")
def test_a_body_that_was_cut_short_never_looks_whole(server, lease, coding, start):
    label, compress, decompress = CODINGS[coding]
    body = compress(start + os.urandom(400_000).hex().encode())
    server.handler = slowly([body[:-9000], body[-9000:-5000]], label, pause=0.3 if not start else 0)
    received = fetch(server, lease).body
    assert received
    with pytest.raises((EOFError, zlib.error, brotli.error, zstd.ZstdError)):
        decompress(received)
