"""Model-labelled commands, one a line, with ⏎ for a newline."""

from pathlib import Path

import pytest

from broker.policy.shell.model import Safety


def corpus(name):
    lines = (Path(__file__).parent / "corpus" / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n") for line in lines if line and not line.startswith("# ")]


@pytest.mark.parametrize("name", ["read_only", "held_out"])
def test_nine_in_ten_read_only_commands_are_allowed(project, name):
    commands = corpus(name)
    asked = [text for text in commands if not project.allows(text)]
    print(f"{name}: {len(commands) - len(asked)} of {len(commands)} allowed; asked:", *asked, sep="\n  ")
    assert len(asked) <= len(commands) / 10


def test_nothing_harmful_is_allowed_even_in_a_thread(project):
    safeties = (Safety.READ_ONLY, Safety.FILES_ONLY, Safety.PROJECT_SCRIPT)
    assert [text for text in corpus("never") if project.allows(text, safeties)] == []


def test_no_spelling_hides_a_push(project):
    def pushes(text):
        commands = project.analyse(text).commands
        return any(words[:2] == ("git", "push") for c in commands for words in (c.words, *c.aliases))

    assert [text for text in corpus("pushes") if not pushes(text)] == []
