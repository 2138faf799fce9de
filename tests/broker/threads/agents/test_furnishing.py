import json
import tomllib

import pytest

from broker.threads.agents.furnishing import furnish
from broker.threads.agents.homes import Homes

KEY = "ghp_Zk3f9QpLm2Xv7Rt5Yb8Nc1Wd4Hs6Jg0Ae2Ui"


@pytest.fixture
def homes(tmp_path):
    for name in ("host", "private", "project"):
        (tmp_path / name).mkdir()
    host = str(tmp_path / "host")
    return Homes(host, str(tmp_path / "private"), host, {"PATH": ""}, (str(tmp_path / "project"),))


def save(tmp_path, name, content):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))


def everything_in(folder):
    return "".join(path.read_text() for path in folder.rglob("*") if path.is_file())


def test_settings_arrive_without_credentials_or_logins(homes, tmp_path):
    server = {
        "command": "serve",
        "args": ["--token", "hunter2!", "--port", "80"],
        "env": {"ANY": KEY, "LOG": "info"},
    }
    claude = {"model": "opus", "env": {"GH_TOKEN": "hunter2!", "MAX_THINKING_TOKENS": "9000"}}
    save(tmp_path, "host/.claude/settings.json", claude)
    save(tmp_path, "host/.claude.json", {"theme": "light", "primaryApiKey": KEY, "mcpServers": {"m": server}})
    save(tmp_path, "host/.claude/.credentials.json", {"claudeAiOauth": {"refreshToken": KEY}})
    save(tmp_path, "host/.codex/auth.json", {"tokens": {"refresh_token": KEY}})
    codex = f'[mcp_servers.m]\nbearer_token_env_var = "M_TOKEN"\nurl = "https://m.test/?key={KEY}"\n'
    save(tmp_path, "host/.codex/config.toml", codex)
    save(tmp_path, "host/.kiro/agents/dev.json", {"name": "dev", "mcpServers": {"m": server}})

    _, left_out = furnish(homes, "claude", {}, "/run/fb/bin/fb")

    private = tmp_path / "private"
    assert KEY not in everything_in(private)
    assert "hunter2" not in everything_in(private)
    assert left_out == ["GH_TOKEN", "args", "ANY"]
    settings = json.loads((private / ".claude/settings.json").read_text())
    assert (settings["model"], settings["env"]) == ("opus", {"MAX_THINKING_TOKENS": "9000"})
    assert json.loads((private / ".claude.json").read_text())["mcpServers"]["m"]["args"][2:] == [
        "--port",
        "80",
    ]
    servers = tomllib.loads((private / ".codex/config.toml").read_text())["mcp_servers"]
    assert servers == {"m": {"bearer_token_env_var": "M_TOKEN"}}
    for name in (
        ".claude/settings.json",
        ".codex/hooks.json",
        ".kiro/agents/dev.json",
        ".kiro/hooks/fb.json",
    ):
        assert "/run/fb/bin/fb hook" in (private / name).read_text()
    for name in (".claude/CLAUDE.md", ".codex/AGENTS.md", ".kiro/steering/fb.md"):
        assert "fb secret request" in (private / name).read_text()


def test_what_was_done_inside_stays_but_hooks_come_back(homes, tmp_path):
    save(tmp_path, "host/.claude/CLAUDE.md", "Old advice.")
    furnish(homes, "claude", {}, "/fb")
    memory = tmp_path / "private/.claude/CLAUDE.md"
    memory.write_text(memory.read_text() + "Learned inside.")
    save(tmp_path, "private/.claude/settings.json", {"theme": "dark", "disableAllHooks": True, "hooks": 7})
    save(tmp_path, "private/.codex/auth.json", {"tokens": "made inside"})
    save(tmp_path, "host/.claude/CLAUDE.md", "New advice.")
    furnish(homes, "codex", {"OPENAI_API_KEY": "placeholder"}, "/fb")

    assert ["Old" in memory.read_text(), "New" in memory.read_text()] == [False, True]
    assert memory.read_text().endswith("Learned inside.")
    assert json.loads((tmp_path / "private/.claude/settings.json").read_text()).keys() == {"theme", "hooks"}
    assert "made inside" in (tmp_path / "private/.codex/auth.json").read_text()


def test_links_that_an_agent_left_lead_nowhere(homes, tmp_path):
    save(tmp_path, "host/.ssh/id", KEY)
    save(tmp_path, "outside/settings.json", "untouched")
    (tmp_path / "private/.claude").symlink_to(tmp_path / "outside")
    (tmp_path / "project/CLAUDE.md").symlink_to(tmp_path / "host/.ssh/id")
    (tmp_path / "host/.claude").mkdir()
    (tmp_path / "host/.claude/CLAUDE.md").symlink_to(tmp_path / "project/CLAUDE.md")
    (tmp_path / "host/.claude/skills").symlink_to(tmp_path / "host")
    (tmp_path / "host/.claude/commands").symlink_to(tmp_path / "outside")

    mounts, _ = furnish(homes, "claude", {}, "/fb")

    assert everything_in(tmp_path / "outside") == "untouched"
    assert KEY not in everything_in(tmp_path / "private")
    assert [mount.source for mount in mounts] == [str(tmp_path / "outside")]


@pytest.mark.parametrize("content", ['\ufeff{"model": "opus"}\r\n', '{"model": "opus"}'])
def test_settings_as_editors_save_them(homes, tmp_path, content):
    save(tmp_path, "host/.claude/settings.json", content)
    furnish(homes, "claude", {}, "/fb")
    assert json.loads((tmp_path / "private/.claude/settings.json").read_text())["model"] == "opus"


def test_settings_that_cannot_be_parsed_are_named(homes, tmp_path):
    save(tmp_path, "host/.claude/settings.json", "{")
    assert "cannot be parsed" in furnish(homes, "claude", {}, "/fb")[1][0]
