"""Which of a user's variables enter a thread. The launcher imports this."""

_PASSED_IN = {
    "PATH", "USER", "LOGNAME", "SHELL", "EDITOR", "VISUAL", "PAGER", "LANG", "LANGUAGE", "TZ", "CI",
    "TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "DO_NOT_TRACK",
    "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "JAVA_HOME", "GOROOT", "RUSTUP_TOOLCHAIN",
    "AWS_REGION", "AWS_DEFAULT_REGION",
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
}  # fmt: skip


def is_passed_in(name: str) -> bool:
    return name in _PASSED_IN or name.startswith("LC_")
