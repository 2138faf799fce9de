import socket

from tests.support.console import stranger
from tests.support.fb import eventually
from tests.support.threads import inside


def browser_that_records(tmp_path):
    program, record = tmp_path / "browser", tmp_path / "opened"
    program.write_text(f'#!/bin/sh\necho "$@" > {record}\n')
    program.chmod(0o755)
    return {"BROWSER": str(program)}, record


def test_the_browsers_arguments_hold_no_code(fb, tmp_path):
    env, record = browser_that_records(tmp_path)
    address, code = fb.admin("console", env=env).stdout.strip().split("#code=")
    assert eventually(lambda: record.exists() and record.read_text()) == f"{address}\n"
    with stranger(address) as client:
        assert client.post("/api/login", headers={"Authorization": f"Bearer {code}"}).json()["token"]
    assert code.replace("-", "") not in str(fb.audit()).replace("-", "")


def test_it_needs_the_admin_outside_a_thread(fb):
    assert not fb.run("console", "--no-browser", status=None).stdout
    assert "inside a thread" in inside(fb, "fb console --no-browser", status=126).stderr


def test_a_taken_port_is_named_and_the_open_console_stays(fb):
    address = fb.admin("console", "--no-browser").stdout.partition("#")[0]
    with socket.create_server(("127.0.0.1", 0)) as taken, stranger(address) as client:
        port = taken.getsockname()[1]
        assert f"port {port}" in fb.admin("console", "--no-browser", "--port", port, status=125).stderr
        assert client.get("/").is_success
