import asyncio
import time

import pytest

from broker.errors import BrokerError, Refusal
from broker.permissions import changes
from broker.permissions.gate import Unanswered
from broker.policy.actions import Action
from vault import audit_query

pytestmark = pytest.mark.anyio


@pytest.fixture
def skip_ahead(monkeypatch):
    now = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: now() + seconds)


async def test_the_wait_is_bounded_and_a_retry_works_once(scene):
    caller, scene.gate.wait_seconds = scene.caller(), 0.01
    with pytest.raises(Unanswered) as refused:
        await scene.permit(caller, "make", wait=1000)
    first = refused.value.approval_id
    assert f"fb approvals allow {first}" in str(refused.value)
    await scene.allow(first)
    await scene.permit(caller, "make")
    assert await scene.ask(caller, "make") != first
    assert [(one.get("answer"), one.get("ran")) for one in scene.prompts()] == [
        ("allow once", True),
        (None, None),
    ]


async def test_identical_asks_merge_and_one_answer_releases_them(scene):
    approval_id, callers = await scene.wait_for(scene.caller(), "make", callers=3)
    assert len(scene.gate.approvals.pending()) == len(scene.prompts()) == 1
    await scene.allow(approval_id)
    await asyncio.gather(*callers)
    await scene.ask(scene.caller(), "make")


async def test_of_racing_retries_only_one_gets_the_yes(scene):
    await scene.allow(await scene.ask(scene.caller(), "make"))
    retries = [scene.permit(scene.caller(), "make") for _ in range(20)]
    assert (await asyncio.gather(*retries, return_exceptions=True)).count(None) == 1


async def test_a_yes_is_for_that_action_in_that_place_and_does_not_keep(scene, skip_ahead):
    await scene.allow(await scene.ask(scene.caller(), "make"))
    await scene.ask(scene.caller(), "make install")
    await scene.ask(scene.caller("other"), "make")
    await scene.ask(scene.caller(thread="t"), "git push")
    skip_ahead(601)
    await scene.ask(scene.caller(), "make")


async def test_a_no_stands_for_a_minute(scene, skip_ahead):
    approval_id, [waiting] = await scene.wait_for(scene.caller(), "make")
    await changes.deny(scene.broker, approval_id)
    for attempt in (waiting, scene.permit(scene.caller(), "make")):
        with pytest.raises(Refusal, match=f"{approval_id} was refused"):
            await attempt
    with pytest.raises(BrokerError, match="no approval"):
        await scene.allow(approval_id)
    skip_ahead(61)
    await scene.ask(scene.caller(), "make")


async def test_an_hour_holds_in_that_workspace_for_an_hour(scene, skip_ahead):
    caller = scene.caller()
    await scene.allow(await scene.ask(caller, "git pull --rebase"), "partial command", "hour")
    assert [scene.effect(caller, text) for text in ("git pull origin", "git gc")] == ["allow", "ask"]
    assert scene.effect(scene.caller("other"), "git pull") == "ask"
    skip_ahead(3590)
    assert scene.effect(caller, "git pull") == "allow"
    skip_ahead(3601)
    await scene.ask(caller, "git pull --rebase")


async def test_always_becomes_a_rule_and_releases_what_it_covers(scene):
    version = scene.gate.rulebook.version
    _, covered = await scene.wait_for(scene.caller("other"), "git push origin")
    uncovered = await scene.ask(scene.caller(), "make")
    await scene.allow(await scene.ask(scene.caller(), "git push"), "partial command", "always")
    await asyncio.gather(*covered)
    assert scene.gate.rulebook.version == version + 1
    assert [one.id for one in scene.gate.approvals.pending()] == [uncovered]


async def test_no_approval_lifts_a_deny(scene):
    caller = scene.caller()
    await scene.allow(await scene.ask(caller, "make"))
    await scene.allow(await scene.ask(caller, "cmake ."), "base command")
    _, [waiting] = await scene.wait_for(caller, "make all")
    await scene.add_rule("deny", "shell", "*make *")
    for attempt in (waiting, scene.permit(caller, "make"), scene.permit(caller, "cmake .")):
        with pytest.raises(Refusal, match=r"Rule: deny shell \*make"):
            await attempt


@pytest.mark.parametrize(("tier", "duration"), [("everything", "hour"), ("base command", "thread")])
async def test_a_scope_that_was_not_offered_is_an_error(scene, tier, duration):
    approval_id = await scene.ask(scene.caller(), "make all")
    with pytest.raises(BrokerError, match=f"approval {approval_id}"):
        await scene.allow(approval_id, tier, duration)
    assert await scene.ask(scene.caller(), "make all") == approval_id


