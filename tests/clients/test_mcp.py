import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.fb import FB, eventually
from tests.support.permissions import answer, next_question
from tests.support.servers import free_port

PEER = (sys.executable, str(Path(__file__).with_name("mcp_peer.py")))
TOKEN = "a1B2c3D4" * 4
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


@pytest.mark.parametrize("brokered", [True, False], ids=["brokered", "injected"])
def test_a_stdio_server_keeps_a_clean_stdout(fb, tmp_path, brokered):
    (tmp_path / ".env").write_text(f"PEER_TOKEN={TOKEN}\nan unreadable line\n")
    fb.admin("secret", "import", ".env", "--yes", *["--host=PEER_TOKEN=a.test"] * brokered, cwd=tmp_path)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [FB, "secret", "run", "--env-file", ".env", "--", *PEER, "serve"]
    with subprocess.Popen(command, env=fb.env, cwd=tmp_path, text=True, **pipes) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())["result"] if "id" in message else None

        if not brokered:
            answer(fb, next_question(fb))
        assert send(id=1, method="initialize", params=HELLO)["serverInfo"]["name"] == "peer"
        send(method="notifications/initialized")
        result = send(id=2, method="tools/call", params={"name": "show", "arguments": {}})
        rest, told = server.communicate()
    backwards, shown = result["content"][0]["text"].split("|")
    assert (backwards[::-1] == TOKEN, shown == TOKEN) == (not brokered, False)
    assert (rest, server.returncode) == ("", 0)
    assert "line 2 cannot be read" in told


def test_an_http_server_gets_its_header_from_the_broker(fb):
    port = free_port()
    url = f"http://127.0.0.1:{port}/mcp"
    peer = {"type": "http", "url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
    (fb.work / ".mcp.json").write_text(json.dumps({"mcpServers": {"peer": peer}}))

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*PEER, "serve", str(port)], env=fb.env) as server:
        try:
            fb.admin("secret", "import", "--discover", "--yes")
            eventually(is_listening, seconds=60)
            done = fb.run("secret", "run", "-s", "MCP_PEER_TOKEN", *PEER, "call", url)
        finally:
            server.kill()
    assert done.stdout.split("|")[0][::-1] == f"Bearer {TOKEN}"
    assert TOKEN not in done.stdout
