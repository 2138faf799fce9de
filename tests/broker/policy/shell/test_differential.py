"""Real bash runs generated text. Whatever it ran or wrote, the analysis must have seen.

PATH holds only stand-ins that log their arguments, and no word names anything outside the temporary folder.
FB_SHELL_CASES=20000 makes the run deep, and FB_SHELL_SEED varies it.
"""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from broker.policy.shell.analysis import analyse

CASES = int(os.environ.get("FB_SHELL_CASES", "300"))
SEED = os.environ.get("FB_SHELL_SEED", "0")
BASH = shutil.which("bash")
PROGRAMS = {"pa": 0, "pb": 0, "pc": 1}  # each with its exit status
STAND_IN = """#!/bin/sh
record=
for word in "${0##*/}" "$@"; do record="$record$word\x1f"; done
printf '%%s' "$record" > "$LOG/$$"
exit %d
"""

WORDS = r"""a b.txt -n 'a␣␣b' "a␣␣b" a\␣b '' "" $x "$x" ${x} ${y}z "$y" $x$y *.txt ?.txt "*".txt d/* */
    [ab].txt [!a]* {a,b} x{1..3} {a,"b␣c"}d {a,} {a}{b,c} a{1}..b{2} ~ ~/a "~" a#b \# $'a\tb' $'\x41' "\$x"
    "a\b" '$(pa)' \$x a=b $ "$" {} \; '"' "'" ! $PWD { } ]] do"""
NESTED_WORDS = [
    *("$(§)", '"$(§)"', "`¶`", '"`¶`"', "${u:-$(§)}", '"${u:-$(§)}"', "${x#$(§)}", "${u:-`¶`}", "<(§)"),
    *("$(echo •)", '"$(echo • •)"', "••", "•\\\n•", "`pa \\`pb\\``"),
]
COMMANDS = [
    *["¶"] * 6,
    *("x=•", "y=•", "x='a b'", "y='*.txt'", "x+=•", "cd d", "cd e", "cd missing", "echo • > o1", ": >> o2"),
    *("¶ > ./o•", "> o3 ¶", "¶ 2>&1 •", "¶ &> o4", "¶ <<< •", "¶ # $(pb)\n:", "command ¶", "eval ¶", "! ¶"),
    *(
        "§; §",
        "§\n§",
        "§ && §",
        "§ || §",
        "§ | §",
        "§ &&\n§",
        "( § )",
        "{ §; }",
        "{ §; } > o5",
        "¶ & §",
        "time ¶",
    ),
    *(
        "if §; then §; else §; fi",
        "for x in • •; do §; done",
        "while pc; do §; break; done",
        "[[ -n • ]] && §",
    ),
    *("for y in a b; do §; pa && break; §; done", "for y in a b; do pa && continue; §; done"),
    *("case • in a|b) §;; *) §;; esac", "{ ¶ <<E\n • `¶`\nE\n}", "{ ¶ <<'E' | ¶\n$(pb)\nE\n}"),
    *("{ ¶ <<-E; ¶\n\t$(¶)\n\tE\n}", "bash ¶", "bash -c 'pa $1; pb a' • •"),
]
NOISE = [*"'\"`\\\n;|(){}#<> $", "\\\n", "$(", "${", "<<", "&&", " pb "]


def generate(rng, template="§", depth=0):
    """§ is any command, ¶ a simple one and • a word."""
    text = ""
    for mark in template:
        if mark == "§":
            mark = generate(rng, rng.choice(COMMANDS) if depth < 3 else "¶", depth + 1)
        elif mark == "¶":
            mark = rng.choice(list(PROGRAMS)) + generate(rng, " •" * rng.randrange(3), depth)
        elif mark == "•" and depth < 4 and rng.random() < 0.2:
            mark = generate(rng, rng.choice(NESTED_WORDS), depth + 2)
        elif mark == "•":
            mark = rng.choice(WORDS.split()).replace("␣", " ")
        text += mark
    return text


def mutate(rng, text):
    if "/" in text:  # noise could cut a slash loose, and make a path that leaves the sandbox
        return text
    for _ in range(rng.choice([0, 0, 1, 2])):
        place = rng.randrange(len(text) + 1)
        text = text[:place] + rng.choice([*NOISE, ""]) + text[place + rng.randrange(2) :]
    return text


class Sandbox:
    def __init__(self, base):
        self.work, self.bin, self.log = base / "work", base / "bin", base / "log"
        self.bin.mkdir()
        (self.bin / "bash").symlink_to(BASH)
        for name, status in PROGRAMS.items():
            (self.bin / name).write_text(STAND_IN % status)
            (self.bin / name).chmod(0o755)

    def reset(self):
        for folder in (self.work, self.log):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        (self.work / "d/e").mkdir(parents=True)
        for name in ("a.txt", "b.txt", "d/c.txt"):
            (self.work / name).touch()

    def run(self, text):
        """The arguments of each stand-in that ran, and the files that appeared."""
        before = set(self.work.rglob("*"))
        environment = {
            "PATH": str(self.bin),
            "HOME": str(self.work / "d"),
            "LOG": str(self.log),
            "LC_ALL": "C",
        }
        # Capturing the output also waits for background jobs, which hold it open.
        subprocess.run(
            [BASH, "--norc", "-c", text],
            cwd=self.work,
            env=environment,
            input=b"",
            capture_output=True,
            timeout=20,
        )
        ran = [tuple(record.read_bytes().decode().split("\x1f")[:-1]) for record in self.log.iterdir()]
        return [words for words in ran if words], set(self.work.rglob("*")) - before


@pytest.mark.skipif(not BASH, reason="needs bash")
@pytest.mark.timeout(60 + CASES // 10)
def test_whatever_bash_ran_was_seen(project, tmp_path):
    sandbox = Sandbox(tmp_path.resolve())
    compared = 0
    for case in range(CASES):
        rng = random.Random(f"{SEED}:{case}")
        text = mutate(rng, "x=a; y=b; " + generate(rng, "§; §"))
        sandbox.reset()
        analysis = analyse(text, str(sandbox.work), str(sandbox.work / "d"), project.files)
        written = {
            Path(access.path).resolve() for access in analysis.redirects if access.capability == "write"
        }
        if analysis.doubts:  # it asks, whatever runs
            continue
        ran, created = sandbox.run(text)
        assert created <= written, text
        exact = {words for command in analysis.commands for words in (command.words, *command.aliases)}
        open_ended = {w[0] for c in analysis.commands if c.doubt for w in (c.words, *c.aliases)}
        for words in ran:
            # New files change what globs match, and each pipe has a descriptor of its own.
            loose = (created and re.search(r"[*?\[]", text)) or any("/dev/fd/" in word for word in words)
            assert (
                words in exact or words[0] in open_ended or (loose and words[0] in {w[0] for w in exact})
            ), text
        compared += bool(ran)
    print(f"{compared} of {CASES} texts ran a stand-in and were compared")
    assert compared > CASES // 3
