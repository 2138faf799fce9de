"""pgbench's read-only test. The server is reached over verified TLS with SCRAM, directly and through fb."""

import re
import subprocess
from functools import partial

import psutil

from benchmarks.ratio import Ratio
from benchmarks.timing import interleaved
from tests.support.fb import Fb
from tests.support.postgres_upstream import Database
from tests.support.servers import authority_pem


def measure(folder, scale=10, seconds=5, rounds=3):
    with Fb(folder) as fb, Database() as database:
        fb.init().configure("upstream-ca", authority_pem())
        fb.set_secret("DB", url := database.new_login(), "postgres")
        (folder / "ca.pem").write_text(authority_pem())
        pgbench, variables = database.program("pgbench"), fb.env | {"PGSSLROOTCERT": str(folder / "ca.pem")}
        subprocess.run([pgbench, "-iqs", str(scale), url], env=variables, check=True, capture_output=True)

        def rate(clients, target):
            command = [pgbench, "-nS", f"--client={clients}", f"--time={seconds}", target]
            return float(
                re.search(r"tps = ([0-9.]+)", subprocess.check_output(command, env=variables, text=True))[1]
            )

        targets = {"fb": fb.lease("DB")["DB"], "direct": url}
        broker = psutil.Process(fb.json("broker", "status")["pid"])
        for clients in (8, 1):
            used = sum(broker.cpu_times()[:2])
            rates = interleaved({name: partial(rate, clients, one) for name, one in targets.items()}, rounds)
            each = (sum(broker.cpu_times()[:2]) - used) / (rates["fb"] * seconds * rounds)
            what, note = f"{clients} at a time", f"the broker used {each * 1e6:.0f} µs a transaction"
            yield Ratio(what, "tx/s", rates["fb"], "direct", rates["direct"], at_least=0.5, note=note)
