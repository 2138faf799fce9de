"""Commands that the manual names in its prose. The real parser knows each, and the complete ones are run."""

import re
import shlex

import pytest
import typer

from cli.app import app
from tests.docs.pages import BLOCK, PAGES, Section, examples, stand_in
from tests.support.fb import MARKER
from tests.support.permissions import shell_call
from tests.support.terminal import CHOOSE
from tests.support.threads import need_lock

CLI = typer.main.get_command(app)
# The parser accepts these, but the text only means the command's name.
NAMES = {"fb secret import", "fb secret rotate"}
# These need servers. tests/broker/credentials/aws/ and tests/clients/ run them.
RUN_ELSEWHERE = {
    "fb secret rotate aws",
    "fb secret rotate --all",
    "fb report --iam aws > policy.json",
    "fb secret run tofu apply",
}
OTHER_PROGRAMS_OPTIONS = {"--bare", "--safe-mode", "--security-opt", "--arg"}
LABELS_OF_THE_FORMAT = {"fb slot", "fb root key"}
# In this order on one vault: what is typed, a part of what it shows, and then prompts with their answers.
TOUR = [
    ("fb secret list", "MCP_TRACKER_TOKEN"),
    ("fb thread run -s MCP_TRACKER_TOKEN claude", "lent"),
    ("fb thread list", "stopped"),
    ("fb hook claude", '"permissionDecision":"ask"'),
    ("fb hook codex", "status 2"),
    ("fb hook kiro", "status 2"),
    ("fb approvals", "git pull"),
    ("fb approvals deny --all", "Denied 1 action"),
    ("fb report", "2 prompts"),
    ("fb report --json", '"families"'),
    ("fb secret requests", "to test refunds"),
    ("fb secret fulfil", "sent to api.stripe.com", "[y/N]: ", "y", "(hidden): ", MARKER),
    ("fb policy deny http db.example.com", "version 1"),
    ("fb policy edit", "version 2"),
    ("fb policy show", "cache.example.com"),
    ("fb policy history", "db.example.com"),
    ("fb policy test", "examples hold"),
    ("fb tools trust shell", "version 3"),
    ("fb tools switch delete-files on", "version 4"),
    ("fb tools trust-all", "only inside"),
    ("fb tools", "everything"),
    ("fb tools reset", "version 6"),
    ("fb key passwd", "passphrase is set", *CHOOSE),
    ("fb key slots", "passphrase"),
    ("fb key rotate", "earlier backups"),
    ("fb lock", "Locked"),
    ("fb unlock", "Unlocked"),
    ("fb doctor", "kernel lock"),
    ("fb audit list", "rotate"),
    ("fb audit export", '"seq":1,'),
    ("fb audit verify", "is whole"),
    ("fb audit reset", "a new audit log", "[y/N]: ", "y"),
    ("fb broker stop", "Stopped"),
]


def spans(text):
    return [" ".join(span.split()) for span in re.findall("`([^`]+)`", BLOCK.sub("", text))]


def inline_commands(text):
    """In "`fb audit list`, `tail` and `export`", each word stands for a command too."""
    text = BLOCK.sub("", text)
    found = [span for span in spans(text) if span.startswith("fb ") and span not in LABELS_OF_THE_FORMAT]
    for group, rest in re.findall(r"`(fb \w+) [^`]+`((?:(?:,|\sand)\s`(?!fb )[^`]+`)+)", text):
        found += [f"{group} {words}" for words in spans(rest)]
    return found


def commands_in_blocks(text):
    lines = (line for _, block in BLOCK.findall(text) for line in block.replace("\\\n", " ").splitlines())
    found = (re.search(r"(?:^|^\$ |\| )(fb [^#]*)", line) for line in lines)
    return [match[1].strip() for match in found if match]


