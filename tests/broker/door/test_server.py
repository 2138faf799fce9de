import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.door import wire
from broker.door.wire import build, is_newer
from broker.home import socket_address
from tests.support.servers import read_all


def knock(fb, data):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(socket_address(str(fb.home / "run/agent.sock")))
        connection.sendall(data)
        return wire.unpack(read_all(connection))


@given(st.lists(st.sampled_from([b"0", b"1", b"2", b"-1", b"T", b"true", b"A=b", b"\xff", b""]), max_size=8))
def test_any_fields_get_an_answer_that_fb_worded(fb, fields):
    reply = knock(fb, wire.pack([build().encode(), b"run", *fields]))
    assert reply[0] == wire.FAIL
    assert b"broker.log" not in reply[2]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\xff\xff\xff\xff", b"limited to"),
        (wire.pack([b"x", b"run"]), b"malformed"),
        (wire.pack([b"0", b"get"]), b"no such"),
    ],
)
def test_a_bad_call_is_refused_at_once(fb, data, cause):
    assert cause in knock(fb, data)[2]


def test_builds_are_ordered_by_number():
    assert is_newer("0.10.0.1", "0.9.0.5")
    assert not is_newer("0.9.0.5", "0.9.0.5")
