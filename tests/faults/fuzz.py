"""Coverage-guided fuzzing: `python -m tests.faults.fuzz TARGET CORPUS [libFuzzer's options]`."""

import sys
from pathlib import Path

import atheris

if __name__ == "__main__":
    with atheris.instrument_imports(include=["broker", "dns"] if sys.argv[1] == "dns" else ["broker"]):
        from tests.faults.targets import TARGETS

    target = TARGETS[sys.argv.pop(1)]
    for number, sample in enumerate(target.samples):
        Path(sys.argv[1], f"sample-{number}").write_bytes(sample)
    atheris.Setup(sys.argv, target.check)
    atheris.Fuzz()
