import random
import subprocess

import pytest

from broker.policy.shell.languages import sed_only_prints

PIECES = [
    "p",
    "d",
    "1",
    "$",
    "s/a/b/",
    "s|a|b|",
    "y/a/b/",
    "/a/",
    "[a]",
    "w x",
    "r x",
    "e",
    *"s/|[]\\;{}!, \ng#",
]


def sandboxed_sed(script):
    """GNU sed's sandbox refuses a script that would read, write or run something."""
    return subprocess.run(["sed", "--sandbox", "-n", "-e", script], input=b"", capture_output=True).stderr


def test_real_sed_finds_no_file_or_command_in_a_script_that_only_prints():
    if b"sandbox mode" not in sandboxed_sed("r x"):
        pytest.skip("needs GNU sed")
    rng = random.Random(0)
    scripts = {
        rng.choice(["", "s/", "/"]) + "".join(rng.choices(PIECES, k=rng.randrange(1, 8)))
        for _ in range(60_000)
    }
    suspects = [script for script in scripts if {"w", "r", "e"} & set(script) and sed_only_prints(script)]
    assert len(suspects) > 20
    assert [script for script in suspects if b"sandbox mode" in sandboxed_sed(script)] == []
