"""A warm `fb hook claude` for one shell command in a repository, installed from a wheel."""

import json
import os
import subprocess
import time
from functools import partial

from benchmarks.ratio import Ratio
from benchmarks.timing import interleaved
from tests.support.fb import Fb
from tests.support.install import build_wheel, install
from tests.support.programs import need

EVERYDAY = "git status --short && ls -la | head -20"
HOSTILE = {"1 MB command": "echo a; " * 131_072, "deep nesting": "echo " + "$(echo " * 5000 + ")" * 5000}


def measure(folder):
    program = install(build_wheel(folder / "dist"), folder)
    with Fb(folder / "few") as few, Fb(folder / "many") as many:
        set_rules(few, 10)
        set_rules(many, 10_000)
        hook = [program, "hook", "claude"]
        trials = {
            "python": trial([program.resolve().with_name("python"), "-c", "pass"], few, EVERYDAY, ""),
            "few": trial(hook, few, EVERYDAY, '"allow"'),
            "many": trial(hook, many, EVERYDAY, '"allow"'),
        }
        times = interleaved(trials, rounds=200, warm_up=5)
        yield Ratio("hook call", "ms", times["few"], "python -c pass", times["python"], at_most=1.2)
        yield Ratio("10,000 rules", "ms", times["many"], "10 rules", times["few"], at_most=1.5)

        hostile = {name: trial(hook, few, text, '"ask"') for name, text in HOSTILE.items()}
        for name, taken in interleaved(hostile, rounds=20).items():
            yield Ratio(name, "ms", taken, "a hook call", times["few"], at_most=10)


def set_rules(fb, count):
    shapes = (
        lambda n: {"allow": "shell", "match": f"tool{n} run *"},
        lambda n: {"deny": "shell", "match": f"git alias{n} *"},
        lambda n: {"ask": "shell", "regex": f"deploy{n} --(prod|stage).*"},
        lambda n: {"deny": "read", "match": f"**/private{n}/*.key"},
        lambda n: {"allow": "write", "match": f"~/notes{n}"},
    )
    rules = [shapes[number % len(shapes)](number) for number in range(count)]
    fb.init().api("/policy/text", {"text": json.dumps({"rules": rules}), "based_on": 0})
    fb.stop()  # The installed fb starts its own broker.
    subprocess.run([need("git"), "init", "--quiet", fb.work], check=True)


def trial(command, fb, text, expected):
    call = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": text}}
    payload = fb.folder / f"{len(text)}.json"
    payload.write_text(json.dumps(call | {"cwd": str(fb.work), "session_id": "bench"}))
    return partial(milliseconds, command, fb.env, payload, expected)


def milliseconds(command, env, payload, expected):
    reading, writing = os.pipe()
    streams = [(os.POSIX_SPAWN_OPEN, 0, payload, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, writing, 1)]
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(command[0], command, env, file_actions=streams), 0)
    elapsed = time.perf_counter() - start
    os.close(writing)
    with open(reading) as output:
        assert (status, expected in output.read()) == (0, True), f"{command} gave another answer"
    return elapsed * 1000
