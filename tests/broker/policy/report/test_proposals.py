import pytest

from broker.policy.actions import Action
from broker.policy.project import adopt, narrowing
from broker.policy.report.commands import LOW_RISK
from broker.policy.settings import DEFAULT_TEXT

STRICT = """\
switches: {mcp: false, browser: false}
rules:
- {ask: http, match: POST api.github.com}
- {ask: aws, match: "s3:Put*"}
"""


@pytest.mark.parametrize(
    ("capability", "seen", "allowed", "still_asked"),
    [
        (
            "shell",
            ["git fetch origin", "git fetch --prune"],
            ["git fetch", "git fetch --prune upstream main"],
            ["git fetch --upload-pack=x .", "git fetch . --upl x", "git fetch . +a:b", "git fetch --tags"],
        ),
        ("shell", ["git switch -c a"], ["git switch -c b main"], ["git switch -c -qf b", "git switch -C b"]),
        ("shell", ["git commit -m 'a b'"], ["git commit -m c"], ["git commit -m c --amend", "git push"]),
        (
            "write",
            ["~/notes/a/x/1", "~/notes/a/y/2"],
            ["~/notes/a/3"],
            ["~/notes/b", "~/notes/a/x/.git/config"],
        ),
        ("write", ["/tmp/a.txt"], ["~/agent-scratch/a.txt"], ["/tmp/a.txt"]),
        ("write", ["~/code/wt-1/a", "~/code/wt-2/a"], ["~/code/wt-3/b"], ["~/code/api/a"]),
        ("read", ["~/docs/a[1]*/x"], ["~/docs/a[1]*/y"], ["~/docs/a1b/x"]),
        ("notebook", ["a/b.ipynb"], ["c.ipynb"], ["~/c.ipynb"]),
        ("browser", ["https://a.test/x"], ["https://a.test/y"], ["https://b.a.test/x"]),
        ("mcp", ["linear/get_issue"], ["linear/get_issue"], ["linear/delete_issue"]),
        ("aws", ["s3:PutObject s3://b/1"], ["s3:PutObject s3://b/2"], ["s3:PutObject s3://b2/1"]),
        (
            "http",
            ["POST api.github.com/repos/a/b/issues/1/comments"],
            ["POST api.github.com/repos/a/b/issues/2/comments"],
            ["POST api.github.com/repos/a/c/issues/2/comments"],
        ),
    ],
)
def test_a_proposal_allows_its_family_and_little_else(
    reporter, machine, capability, seen, allowed, still_asked
):
    for text in seen:
        reporter.add(Action.from_text(capability, text), 5)
    machine.use(adopt(STRICT, reporter.only_family(STRICT)["proposal"]["text"]))
    effects = {text: machine.effect(Action.from_text(capability, text)) for text in allowed + still_asked}
    assert effects == dict.fromkeys(allowed, "allow") | dict.fromkeys(still_asked, "ask")


@pytest.mark.parametrize("command", LOW_RISK)
def test_every_listed_form_can_be_proposed(reporter, command):
    for form in LOW_RISK[command].get("forms", [""]):
        reporter.add(f"{command} {form} x", 5)
    assert reporter.only_family()["proposal"]["replay"]["prompts_saved"] == len(reporter.records)


@pytest.mark.parametrize(
    ("ran", "not_run", "held"), [(4, 0, "rare"), (5, 0, None), (9, 1, None), (8, 1, "mixed")]
)
def test_a_candidate_is_frequent_and_consistently_approved(reporter, ran, not_run, held):
    family = reporter.add("git fetch", ran).add("git fetch", not_run, ran=False).only_family()
    assert (family["held_back"] or {}).get("label") == held


def test_a_form_that_never_ran_is_not_proposed(reporter):
    proposal = reporter.add("git add a", 20).add("git add -A", ran=False).only_family()["proposal"]
    assert [rule["match"] for rule in proposal["rules"]] == ["git add *"]
    assert proposal["warnings"] == ["1 of its 21 prompts did not run, or were denied."]


@pytest.mark.parametrize("command", ["git commit --amend", "LD_PRELOAD=a git fetch", "git fetch $REMOTE"])
def test_no_rule_is_proposed_that_would_not_apply(reporter, command):
    assert reporter.add(command, 9).only_family()["held_back"]["label"] == "no safe rule"


def test_notes_say_what_would_still_ask(reporter):
    reporter.add("git fetch", 5).add("git fetch && git reset --hard", 2).add("git fetch --force", 3)
    proposal = reporter.families()["git fetch"]["proposal"]
    compound, missed = proposal["notes"]
    assert compound.startswith("In 2 of its prompts it covers only the safe part")
    assert compound.endswith("git reset.")
    assert missed.startswith("It leaves out 3 ")
    assert proposal["replay"]["prompts_saved"] == 5


def test_an_exception_to_an_ask_rule_says_so(reporter):
    family = reporter.add(Action.aws("s3:PutObject", bucket="b"), 5).only_family(STRICT)
    assert "`s3:Put*`" in family["proposal"]["caution"]


def test_a_command_that_a_rule_or_a_project_restricts_is_held_back(reporter):
    rule = "rules: [{ask: shell, match: git fetch *}]"
    assert reporter.add("git fetch", 9).only_family(rule)["risk"] == "ask-rule"
    reporter.project_rules = (narrowing(rule),)
    assert reporter.only_family(DEFAULT_TEXT)["risk"] == "ask-rule"
