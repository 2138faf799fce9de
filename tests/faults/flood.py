"""Runs inside a thread. Floods its broker, prints one line, and holds on until the file `done` appears."""

import json
import os
import resource
import socket
import sys
import time
from contextlib import suppress
from urllib.parse import urlsplit

from broker.door import wire
from broker.door.client import read_answer
from broker.errors import BrokerError
from broker.home import Home

HERE = os.getcwdb()
held = []


def knock(data, descriptors=()):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(Home.from_environment().agent_door)
    with suppress(ConnectionError):
        wire.send_with_descriptors(connection, data, descriptors)
    return connection


def message(*fields):
    return wire.pack([sys.argv[2].encode(), *fields])


def ask(*fields):
    with knock(message(*fields)) as connection:
        try:
            return read_answer(connection)
        except BrokerError as error:
            return str(error)


def calls():
    held.extend(knock(message(b"ping", b"." * (16 << 20))[:-1]) for _ in range(20))


def fields():
    return ask(b"ping", bytes(8 << 20))


def notes():
    add = (b"desk", b"", HERE, b"add-note", b"." * 60_000)
    for _ in range(36):
        refusal = ask(*add)
    for _ in range(5):
        callers = [knock(message(*add[:-1], b"." * 500_000)) for _ in range(60)]
        time.sleep(0.02)
        for caller in callers:
            caller.close()
    held.extend(knock(message(b"desk", b"", HERE, b"read")) for _ in range(60))
    ask(b"desk", b"", HERE, b"read")
    return refusal


def descriptors():
    held.extend(knock(b"\0", [0] * wire.MAX_DESCRIPTORS) for _ in range(150))
    ask(b"ping")


def connections():
    proxy = urlsplit(os.environ["HTTPS_PROXY"])
    for _ in range(4500):
        held.append(socket.create_connection((proxy.hostname, proxy.port), timeout=5))
    with suppress(TimeoutError):
        return held[-1].recv(12)


def approvals():
    for number in range(120):
        call = {"hook_event_name": "PreToolUse", "cwd": HERE.decode(), "tool_name": "Bash"}
        call |= {"tool_input": {"command": f"program-{number}"}, "permission_mode": "bypassPermissions"}
        answer = ask(b"hook", b"0", b"claude", b"", json.dumps(call).encode())
    return answer


def leases():
    for _ in range(1100):
        answer = ask(b"run", *wire.join_lists([wire.NEVER_ASK, HERE, b""], [b"T"], [b"true"], []))
    return answer if isinstance(answer, str) else "all were given"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(repr(globals()[sys.argv[1]]()), flush=True)
    while not os.path.exists("done"):
        time.sleep(0.02)
