"""The proxy of Anthropic's sandbox-runtime, masking one credential. No sandbox is in the way."""

import json
import subprocess
from contextlib import contextmanager

from benchmarks.load import Route
from tests.support.programs import TOOLS, need

_SCRIPT = """
import { SandboxManager as manager } from "@anthropic-ai/sandbox-runtime";
await manager.initialize(JSON.parse(process.argv[1]));
await manager.wrapWithSandbox("true");  // This is what registers the credential.
const [[placeholder]] = manager.getSentinelRegistry().entries();
const proxy = `http://srt:${manager.getProxyAuthToken()}@127.0.0.1:${manager.getProxyPort()}`;
console.log(JSON.stringify([placeholder, manager.getMitmCA().certPath, proxy]));
process.stdin.on("end", () => manager.reset().then(() => process.exit())).resume();
"""


@contextmanager
def route_to(port, upstream_ca, token):
    settings = {
        "network": {"allowedDomains": ["127.0.0.1"], "deniedDomains": [], "tlsTerminate": {}},
        "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []},
        "credentials": {"envVars": [{"name": "T", "mode": "mask"}]},
    }
    with subprocess.Popen(
        [need("node"), "--input-type=module", "--eval", _SCRIPT, json.dumps(settings)],
        env={"T": token, "NODE_EXTRA_CA_CERTS": upstream_ca, "PATH": "/usr/bin:/bin"},
        cwd=TOOLS / "node",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        yield Route(f"https://127.0.0.1:{port}/", *json.loads(process.stdout.readline()))
