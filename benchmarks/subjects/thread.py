"""A warm `fb thread run -- true`, in a small repository and in one of 100,000 files, and an injection."""

import contextlib
import json
import os
import subprocess
import time

from benchmarks.ratio import Ratio
from benchmarks.timing import command_milliseconds
from tests.support.fb import Fb
from tests.support.install import build_wheel, install
from tests.support.programs import need

FILES_PER_FOLDER = 10


def measure(folder):
    program = install(build_wheel(folder / "dist"), folder)
    with Fb(folder) as fb:
        fb.init().set_secret("V", pins=[{"pattern": "true", "path": "/usr/bin/true"}])
        fb.stop()  # The installed fb starts its own broker.
        settings = folder / "srt.json"
        limits = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
        network = {"allowedDomains": [], "deniedDomains": []}
        settings.write_text(json.dumps({"network": network, "filesystem": limits}))
        python = [program.resolve().with_name("python"), "-c", "pass"]
        commands = {
            "fb": [program, "thread", "run", "--", "true"],
            "srt": [need("node"), need("srt"), "--settings", settings, "true"],
            "python": python,
        }
        for count in (100, 100_000):
            with contextlib.chdir(repository(fb.user_home / f"files-{count}", count)):
                start = time.perf_counter()
                subprocess.run(commands["fb"], env=fb.env, check=True, stderr=subprocess.DEVNULL)
                note = f"the first start took {time.perf_counter() - start:.1f} s"
                times = command_milliseconds(commands, fb.env, rounds=30)
            what = f"{count:,} files"
            yield Ratio(what, "ms", times["fb"], "python -c pass", times["python"], at_most=8, note=note)
            yield Ratio(what, "ms", times["fb"], "srt true", times["srt"], at_most=0.2)
        commands = {"fb": [program, "secret", "run", "true"], "python": python}
        times = command_milliseconds(commands, fb.env, rounds=30)
        yield Ratio("injection", "ms", times["fb"], "python -c pass", times["python"])


def repository(top, count):
    for number in range(count // FILES_PER_FOLDER):
        folder = top / f"package{number // 100}/module{number % 100}"
        folder.mkdir(parents=True)
        for name in range(FILES_PER_FOLDER):
            os.close(os.open(folder / f"file{name}.py", os.O_CREAT))
    subprocess.run([need("git"), "init", "--quiet", top], check=True)
    return top
