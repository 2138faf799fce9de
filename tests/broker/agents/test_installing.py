import json

import pytest

from broker.agents.installing import set_hooks
from broker.agents.known import ADAPTERS
from broker.errors import BrokerError

THEIRS = {"type": "command", "command": "lint --for fb"}
GROUPS = {"model": "é\ud800", "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [THEIRS]}], "Stop": []}}
FILES = [
    ("claude", "settings.json", GROUPS),
    ("codex", "hooks.json", GROUPS),
    ("kiro", "agents/mine.json", {"name": "mine", "hooks": {"preToolUse": [THEIRS]}}),
    ("kiro", "hooks/fb.json", {"version": "v1", "hooks": [{"name": "mine", "action": THEIRS}]}),
]


def install(agent, folder, program="'/my tools/fb'"):
    return set_hooks(ADAPTERS[agent], folder, f"{program} hook {agent}")


def uninstall(agent, folder):
    return set_hooks(ADAPTERS[agent], folder, None)


@pytest.mark.parametrize(("agent", "name", "settings"), FILES)
@pytest.mark.parametrize(("indent", "line_end"), [(2, "\n"), ("\t", "\r\n")])
def test_uninstalling_gives_back_the_same_bytes(tmp_path, agent, name, settings, indent, line_end):
    file = tmp_path / name
    file.parent.mkdir(exist_ok=True)
    text = json.dumps(settings, indent=indent).replace("\\u00e9", "é") + "\n"
    file.write_text(text, newline=line_end)
    file.chmod(0o640)
    before = file.read_bytes()
    install(agent, tmp_path, "/old/fb")
    assert file in install(agent, tmp_path)
    assert "/old/fb" not in file.read_text()
    assert install(agent, tmp_path) == []
    uninstall(agent, tmp_path)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (before, 0o640)


@pytest.mark.parametrize("agent", ADAPTERS)
def test_files_that_were_only_fbs_go_again(tmp_path, agent):
    assert uninstall(agent, tmp_path) == []
    assert install(agent, tmp_path) == uninstall(agent, tmp_path) != []
    assert list(tmp_path.rglob("*.json")) == []


def test_installing_again_moves_no_hook(tmp_path):
    [file] = install("codex", tmp_path)
    settings = json.loads(file.read_text())
    settings["hooks"]["PreToolUse"].append({"hooks": [THEIRS]})
    file.write_text(json.dumps(settings))
    assert install("codex", tmp_path) == []


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "dotfile").write_text("{}")
    (tmp_path / "settings.json").symlink_to("dotfile")
    install("claude", tmp_path)
    assert "hook claude" in (tmp_path / "dotfile").read_text()
    uninstall("claude", tmp_path)
    assert (tmp_path / "settings.json").readlink().name == "dotfile"
    assert (tmp_path / "dotfile").read_text() == "{}\n"


def test_a_byte_order_mark_goes_because_codex_would_skip_the_file(tmp_path):
    [file] = install("codex", tmp_path)
    plain = file.read_bytes()
    file.write_bytes(b"\xef\xbb\xbf" + plain)
    install("codex", tmp_path)
    assert file.read_bytes() == plain


@pytest.mark.parametrize(
    "content", [b'{"a": 1,}', b"// why\n{}", b"[]", b'{"hooks": [1]}', "{}".encode("utf-16"), b"[" * 100_000]
)
def test_one_bad_file_leaves_every_file_untouched(tmp_path, content):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/bad.json").write_bytes(content)
    with pytest.raises(BrokerError, match=r"bad\.json.*nothing was changed"):
        install("kiro", tmp_path)
    assert [path.read_bytes() for path in tmp_path.rglob("*.json")] == [content]


def test_settings_that_turn_hooks_off_are_an_error(tmp_path):
    (tmp_path / "settings.json").write_text('{"disableAllHooks": true}')
    with pytest.raises(BrokerError, match="disableAllHooks"):
        install("claude", tmp_path)
