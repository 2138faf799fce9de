"""The `fb` lines of the manual's code blocks, typed into a terminal one after another."""

import io
import re
from contextlib import contextmanager

import pexpect

from tests.support.fb import FB
from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", ROOT / "deploy/README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_HEADING_OR_BLOCK = re.compile(r"^#+ ([^\n]*)|^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_TERMINAL = {"encoding": "utf-8", "timeout": 60, "dimensions": (40, 200)}


def examples(text):
    """Each `fb` line of a block, as (heading, language, line)."""
    heading = ""
    for title, language, block in _HEADING_OR_BLOCK.findall(text):
        heading = title or heading
        lines = block.replace("\\\n", " ").replace("# or: ", "\n")
        for line in re.findall(r"(?m)^ *(?:\$ )?((?:[^#\n]*[|&;] )?fb .*)", lines):
            yield heading, language, line


def block_under(page, heading):
    """The first one with an `fb` line, or else the first."""
    text = (ROOT / page).read_text().partition(f"# {heading}\n")[2].partition("\n## ")[0]
    blocks = [block for _, block in BLOCK.findall(text)]
    return next((block for block in blocks if re.search("(?m)^fb ", block)), blocks[0])


class Section:
    """`local` maps a word of the examples, such as a host, to what stands for it here."""

    def __init__(self, fb, lines):
        self.fb, self.left, self.local, self.begun = fb, list(lines), {}, False

    @contextmanager
    def start(self, beginning, fb=None):
        """Type the first line left with this beginning. A vault's key file proves its admin."""
        fb, line = fb or self.fb, next((one for one in self.left if one.startswith(beginning)), None)
        assert line, f"no example begins with {beginning!r}"
        self.left.remove(line)
        self.begun = True  # A test that is skipped types nothing.
        for word, here in self.local.items():
            line = line.replace(word, str(here))
        proof = f" --key-file {fb.key_file}" if fb.key_file.exists() and "--key-file" not in line else ""
        words = ["-c", re.sub(r"(^|\| )fb ", rf"\1exec {FB}{proof} ", line)]
        with pexpect.spawn("sh", words, env=fb.env, cwd=fb.work, **_TERMINAL) as child:
            child.logfile_read = io.StringIO()
            yield child

    def run(self, beginning, *dialogue, fb=None):
        """`dialogue` alternates prompts and the lines to type. Returns all that was shown."""
        with self.start(beginning, fb) as child:
            return _finish(child, dialogue)


def type_script(prefix, script, env, *dialogue):
    """Run whole blocks in one shell, behind the words of `prefix`. Returns all that was shown."""
    program, *words = *prefix, "sh", "-ec", script
    with pexpect.spawn(program, words, env=env, **_TERMINAL | {"timeout": 170}) as child:
        child.logfile_read = io.StringIO()
        return _finish(child, dialogue)


def _finish(child, dialogue):
    for prompt, line in zip(dialogue[::2], dialogue[1::2], strict=True):
        assert child.expect_exact([prompt, pexpect.EOF, pexpect.TIMEOUT]) == 0, child.logfile_read.getvalue()
        child.send(f"{line}\r")
    child.expect(pexpect.EOF)
    shown = child.logfile_read.getvalue()
    assert child.wait() == 0, shown
    child.ptyproc.delayafterclose = 0  # It has ended.
    return shown


def stand_in(fb, name, script):
    program = fb.folder / "programs" / name
    program.parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh -e\n{script}\n")
    program.chmod(0o755)
    fb.env["PATH"] = f"{program.parent}:{fb.env['PATH']}"
