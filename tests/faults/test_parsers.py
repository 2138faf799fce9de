import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broker.proxy.framing import RequestReader, ResponseReader
from tests.faults.rig import DEEP
from tests.faults.targets import TARGETS, TRAILERS, read_http, sign_again, upload

FUZZ_SECONDS = 10
each_target = pytest.mark.parametrize("name", TARGETS)
insertions = st.one_of(
    st.binary(max_size=4),
    st.sampled_from(
        [b"\r\n", b"\0", b"\xff" * 4, b"-1", "²".encode(), b"0" * 5000, b"9" * 5000, b"(" * 2000]
    ),
)


@each_target
@settings(max_examples=2000 if DEEP else 30)
@given(
    st.integers(0, 11), st.lists(st.tuples(st.integers(0, 500), st.integers(0, 8), insertions), max_size=4)
)
def test_mutated_samples(name, which, edits):
    check, samples = TARGETS[name]
    data = bytearray(samples[which % len(samples)])
    for position, removed, inserted in edits:
        start = position % (len(data) + 1)
        data[start : start + removed] = inserted
    check(bytes(data))


@each_target
def test_every_truncation_flip_and_huge_number(name):
    check, samples = TARGETS[name]
    for sample in samples:
        for at, byte in enumerate(sample):
            check(sample[:at])
            check(sample[:at] + bytes([byte ^ 1 << at % 8]) + sample[at + 1 :])
            if chr(byte).isdigit():  # Python's int() refuses a text this long.
                check(sample[:at] + b"0" * 5000 + sample[at:])


@pytest.mark.parametrize("trailer", TRAILERS)
def test_an_upload_is_signed_the_same_wherever_it_is_split(trailer):
    sent, expected = upload(b"theirs", trailer), upload(b"ours", trailer)
    for cut in range(len(sent)):
        assert sign_again(sent[:cut], sent[cut:]) == expected


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (RequestReader, b"GET / HTTP/1.1\r\n\r\n"),
        (RequestReader, b"PUT / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: x\r\nContent-Length: 1\r\n\r\n."),
        (ResponseReader, b"HTTP/1.1 100 \r\n\r\n"),
    ],
)
def test_one_read_cannot_become_thousands_of_messages(kind, message):
    assert 100 < len(read_http(kind, message * 3000)) < 300


@pytest.mark.skipif(not DEEP, reason="set FB_DEEP_TESTS=1")
@each_target
def test_with_atheris(name, tmp_path, pytestconfig):
    options = [f"-max_total_time={FUZZ_SECONDS}", "-timeout=10", f"-artifact_prefix={tmp_path}/"]
    command = [sys.executable, "-m", "tests.faults.fuzz", name, tmp_path, *options]
    done = subprocess.run(
        command, cwd=pytestconfig.rootpath, capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-1500:]
    print(name, done.stderr.splitlines()[-1])
