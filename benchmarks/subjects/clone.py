"""`git clone` of 300 MB over HTTPS from git's own back end, with `fb secret run` and without."""

import random
import shutil
import subprocess
import time
from functools import partial

from benchmarks.ratio import Ratio
from benchmarks.timing import interleaved
from tests.support.fb import FB, Fb
from tests.support.git_host import git_host
from tests.support.programs import need
from tests.support.servers import Server, authority_pem

TOKEN = "ghp_Zq3vN8xK1mT7bR5cW9yH2dL6fJ4sG0aPeUoI"


def measure(folder, megabytes=300, rounds=5):
    with Fb(folder) as fb, Server() as server:
        write_repository(folder / "big", megabytes, fb.env)
        server.handler = git_host(folder, TOKEN)
        fb.init().configure("upstream-ca", authority_pem())
        fb.set_secret("T", TOKEN, hosts=[server.host], used_by=["git"])
        (folder / "ca.pem").write_text(authority_pem())

        def seconds(command, variables):
            start = time.perf_counter()
            subprocess.run([*command, "--quiet", folder / "clone"], env=fb.env | variables, check=True)
            elapsed = time.perf_counter() - start
            assert len(list((folder / "clone").glob("*.bin"))) == megabytes
            shutil.rmtree(folder / "clone")
            return elapsed

        brokered = [FB, "secret", "run", need("git"), "clone", f"{server.url}/big/.git"]
        direct = [need("git"), "clone", f"https://x:{TOKEN}@{server.host}/big/.git"]
        trials = {
            "fb": partial(seconds, brokered, {}),
            "direct": partial(seconds, direct, {"GIT_SSL_CAINFO": str(folder / "ca.pem")}),
        }
        times = interleaved(trials, rounds, warm_up=1)
    yield Ratio(f"clone {megabytes} MB", "s", times["fb"], "direct", times["direct"], at_most=1.3)


def write_repository(path, megabytes, variables):
    """Packed beforehand, so that the server does little but send."""
    path.mkdir()
    chance = random.Random(0)
    for number in range(megabytes):
        (path / f"{number}.bin").write_bytes(chance.randbytes(1_000_000))
    git = [need("git"), "-C", path, "-c", "user.name=T", "-c", "user.email=t@example.invalid"]
    for step in ("init -q", "add .", "commit -qm All", "repack -qadb --window=0"):
        subprocess.run([*git, *step.split()], env=variables, check=True)