def unknown_word(text):
    command, text = CLI, re.match("fb ([^<>]*)", text)[1]
    words = iter(re.sub(r"'[^']*'|\"[^\"]*\"", "TEXT", text).replace("\\|", "|").split())
    for word in (word.strip("[].") for word in words):
        options = {name: one for one in command.params for name in (*one.opts, *one.secondary_opts)}
        if word in ("--", "--help", "|", "&&"):
            return None
        if word.startswith("-") and word != "-":
            if (option := options.get(word.partition("=")[0])) is None:
                return word
            if not option.is_flag and "=" not in word:
                next(words, None)
        elif names := getattr(command, "commands", None):
            if word.islower() and not set(word.split("|")) <= names.keys():
                return word
            command = names.get(word.split("|")[-1], command)
        elif command.name == "run" or "--" in text.partition(word)[0].split():
            return None  # The rest belongs to the command that is run.
    return None


def is_complete(line):
    """Whether it can be typed as it stands."""
    if re.search(r"(?<![\w$])[A-Z]+(?!\w)|\.\.\.", line):
        return False
    command, words = CLI, shlex.split(line.partition(" > ")[0])[1:]
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    if hasattr(command, "commands") and not command.invoke_without_command:
        return False
    try:
        command.make_context("fb", words)
    except typer.TyperException:
        return False
    return True


def complete_commands(text):
    """Without their optional parts, and with each choice of `a|b`."""
    for line in (re.sub(r" \[.*?]", "", line) for line in inline_commands(text)):
        choices = re.search(r"\w+(\|\w+)+|$", line)[0]
        yield from filter(is_complete, (line.replace(choices, one) for one in choices.split("|")))


def options_of(command):
    own = {name for one in command.params for name in (*one.opts, *one.secondary_opts)}
    return own.union(*map(options_of, getattr(command, "commands", {}).values()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_that_a_page_mentions_exists(page):
    text = page.read_text()
    mentioned = inline_commands(text) + commands_in_blocks(text)
    assert {line: word for line in mentioned if (word := unknown_word(line))} == {}
    alone = " ".join(span for span in spans(text) if span.startswith(("--", "... ")))
    assert set(re.findall(r"--[\w-]+", alone)) - options_of(CLI) - OTHER_PROGRAMS_OPTIONS <= {"--help"}


def test_the_checks_find_what_they_should():
    assert list(map(unknown_word, ("fb secret sett X", "fb secret set X --hots a"))) == ["sett", "--hots"]
    text = "`fb audit list [--json]`, `tail` and\n`x`; `fb hook codex|kiro`"
    text += "; `fb note`, `fb backup FILE`, `fb backup`"
    assert set(complete_commands(text)) == {"fb audit list", "fb audit tail", "fb hook codex", "fb hook kiro"}
    assert "fb audit x" in inline_commands(text)


@pytest.fixture(scope="module")
def lines():
    """Those that no block has. The benchmarks run what performance.md names."""
    texts = [page.read_text() for page in PAGES if page.name != "performance.md"]
    in_blocks = {line.partition("#")[0].strip() for text in texts for *_, line in examples(text)}
    return {line for text in texts for line in complete_commands(text)} - in_blocks - NAMES - RUN_ELSEWHERE


def test_every_complete_command_is_in_the_tour(lines):
    assert lines == {line for line, *_ in TOUR} | {"fb audit tail"}


def test_the_tour(own_fb, lines):
    need_lock()
    fb = own_fb
    fb.configure("approval-wait", "0")
    fb.set_secret("MCP_TRACKER_TOKEN", hosts=["mcp.example.com"])
    fb.run(
        "secret", "request", "STRIPE_KEY", "--why", "to test refunds", "--host", "api.stripe.com", status=126
    )
    stand_in(fb, "claude", 'echo "${MCP_TRACKER_TOKEN:+lent}"')
    stand_in(fb, "editor", 'sed -i s/db.example/cache.example/ "$1"')
    fb.env["EDITOR"] = "editor"
    (fb.work / "call").write_text(shell_call(fb, "git pull"))
    with Section(fb, lines).start("fb audit tail") as tail:
        tail.expect_exact("STRIPE_KEY")
    for line, expected, *dialogue in TOUR:
        # A hook reads a call, and answers with its status too.
        typed = f'cat call | {line}; echo "status $?"' if line.startswith("fb hook") else line
        assert expected in Section(fb, [typed]).run(typed, *dialogue), line
