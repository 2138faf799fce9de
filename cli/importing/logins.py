"""The logins that programs keep in the home folder: gh's, SSH keys, and files that fb only points at."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from broker.credentials import private_keys
from broker.credentials.kinds import first_binding
from broker.credentials.ssh.purposes import PORT
from broker.errors import BrokerError
from broker.hosts import Origin
from broker.importing.classifying import SSH_KEY, Candidate, classify
from broker.importing.recognising import is_private_key
from broker.policy.yaml_tree import SettingsError, read_tree
from broker.providers import Providers
from broker.threads.files import read_plain
from cli.importing.batches import Batch
from cli.ssh_keys import known_keys, usual_files

_MAX_BYTES = 1 << 20
_GH_SECONDS = 60  # The system's key store may ask a person first.
_GH_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
# A key that is found is bound to those of these that ssh knows. Any other host may be a server with a shell.
_GIT_HOSTS = (
    *(Origin("https", host, PORT) for host in ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org")),
    Origin("https", "ssh.dev.azure.com", PORT),
    Origin("https", "ssh.github.com", 443),
)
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
    usable, left = {}, []
    for path in sorted(Path(home, ".ssh").glob("*")):
        if is_private_key(text := _text_of(str(path))):
            if objection := _objection_to(text):
                left.append(f"~/.ssh/{path.name}: an SSH private key; {objection}")
            else:
                usable[path] = text
    pins = {origin: known_keys(origin, usual_files(home)) for origin in _GIT_HOSTS if usable}
    hosts = [origin for origin, keys in pins.items() if keys]
    binding = replace(
        first_binding(SSH_KEY, "", providers),
        hosts=tuple(map(str, hosts)),
        host_keys=tuple(key for origin in hosts for key in pins[origin]),
    )
    batches = []
    for path, text in usable.items():
        variable = "SSH_" + re.sub(r"[^A-Z0-9]", "_", path.name.upper())[:64]
        signs = not hosts or _is_gits_signing_key(path, home)
        candidate = Candidate(variable, text, SSH_KEY, replace(binding, signs_commits=signs))
        note = f" (for {', '.join([origin.host for origin in hosts] + ['git signatures'] * signs)})"
        batches.append(Batch(f"~/.ssh/{path.name}", [candidate], None, str(path), _about_key, note=note))
    return batches, left


def _is_gits_signing_key(path: Path, home: str) -> bool:
    """git's setting is either one of the key's two files, or its public half."""
    git = shutil.which("git")
    asked = git and subprocess.run([git, "config", "--global", "user.signingKey"], capture_output=True)
    named = os.fsdecode(asked.stdout).strip() if asked else ""
    public = _text_of(f"{path}.pub").split()[1:2]
    as_path = f"{home}/{named[2:]}" if named.startswith("~/") else named
    return as_path.removesuffix(".pub") == str(path) or any(half in named for half in public)


def _objection_to(text: str) -> str:
    try:
        private_keys.load(private_keys.tidy(text.encode()), checked_before=True)
    except private_keys.Encrypted:
        return "" if sys.stdin.isatty() else "run this in a terminal, to be asked its passphrase"
    except BrokerError as error:
        return str(error)
    return ""


def _about_key(names: Sequence[str]) -> str:
    return (
        f"`fb secret bind {names[0]} --host HOST...` sets its hosts; keep a backup, since fb never exports it"
    )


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
