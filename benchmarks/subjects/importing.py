"""`fb secret import FILE --replace --yes` into an empty vault. Every variable is a secret."""

import random
import time
from functools import partial
from tempfile import TemporaryDirectory

from benchmarks.ratio import Ratio
from benchmarks.timing import interleaved
from tests.support.fb import Fb

FEW, MANY = 1_000, 10_000


def measure(folder, few=FEW, many=MANY, rounds=3):
    times = interleaved({count: partial(import_seconds, folder, count) for count in (1, few, many)}, rounds)
    note = f"one variable takes {times[1]:.1f} s"
    yield Ratio(f"import {many:,}", "s", times[many], f"import {few:,}", times[few], at_most=12, note=note)


def import_seconds(folder, count):
    chance = random.Random(count)
    prefixes = ("", "ghp_")  # Half of them are brokered.
    lines = (f"S{n}_TOKEN={prefixes[n % 2]}{chance.randbytes(18).hex()}\n" for n in range(count))
    with TemporaryDirectory(dir=folder) as scratch, Fb(scratch) as fb:
        fb.init().admin_client().close()  # The broker runs, with its admin door open.
        (fb.work / ".env").write_text("".join(lines))
        start = time.perf_counter()
        fb.admin("secret", "import", ".env", "--replace", "--yes")
        seconds = time.perf_counter() - start
        assert (fb.work / ".env").read_text().count("=fb://") == count
    return seconds
