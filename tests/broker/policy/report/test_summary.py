import pytest

from broker.policy.actions import Action
from broker.policy.project import adopt
from broker.policy.report import replay
from broker.policy.settings import DEFAULT_TEXT
from tests.broker.policy.report.synthetic import START_MS, history


def test_only_having_run_counts_as_approved(reporter):
    reporter.add("git fetch", 2).add("git fetch", ran=False, answer="allow once")
    reporter.add("git fetch", ran=False, at=START_MS + 86_400_000).add("cat .env", event="refusal")
    found = reporter.report().to_json()
    tally = {"count": 4, "approved": 2, "not_run": 2, "rate": 0.5}
    assert found["totals"] == tally | {"refusals": 1, "covered_today": 0, "unreadable": 0}
    assert [(day["day"], day["count"]) for day in found["days"]] == [("2026-01-01", 3), ("2026-01-02", 1)]
    assert [family["name"] for family in found["families"]] == ["git fetch"]


@pytest.mark.parametrize(
    "damage",
    [{"request": None}, {"request": {"capability": "x", "subject": ""}}, {"cwd": 1}, {"at": 1 << 62}],
)
def test_a_damaged_record_is_counted_and_skipped(reporter, damage):
    reporter.add("git fetch", 2).records[0].update(damage)
    totals = reporter.report().to_json()["totals"]
    assert (totals["count"], totals["unreadable"]) == (1, 1)


def test_replay_counts_the_refusals_that_a_rule_would_let_through(reporter):
    reporter.add("git fetch", 30).add("git fetch a", ran=False).add("git fetch b", ran=False, answer="deny")
    reporter.add("git fetch c", 4, event="refusal")  # by a rule that is gone
    reporter.add("git fetch && cat .env", event="refusal")  # by one that still holds
    effects = reporter.only_family()["proposal"]["replay"]
    assert effects == {"prompts_saved": 32, "not_run_let_through": 2, "refusals_let_through": 5}


def test_a_chain_is_saved_only_by_all_of_its_rules_together(reporter):
    found = reporter.add("git add . && git commit -m x", 6).report().to_json()
    assert [family["proposal"]["replay"]["prompts_saved"] for family in found["families"]] == [0, 0]
    assert found["replay"]["prompts_saved"] == 6


def test_a_family_keeps_its_name_once_the_rules_cover_it(reporter):
    before = reporter.add("git fetch | tail -1", 5).add("git fetch --force").only_family()
    after = reporter.only_family(adopt(DEFAULT_TEXT, before["proposal"]["text"]))
    assert (before["covered"], before["covered_today"]) == (False, 0)
    assert (after["name"], after["covered"], after["covered_today"]) == ("git fetch", True, 5)


def test_a_prompt_is_decided_again_in_or_outside_a_thread_as_it_was_asked(reporter):
    assert not reporter.add(Action.secret("T", "gh"), thread="t").only_family()["covered"]


def test_a_family_lists_its_latest_prompts_in_order(reporter):
    report = reporter.add("git add a").add("git add b", ran=False).add("git fetch").add("git add a").report()
    prompts = report.family_json("git add", 2)["prompts"]
    assert [(one["action"], one["outcome"]) for one in prompts] == [
        ("run git add b", "not run"),
        ("run git add a", "approved"),
    ]
    assert report.family_json("git", 2) is None


def test_replay_agrees_with_deciding_every_prompt_after_adopting(reporter, machine):
    reporter.records = list(history(600, machine.app))
    actions = [(Action.from_json(one["request"]), "thread" in one) for one in reporter.records]

    def allowed(rules):
        machine.use(rules)
        return sum(machine.effect(action, in_thread=in_thread) == "allow" for action, in_thread in actions)

    families, today = reporter.families(), allowed(DEFAULT_TEXT)
    proposals = [family["proposal"] for family in families.values() if family["candidate"]]
    assert len(proposals) >= 12
    for proposal in proposals:
        assert allowed(adopt(DEFAULT_TEXT, proposal["text"])) - today == proposal["replay"]["prompts_saved"]


def test_decisions_grow_neither_with_repeats_nor_with_proposals_times_cases(reporter, monkeypatch):
    decided, decide = [], replay.decide
    monkeypatch.setattr(replay, "decide", lambda *given: decided.append(given) or decide(*given))
    for number in range(100):
        reporter.add(Action.browser(f"https://host{number}.test/"), 20)
    assert len(reporter.report("switches: {browser: false}").to_json()["candidates"]) == 100
    assert len(decided) <= 5 * 100
