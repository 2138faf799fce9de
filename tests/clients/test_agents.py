"""The real Claude Code and Codex, with every tool trusted, against a scripted model."""

import json

import pytest

from tests.support.agents import Claude, Codex
from tests.support.model import Model, Use
from tests.support.permissions import add_rule, answer, last_prompt, next_question, pending
from tests.support.servers import Server


@pytest.fixture(scope="module", autouse=True)
def rules(fb):
    add_rule(fb, "deny", "shell", "touch denied*")
    add_rule(fb, "ask", "shell", "touch asked*")
    add_rule(fb, "deny", "write", "./frozen")


@pytest.fixture
def api():
    with Server(tls=False) as server:
        yield server


def hooked(fb, name, api):
    agent = Claude(api.url) if name == "claude" else Codex(api.url, fb.user_home)
    fb.run("hook", "install", name)
    return agent


@pytest.fixture(params=["claude", "codex"])
def agent(request, fb, api):
    return hooked(fb, request.param, api)


def play(fb, api, agent, *script):
    api.handler = model = Model(*script)
    with agent.running(fb):
        pass
    return model.results


def test_what_is_denied_does_not_happen_and_the_rest_does(fb, api, agent):
    name = agent.name
    told = play(
        fb,
        api,
        agent,
        agent.shell(f"touch first-{name}; env sh -c 'touch denied'"),
        agent.write(fb.work / "frozen/file", "x"),
        agent.shell(f"touch allowed-{name}"),
        agent.write(fb.work / f"written-{name}", "x"),
    )
    made = {path.name for path in fb.work.iterdir()}
    assert {f"allowed-{name}", f"written-{name}"} <= made
    assert not {f"first-{name}", "denied", "frozen"} & made
    assert "deny shell touch denied*" in told[0]
    assert "deny write ./frozen" in told[1]


@pytest.mark.parametrize("verdict", ["allow", "deny"])
def test_an_ask_waits_for_a_person_and_its_record_says_whether_it_ran(fb, api, agent, verdict):
    file = fb.work / f"asked-{agent.name}-{verdict}"
    api.handler = Model(agent.shell(f"touch {file.name}; false"))  # A command that fails has still run.
    with agent.running(fb):
        question = next_question(fb)
        assert not file.exists()
        fb.admin("approvals", verdict, question["id"])
    assert file.exists() == last_prompt(fb).get("ran", False) == (verdict == "allow")


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_nothing_runs_without_a_working_broker(own_fb, api, name):
    agent = hooked(own_fb, name, api)

    def attempt():
        [told] = play(own_fb, api, agent, agent.shell("touch ran"))
        assert not (own_fb.work / "ran").exists()
        return told

    own_fb.door("lock")
    assert "locked" in attempt()
    own_fb.stop()
    (own_fb.home / "vault.db").write_text("damaged, so that no broker starts")
    assert "fb could not check this call" in attempt()
    settings = next(own_fb.user_home.glob(".c*/" + ("settings.json" if name == "claude" else "hooks.json")))
    settings.write_text(settings.read_text().replace("/fb hook", "/uninstalled-fb hook"))
    attempt()


def test_claude_takes_an_ask_to_its_own_prompt(fb, api):
    fb.run("hook", "install", "claude")
    claude = Claude(api.url, trust_every_tool=False)  # Unattended, so its prompt says no.
    play(fb, api, claude, claude.shell("touch asked-in-prompt"), claude.shell("touch unprompted"))
    assert not (fb.work / "asked-in-prompt").exists()
    assert (fb.work / "unprompted").exists()
    assert pending(fb) == []
    assert last_prompt(fb)["request"]["subject"] == "touch asked-in-prompt"
    assert "ran" not in last_prompt(fb)


def test_claudes_other_tools_are_held_too(fb, api):
    (fb.work / ".env").write_text("KEY=hidden-value\n")
    told = play(
        fb,
        api,
        hooked(fb, "claude", api),
        Use("Monitor", {"command": "touch denied", "description": "x", "timeout_ms": 1000}),
        Use("Read", {"file_path": " ~/project/.env "}),
        Use("Grep", {"pattern": "KEY", "path": ".env", "output_mode": "content"}),
        Use("Glob", {"pattern": f"{fb.home}/*"}),
    )
    assert ["fb: denied" in one for one in told] == [True] * 4


def test_codex_is_held_in_scripts_and_in_patches_that_it_finds_in_commands(fb, api):
    (fb.work / "frozen-parent").mkdir()
    add_rule(fb, "deny", "write", "./frozen-parent/file")
    add_rule(fb, "allow", "shell", "apply_patch")
    codex = hooked(fb, "codex", api)
    patch = codex.write("file", "x").given
    told = play(
        fb,
        api,
        codex,
        Use("exec", 'text(await tools.exec_command({cmd: "touch denied"}))'),
        Use("exec", f"text(await tools.apply_patch({json.dumps(codex.write('frozen/a', 'x').given)}))"),
        codex.shell(f"cd frozen-parent && apply_patch <<'EOF'\n{patch}EOF"),
        Use("view_image", {"path": ".env"}),
    )
    assert ["fb: denied" in one for one in told] == [True] * 4


def test_the_folder_that_codexs_model_picks_does_not_become_the_workspace(fb, api):
    elsewhere = fb.folder / "elsewhere"
    elsewhere.mkdir()
    codex = hooked(fb, "codex", api)
    api.handler = Model(Use("exec_command", {"cmd": "touch planted", "workdir": str(elsewhere)}))
    with codex.running(fb):
        question = next_question(fb)
        answer(fb, question, allow=False)
    assert question["reason"] == "it is outside the workspace"
    assert not (elsewhere / "planted").exists()
