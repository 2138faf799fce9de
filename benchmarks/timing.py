"""Measuring rivals in turns, so that a drift in the machine's speed falls on all alike."""

import os
import statistics
import time
from functools import partial


def interleaved(trials, rounds, warm_up=0):
    """The median of what each function in `trials` returns, by name."""
    samples = {name: [] for name in trials}
    for _ in range(warm_up + rounds):
        for name, trial in trials.items():
            samples[name].append(trial())
    return {name: statistics.median(found[warm_up:]) for name, found in samples.items()}


def command_milliseconds(commands, env, rounds=200):
    """The median time from start to exit of each command, by name. Programs are given by path."""
    trials = {name: partial(milliseconds, command, env) for name, command in commands.items()}
    return interleaved(trials, rounds, warm_up=5)


def milliseconds(command, env):
    silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(command[0], command, env, file_actions=silence), 0)
    elapsed = time.perf_counter() - start
    assert status == 0, f"{command} failed"
    return elapsed * 1000
