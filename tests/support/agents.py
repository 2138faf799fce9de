"""The real Claude Code and Codex, set up for one unattended run against a `Model` at `url`.

`command` and `variables` are apart from `running`, so that a test can start them under `fb thread run`.
"""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.model import Use
from tests.support.programs import need

DUMMY_KEY = "not-a-real-key"


class Agent:
    name: str
    key_variable: str
    command: list
    variables: dict

    @contextmanager
    def running(self, fb):
        """The agent works in fb's project during the block, and must then end well."""
        with subprocess.Popen(
            self.command,
            env=fb.env | self.variables | {self.key_variable: DUMMY_KEY},
            cwd=fb.work,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            try:
                yield
                printed = process.communicate(timeout=120)[0]
            finally:
                process.terminate()
        assert process.returncode == 0, printed


class Claude(Agent):
    name = "claude"
    key_variable = "ANTHROPIC_API_KEY"
    _TOOLS = "Bash,Monitor,Read,Write,Edit,NotebookEdit,Glob,Grep"

    def __init__(self, url, trust_every_tool=True):
        # Bypass mode refuses to start as root, so the tools are trusted by name.
        trust = ["--allowedTools", self._TOOLS] if trust_every_tool else []
        mode = "dontAsk" if trust_every_tool else "default"
        self.command = [need("claude"), "--print", "go", "--permission-mode", mode, *trust]
        self.variables = {
            "ANTHROPIC_BASE_URL": url,
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_TELEMETRY": "1",
        }

    @staticmethod
    def shell(text):
        return Use("Bash", {"command": text})

    @staticmethod
    def write(path, line):
        return Use("Write", {"file_path": str(path), "content": f"{line}\n"})


class Codex(Agent):
    name = "codex"
    key_variable = "OPENAI_API_KEY"

    def __init__(self, url, user_home):
        folder = Path(user_home) / ".codex"
        folder.mkdir(exist_ok=True)
        (folder / "config.toml").write_text(_CODEX_CONFIG.format(url=url, key=self.key_variable))
        self.command = [
            *(
                need("node"),
                need("codex"),
                "exec",
                "--skip-git-repo-check",
                "--dangerously-bypass-hook-trust",
            ),
            *(
                "--dangerously-bypass-approvals-and-sandbox",
                "--disable",
                "apps",
                "--disable",
                "plugins",
                "go",
            ),
        ]
        self.variables = {}

    @staticmethod
    def shell(text):
        return Use("exec_command", {"cmd": text, "login": False})

    @staticmethod
    def write(path, line):
        return Use("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\n")


_CODEX_CONFIG = """\
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "{key}"
wire_api = "responses"
supports_websockets = false
request_max_retries = 0
"""