async def test_with_nobody_to_ask_the_refusal_names_the_rule_that_would_allow(scene):
    with pytest.raises(Refusal, match="fb policy allow shell 'make all'"):
        await scene.permit(scene.caller(interactive=False), "make all", wait=1000)
    assert scene.gate.approvals.pending() == []
    assert scene.prompts()[-1]["answer"] == "nobody to ask"


@pytest.mark.parametrize(("padding", "room"), [(0, 100), (1 << 20, 4)])
async def test_a_flood_is_bounded_and_spares_other_workspaces(scene, skip_ahead, padding, room):
    for number in range(room):
        await scene.ask(scene.caller(), f"make {number}{'x' * padding}")
    with pytest.raises(Refusal, match="too many"):
        await scene.permit(scene.caller(), "make more")
    await scene.ask(scene.caller("other"), "make more")
    skip_ahead(3601)
    await scene.ask(scene.caller(), "make more")


async def test_a_flood_from_many_workspaces_is_bounded(scene):
    huge = "make " + "x" * (16 << 20)
    for number in range(4):
        await scene.ask(scene.caller(f"project{number}"), huge)
    with pytest.raises(Refusal, match="too many"):
        await scene.permit(scene.caller(), "make")


async def test_locking_refuses_what_waits(scene):
    _, [waiting] = await scene.wait_for(scene.caller(), "make")
    await scene.broker.lock()
    with pytest.raises(Refusal):
        await waiting


async def test_a_credential_in_a_command_stays_out_of_the_record(scene):
    await scene.ask(scene.caller(), "deploy --token=ghp_" + "aB3" * 12)
    assert "aB3" not in str(scene.prompts())


async def test_a_thread_keeps_its_settings_but_new_denies_reach_it(scene):
    caller = scene.caller(thread="t")
    await scene.add_rule("allow", "shell", "deploy")
    await scene.add_rule("ask", "shell", "pwd")
    await scene.add_rule("deny", "shell", "ls *")
    assert [scene.effect(caller, text) for text in ("deploy", "pwd", "ls")] == ["ask", "allow", "deny"]
    caller.thread.rulebook = scene.gate.rulebook
    scene.gate.refresh()
    assert [scene.effect(caller, text) for text in ("deploy", "pwd", "ls")] == ["allow", "ask", "deny"]


async def test_for_the_thread_ends_with_the_thread(scene, skip_ahead):
    caller = scene.caller(thread="t")
    await scene.allow(await scene.ask(caller, "deploy a"), "base command", "thread")
    _, [waiting] = await scene.wait_for(caller, "git push")
    skip_ahead(100_000)
    callers = (caller, scene.caller(thread="u"), scene.caller())
    assert [scene.effect(one, "deploy b") for one in callers] == ["allow", "ask", "ask"]
    scene.gate.end_scope(caller.scope)
    with pytest.raises(Refusal, match="was refused"):
        await waiting
    assert scene.effect(scene.caller(thread="t"), "deploy b") == "ask"


async def test_always_reaches_the_thread_that_asked(scene):
    caller = scene.caller(thread="t")
    await scene.allow(await scene.ask(caller, "deploy a"), "base command", "always")
    assert [scene.effect(one, "deploy b") for one in (caller, scene.caller())] == ["allow", "allow"]


async def test_trust_all_is_for_a_thread_and_for_tools(scene):
    caller = scene.caller(thread="t", trust_all=True)
    commands = ("git push", "cat .env", "gh auth token")
    assert [scene.effect(caller, text) for text in commands] == ["allow", "deny", "ask"]
    assert scene.gate.decide(caller, Action.secret("T", "gh")).effect == "ask"
    assert scene.effect(scene.caller(trust_all=True), "git push") == "ask"


def refusals(scene):
    audit = scene.broker.services().audit
    audit.flush()
    return audit_query.read(audit.store.database, audit_query.Page(10, events=["refusal"]))


async def test_a_new_deny_that_ends_a_wait_is_recorded_as_a_refusal(scene):
    _, [waiting] = await scene.wait_for(scene.caller(), "make")
    await scene.add_rule("deny", "shell", "make")
    with pytest.raises(Refusal):
        await waiting
    assert [one["request"]["subject"] for one in refusals(scene)] == ["make"]


async def test_a_threads_prompt_is_recorded_with_its_options(scene):
    options = {"lent": frozenset(["aws"]), "trusted_tools": frozenset(["write"])}
    await scene.ask(scene.caller(thread="one", **options), "git push")
    [prompt] = scene.prompts()
    assert (prompt["lent"], prompt["trusted_tools"], "trust_all" in prompt) == (["aws"], ["write"], False)
