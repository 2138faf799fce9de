"""The logins that programs keep in the home folder: gh's, SSH keys, and files that fb only points at."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from broker.credentials.kinds import KINDS
from broker.errors import BrokerError
from broker.importing.classifying import SSH_KEY, classify
from broker.importing.recognising import is_private_key
from broker.policy.yaml_tree import SettingsError, read_tree
from broker.providers import Providers
from broker.threads.files import read_plain
from cli.importing.batches import Batch

_MAX_BYTES = 1 << 20
_GH_SECONDS = 60  # The system's key store may ask a person first.
_GH_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
# With what shows that each holds a credential.
_OTHER_FILES = {
    ".aws/credentials": r"(?i)aws_secret_access_key",
    ".git-credentials": r"://.+:.+@",
    ".config/git/credentials": r"://.+:.+@",
    ".netrc": r"\bpassword\s",
    ".pgpass": r"(?m)^[^#].*:.+",
    ".npmrc": r"_(authToken|auth|password)\s*=\s*[^$\s]",
    ".pypirc": r"password\s*[=:]",
    ".docker/config.json": r'"auth"\s*:\s*"[^"]',
    ".cargo/credentials.toml": r"token\s*=",
    ".kube/config": r"client-key-data|token:",
}


def gh_logins(home: str, providers: Providers) -> Iterator[Batch]:
    """The active account of each host that gh is logged in to."""
    settings = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    path = f"{os.environ.get('GH_CONFIG_DIR') or f'{settings}/gh'}/hosts.yml"
    try:
        hosts = {host: node.fields() for host, node in read_tree(_text_of(path)).fields().items()}
    except SettingsError:
        raise BrokerError(f"{path}: it is not valid YAML") from None
    for host, login in hosts.items():
        token = login["oauth_token"].text if "oauth_token" in login else _token_from_gh(host)
        if not token:
            continue
        if host == "github.com":
            candidate = classify("GITHUB_TOKEN", token, providers, {}, {})
        elif host.endswith(".ghe.com"):  # gh treats these as it does github.com.
            candidate = classify("GH_TOKEN", token, providers, {}, {"hosts": [host, f"api.{host}"]})
        else:
            candidate = classify("GH_ENTERPRISE_TOKEN", token, providers, {}, {"hosts": [host]})
        advice = f"`gh auth token` prints it, until you run `gh auth logout --hostname {host}`"
        yield Batch(f"gh's login to {host}", [candidate], None, f"{host}/gh", partial(_as_is, advice))


def ssh_keys(home: str, providers: Providers) -> tuple[list[Batch], list[str]]:
    """Those that fb can hold, and lines about the rest."""
    batches, left = [], []
    for path in sorted(Path(home, ".ssh").glob("*")):
        text, label = _text_of(str(path)), f"~/.ssh/{path.name}"
        if not is_private_key(text):
            continue
        variable = "SSH_" + re.sub(r"[^A-Z0-9]", "_", path.name.upper())[:64]
        candidate = classify(variable, text, providers, {}, {}) if SSH_KEY in KINDS else None
        if candidate and candidate.kind == SSH_KEY:
            batches.append(Batch(label, [candidate], None, str(path)))
        else:
            left.append(f"{label}: an SSH private key, which fb cannot hold")
    return batches, left


def other_files(home: str) -> list[str]:
    holding = (name for name, sign in _OTHER_FILES.items() if re.search(sign, _text_of(f"{home}/{name}")))
    return [f"~/{name}: holds credentials; delete each once it works through fb" for name in holding]


def _token_from_gh(host: str) -> str:
    gh = shutil.which("gh")
    if gh is None:
        return ""
    # gh would print a variable's token, or a placeholder, in place of the stored one.
    variables = {name: value for name, value in os.environ.items() if name not in _GH_VARIABLES}
    try:
        done = subprocess.run(
            [gh, "auth", "token", f"--hostname={host}"],
            env=variables,
            capture_output=True,
            timeout=_GH_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BrokerError(f"gh: no token for {host} within {_GH_SECONDS} seconds") from None
    return done.stdout.decode(errors="replace").strip() if done.returncode == 0 else ""


def _text_of(path: str) -> str:
    return (read_plain(os.path.realpath(path), _MAX_BYTES) or b"").decode(errors="replace")


def _as_is(advice: str, _names: Sequence[str]) -> str:
    return advice
