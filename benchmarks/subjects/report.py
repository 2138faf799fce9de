"""The report through the admin door, on a synthetic history whose distinct actions grow with its length."""

import time

from benchmarks.ratio import Ratio
from tests.broker.policy.report.synthetic import history, plant
from tests.support.fb import Fb

FEW, MANY = 10_000, 100_000


def measure(folder):
    empty, few, many = (report_seconds(folder / str(count), count) for count in (0, FEW, MANY))
    # Without the fixed start-up, which would flatter the longer history.
    per_prompt = [(seconds - empty) / count * 1e6 for seconds, count in ((few, FEW), (many, MANY))]
    yield Ratio("100,000 prompts", "s", many, "10,000 prompts", few, at_most=11)
    yield Ratio("each of 100,000", "µs", per_prompt[1], "each of 10,000", per_prompt[0], at_most=1.25)


def report_seconds(folder, count):
    with Fb(folder) as fb:
        fb.init()
        if count:
            plant(fb, history(count, fb.work))
        client = fb.admin_client(proven=False)
        start = time.perf_counter()
        reply = client.get("/report", timeout=None)
        seconds = time.perf_counter() - start
        client.close()
    assert reply.json()["totals"]["count"] == count
    return seconds
