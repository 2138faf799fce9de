import pytest

from broker.agents.known import ADAPTERS
from broker.policy.actions import Action

PATCH = """*** Begin Patch
*** Add File: new file
+*** Delete File: only text
  *** Update File: old\r
*** Move to: moved
@@
*** Delete File: gone
*** End Patch"""
PATCHED = [Action.files("write", ["new file", "old", "moved"]), Action.files("delete", ["old", "gone"])]


def read(agent, tool, given, **more):
    return ADAPTERS[agent].read({"cwd": "/work", "tool_name": tool, "tool_input": given, **more})


@pytest.mark.parametrize(
    ("agent", "tools", "given", "described"),
    [
        ("claude", "Bash Monitor Newer", {"command": "make"}, ["run make"]),
        ("claude", "PowerShell", {"command": "dir"}, ["run pwsh -Command dir"]),
        ("claude", "Write Edit MultiEdit", {"file_path": "a"}, ["write a"]),
        ("claude", "Read Artifact", {"file_path": "a"}, ["read a"]),
        ("claude", "NotebookEdit", {"notebook_path": "a"}, ["edit notebook a"]),
        ("claude", "Glob", {"pattern": "../up/**/*.py", "path": "src"}, ["read src/../up"]),
        ("claude", "Glob", {"pattern": "/etc/*", "path": "src"}, ["read /etc"]),
        ("claude", "Grep", {"pattern": "x", "output_mode": "content"}, ["read . and everything in it"]),
        ("claude", "Workflow", {"scriptPath": "a"}, ["read a"]),
        ("claude", "Projects", {"local_path": "a"}, ["read a"]),
        ("claude", "Artifact", {"file_paths": ["a", "b"], "out_dir": "c"}, ["read a", "read b", "write c"]),
        ("claude", "WebFetch", {"url": "https://a.example"}, ["open https://a.example"]),
        ("claude", "mcp__hub__get_issue", {}, ["call MCP tool hub/get_issue"]),
        ("claude", "TodoWrite Monitor", {}, []),
        ("codex", "view_image", {"path": "a"}, ["read a"]),
        ("codex", "mcp__hub__get_issue", {}, ["call MCP tool hub/get_issue"]),
        ("kiro", "execute_bash shell control_bash_process", {"command": "make"}, ["run make"]),
        ("kiro", "fs_write write fs_append str_replace", {"command": "create", "path": "a"}, ["write a"]),
        ("kiro", "delete_file", {"targetFile": "a"}, ["delete a"]),
        ("kiro", "read_file read_files", {"paths": ["a", "b"]}, ["read a", "read b"]),
        (
            "kiro",
            "fs_read read",
            {"operations": [{"mode": "Search", "path": "a"}, {"mode": "Image", "image_paths": ["b"]}]},
            ["read a and everything in it", "read b"],
        ),
        (
            "kiro",
            "use_aws aws",
            {"service_name": "s3api", "operation_name": "delete_bucket", "parameters": {"bucket": "b"}},
            ["run aws s3api delete-bucket --bucket b"],
        ),
        ("kiro", "@hub/get_issue mcp_hub_get_issue", {}, ["call MCP tool hub/get_issue"]),
    ],
)
def test_each_tool_becomes_its_actions(agent, tools, given, described):
    for tool in tools.split():
        assert [action.describe() for action in read(agent, tool, given).actions] == described


def test_every_path_of_a_patch_counts():
    assert read("codex", "apply_patch", {"command": PATCH}).actions == PATCHED
    assert read("codex", "Bash", {"command": f"apply_patch <<'EOF'\n{PATCH}\nEOF"}).actions[1:] == PATCHED
    with pytest.raises(ValueError, match="names no file"):
        read("codex", "apply_patch", {"command": "*** Begin Patch"})


def test_a_patch_after_a_cd_starts_in_that_folder():
    command = "cd '.claude' && apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: settings.json\nEOF"
    assert read("codex", "Bash", {"command": command}).actions[1].subject == ".claude/settings.json"


@pytest.mark.parametrize(("given", "kinds"), [({"type": "py"}, "py,pyi"), ({"type": "py", "glob": ".*"}, "")])
def test_a_grep_is_limited_to_its_type_unless_a_glob_widens_it(given, kinds):
    assert read("claude", "Grep", {"output_mode": "content", **given}).actions[0].extensions == kinds
