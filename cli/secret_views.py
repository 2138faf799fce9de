"""Secrets as a person reads about them."""

import time
from collections.abc import Iterable
from typing import Any

from broker.binding import with_default_port
from broker.errors import BrokerError
from cli import output

_NOT_HTTP = ("ssh-key", "postgres")


def table(secrets: Iterable[dict[str, Any]]) -> None:
    output.table(("NAME", "KIND", "VERSION", "GOES TO", "USED BY", "PROJECT", "LIMITS"), map(_row, secrets))


def hosts_of(secret: dict[str, Any]) -> list[str]:
    """A binding leaves out the port 443, which goes without saying only for HTTP."""
    hosts = secret.get("hosts", [])
    return (
        [with_default_port(host, 443) for host in hosts] if secret.get("kind") in _NOT_HTTP else list(hosts)
    )


def _has_expired(secret: dict[str, Any]) -> bool:
    return bool(secret["expires"] and secret["expires"] <= time.time())


def _limits(secret: dict[str, Any]) -> str:
    verb = "expired" if _has_expired(secret) else "expires"
    expiry = secret["expires"] and f"{verb} {output.moment(secret['expires'])}"
    return ", ".join(filter(None, (expiry, secret["rate"])))


def _of_its_kind(secret: dict[str, Any]) -> dict[str, object]:
    return {
        "Public key": secret["public_key"],
        "Host keys": output.counted(len(secret["host_keys"]), "pinned key") if secret["host_keys"] else None,
        "Role": secret["role"],
        "Database": secret["database"] or ("any that the role may use" if secret["role"] else None),
        "Grant": secret["grant"],
        "Token endpoint": secret["token_url"],
        "Client": secret["client_id"],
        "Scopes": " ".join(secret["scopes"]),
        "Parameters": ", ".join(secret["token_params"]),
        "App": secret["app_id"],
        "Installation": secret["installation"],
        "API": secret["api_url"],
        "Repositories": ", ".join(secret["repositories"]),
        "Permissions": ", ".join(secret["permissions"]),
    }


def _destination(secret: dict[str, Any]) -> str:
    places = [*hosts_of(secret), *(f"`{pin['pattern']}`" for pin in secret["pins"])]
    places += ["git signatures"] * secret["signs_commits"]
    return ", ".join(places) or ("AWS service endpoints" if secret["kind"] == "aws" else "nowhere yet")


def _row(secret: dict[str, Any]) -> tuple[object, ...]:
    if "problem" in secret:
        return (secret["name"], "damaged", "", secret["problem"], "", "", "")
    return (
        secret["name"],
        secret["kind"],
        secret["version"],
        _destination(secret),
        ", ".join(secret["used_by"]),
        secret["project"] or "",
        _limits(secret),
    )


def show(secret: dict[str, Any]) -> None:
    if "problem" in secret:
        raise BrokerError(secret["problem"])
    place = (
        f"the query parameter {secret['query']}"
        if secret["query"]
        else "the header " + " or ".join([secret["header"] or "Authorization", *secret["also_in"]])
    )
    output.facts(
        {
            "Name": secret["name"],
            "Kind": secret["kind"],
            "Variable": secret["variable"],
            "Project": secret["project"],
            "Imported from": secret["source"],
            "Version": f"{secret['version']}, stored {output.moment(secret['created'])}",
            "Goes to": _destination(secret),
            "Carried in": place if secret["kind"] in ("token", "oauth") and secret["hosts"] else None,
            **_of_its_kind(secret),
            "Limits": _limits(secret),
            "Access": secret["access"],
            "Injected as": "a file" if secret["inject_as"] else None,
            "Programs": ", ".join(dict.fromkeys(pin["path"] for pin in secret["pins"])),
            "Used by": ", ".join(secret["used_by"]),
            "Approved for": "; ".join(
                dict.fromkeys(
                    f"{one['command'] or one['variable']} in {one['project']}" for one in secret["consents"]
                )
            ),
        }
    )


def next_step(secret: dict[str, Any]) -> str:
    name = secret["name"]
    if _has_expired(secret):
        return f"It is still past its expiry, until you run `fb secret bind {name} --expires WHEN`."
    if secret["kind"] == "token" and not (secret["hosts"] or secret["pins"]):
        return f"Each use will ask, until you run `fb secret bind {name}` with --host or --inject-into."
    command = f"{secret['used_by'][0]} ..." if secret["used_by"] else f"-s {name} COMMAND"
    return f"It goes only to {_destination(secret)}. Use it with `fb secret run {command}`."
