"""Tokens in the MCP settings of agents and editors. fb only reads those files."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from broker.binding import VARIABLE
from broker.errors import BrokerError
from broker.importing.classifying import Candidate, classify
from broker.importing.entries import Entry
from broker.importing.recognising import is_secret
from broker.providers import Providers
from cli.importing.batches import Batch

IN_HOME = (
    ".claude.json",
    ".codex/config.toml",
    ".kiro/settings/mcp.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".codeium/windsurf/mcp_config.json",
    ".config/Code/User/mcp.json",
    ".config/Claude/claude_desktop_config.json",
    "Library/Application Support/Code/User/mcp.json",
    "Library/Application Support/Claude/claude_desktop_config.json",
)
IN_PROJECT = (
    ".mcp.json",
    ".codex/config.toml",
    ".kiro/settings/mcp.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".vscode/mcp.json",
)
_MAX_BYTES = 64 << 20  # Claude Code keeps its history in the same file.
_SECTIONS = ("mcpServers", "mcp_servers", "servers")
_EXPANDED = re.compile(r"\$\{|^\$\w+$")
_AUTH_SCHEME = re.compile(r"^(Bearer|Token) +", re.IGNORECASE)


def search(path: str, label: str, providers: Providers) -> tuple[list[Batch], list[str]]:
    """A batch for each server that has tokens, and lines about those that cannot be imported."""
    batches, left = [], []
    for key, name, server in _servers(_load(path, label)):
        where = f"{label}, server {name}"
        try:
            in_variables = list(_in_variables(server, providers))
            in_headers = list(_in_headers(name, server, providers))
        except (BrokerError, ValueError):
            left.append(f"{where}: a token that fb cannot bind; store it with `fb secret set`")
            continue
        if in_variables or in_headers:
            advice = _http_advice if in_headers else _stdio_advice
            found = in_variables + in_headers
            batches.append(Batch(where, found, None, f"{path}#{key}/{name}", partial(advice, found)))
        arguments = server.get("args")
        words = " ".join(map(str, [_url(server), *(arguments if isinstance(arguments, list) else ())]))
        if is_secret(Entry("", words, 0), providers) and not _EXPANDED.search(words):
            left.append(
                f"{where}: its URL or arguments seem to hold a credential, which fb cannot take from there"
            )
    return batches, left


def _load(path: str, label: str) -> Any:
    if os.path.getsize(path) > _MAX_BYTES:
        raise BrokerError(f"{label}: it is larger than {_MAX_BYTES >> 20} MiB")
    try:
        with open(path, encoding="utf-8-sig") as file:
            return (tomllib.loads if path.endswith(".toml") else json.loads)(file.read() or "{}")
    except (ValueError, RecursionError):
        raise BrokerError(f"{label}: it is not plain JSON or TOML") from None


def _servers(settings: Any) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    for key, scope in [("", settings), *_table(settings, "projects").items()]:
        for section in _SECTIONS:
            servers = _table(scope, section).items()
            yield from ((key, name, server) for name, server in servers if isinstance(server, dict))


def _in_variables(server: Mapping[str, Any], providers: Providers) -> Iterator[Candidate]:
    values = _literals(server, "env")
    for variable, value in values.items():
        if VARIABLE.fullmatch(variable) and is_secret(Entry(variable, value, 0), providers):
            yield classify(variable, value, providers, values, {})


def _in_headers(name: str, server: Mapping[str, Any], providers: Providers) -> Iterator[Candidate]:
    headers = _literals(server, "headers") | _literals(server, "http_headers")
    tokens = {
        header: text for header, text in headers.items() if is_secret(Entry(header, text, 0), providers)
    }
    for header, text in tokens.items():
        url, token = urlsplit(_url(server)), _AUTH_SCHEME.sub("", text.strip())
        if " " in token:  # Basic, say, which a client would not encode again
            raise ValueError
        words = ("MCP", name, header if len(tokens) > 1 else "TOKEN")
        variable = re.sub(r"[^A-Z0-9]+", "_", "_".join(words).upper())
        changes = {"hosts": [f"{url.scheme}://{url.netloc}"], "header": header}
        yield classify(variable, token, providers, {}, changes)


def _stdio_advice(_candidates: Sequence[Candidate], names: Sequence[str]) -> str:
    options = " ".join(f"-s {name}" for name in names)
    return f"delete it from `env`, and start the server with `fb secret run {options} -- COMMAND`"


def _http_advice(candidates: Sequence[Candidate], names: Sequence[str]) -> str:
    variables = " and ".join(f"${{{candidate.variable}}}" for candidate in candidates)
    options = " ".join(f"-s {name}" for name in names)
    return f"have the header read {variables}, and start the agent with `fb thread run {options}`"


def _url(server: Mapping[str, Any]) -> str:
    return str(server.get("url") or server.get("httpUrl") or server.get("serverUrl") or "")


def _literals(server: Mapping[str, Any], key: str) -> dict[str, str]:
    texts = _table(server, key).items()
    return {name: text for name, text in texts if isinstance(text, str) and not _EXPANDED.search(text)}


def _table(parent: Any, key: str) -> dict[str, Any]:
    found = parent.get(key) if isinstance(parent, dict) else None
    return found if isinstance(found, dict) else {}
