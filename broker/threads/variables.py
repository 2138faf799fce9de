"""Which of a user's variables enter a thread. The launcher imports this."""

_PASSED_IN = {
    "PATH", "USER", "LOGNAME", "SHELL", "EDITOR", "VISUAL", "PAGER", "LANG", "LANGUAGE", "TZ", "CI",
    "TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "DO_NOT_TRACK",
    "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "JAVA_HOME", "GOROOT", "RUSTUP_TOOLCHAIN",
    "RUSTUP_HOME", "AWS_REGION", "AWS_DEFAULT_REGION",
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
    # Agents' settings that hold no credential. An opt-out from telemetry must not get lost.
    "ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL", "OPENAI_BASE_URL", "CLAUDE_CODE_USE_BEDROCK", "AWS_PROFILE",
    "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER",
}  # fmt: skip
# The broker copies settings from these. Inside, each agent finds them in its usual folder.
AGENT_FOLDERS = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "KIRO_HOME")


def is_passed_in(name: str) -> bool:
    return name in _PASSED_IN or name in AGENT_FOLDERS or name.startswith(("LC_", "CLAUDE_CODE_DISABLE_"))
