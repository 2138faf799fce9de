"""python -m benchmarks [SUBJECT...]. Exits 1 if a target is missed or a peer is absent."""

import importlib
import pkgutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from benchmarks import subjects


def report(name):
    subject = importlib.import_module(f"{subjects.__name__}.{name}")
    print(f"\n{name}: {subject.__doc__.splitlines()[0]}", flush=True)
    all_met = True
    with tempfile.TemporaryDirectory(prefix="fb-bench-") as folder:
        try:
            for ratio in subject.measure(Path(folder)):
                print(f"  {ratio}", flush=True)
                all_met &= ratio.is_met
        except (pytest.skip.Exception, pytest.fail.Exception) as absent:
            print(f"  not measured: {absent}")
            return False
    return all_met


def main(names):
    known = [module.name for module in pkgutil.iter_modules(subjects.__path__)]
    if unknown := set(names) - set(known):
        sys.exit(f"there is no subject {', '.join(unknown)}; the subjects are {', '.join(known)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    outcomes = [report(name) for name in names or known]
    sys.exit(0 if all(outcomes) else 1)


main(sys.argv[1:])
