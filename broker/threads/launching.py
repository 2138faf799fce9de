"""Turning a plan into what the launcher needs: a command line, listeners, an environment and a probe."""

import os
import socket
import sys
from collections.abc import Iterable, Mapping
from typing import Any, cast

from broker.child_environment import Variables
from broker.credentials.kinds import kind_named
from broker.home import THREAD_DOOR
from broker.hosts import Origin, as_address, is_loopback
from broker.roots import system_roots
from broker.services import Services
from broker.threads import bubblewrap, files, sandbox, seatbelt
from broker.threads.kit import NAME_SERVER, Kit
from broker.threads.launcher import inside
from broker.threads.plan import Launch, Plan
from broker.threads.planning import Site
from broker.threads.running import Thread
from broker.threads.variables import AGENT_FOLDERS

# Above the range that the kernel hands out, and far from those that people choose.
_PROXY_PORT, _REDIRECT_PORT = 61_080, 61_081
# Imported and not run as a file, so that its compiled form is used.
_START = f"import sys; sys.path.append({os.path.dirname(inside.__file__)!r}); import inside; inside.run()"
_FIRST_PROCESS = (sys.executable, "-I", "-S", "-X", "utf8", "-c", _START)


def proxy_port() -> int:
    if sys.platform == "linux":
        return _PROXY_PORT
    with socket.create_server(("127.0.0.1", 0)) as free:  # macOS has no network of the thread's own.
        return int(free.getsockname()[1])


def trust_bundle(services: Services) -> str:
    return services.bundles.extending(system_roots())


def environment(thread: Thread, kit: Kit, variables: Mapping[str, str], lent: Variables) -> dict[str, str]:
    """`variables` have passed the launcher's allow-list."""
    services = thread.services
    own = {
        "HOME": services.user_home if sys.platform == "linux" else kit.home,
        "TMPDIR": "/tmp" if sys.platform == "linux" else kit.home,
        "PATH": f"{kit.inside}/bin:{variables.get('PATH', os.defpath)}",
        "PWD": thread.ticket.cwd,
        "GIT_CONFIG_SYSTEM": f"{kit.inside}/gitconfig",
        "AWS_EC2_METADATA_DISABLED": "true",
        "FB_THREAD": thread.name,
        THREAD_DOOR: f"{kit.inside}/door.sock",
    }
    merged = {**variables, **dict.fromkeys(AGENT_FOLDERS), **lent, **own}
    return {name: kit.share(value) for name, value in merged.items() if value is not None}


def describe(thread: Thread, site: Site, plan: Plan, variables: dict[str, str]) -> Launch:
    options, kit = site.options, site.kit
    listeners = [("proxy", "127.0.0.1", thread.ticket.proxy_port)]
    if sys.platform == "linux":
        listeners += [
            ("redirect", "127.0.0.1", _REDIRECT_PORT),
            ("names", NAME_SERVER, 53),
            *_host_ports(thread),
        ]
        wall = bubblewrap.arguments(plan)
    else:
        ports = [thread.ticket.proxy_port, *(port for host, port in options.reachable if is_loopback(host))]
        wall = ["-p", seatbelt.profile(plan, kit.door, ports, options.publish)]
    probe = {
        "read_only": [
            "/",
            "/usr",
            "/etc",
            "/proc/sys/kernel/core_pattern",
            kit.inside,
            *plan.read_only - plan.replaced.keys(),
        ],
        "absent": _identities([*site.secret_places, thread.services.home.vault, *plan.hidden]),
        "same": [_folder_identity(folder) for folder in (*plan.writable_folders(), *options.reads)],
    }
    return Launch(
        thread=thread.name,
        sandbox=[sandbox.program(), *wall, *_FIRST_PROCESS],
        door=kit.door,
        listeners=listeners,
        redirect_port=_REDIRECT_PORT,
        publish=list(options.publish) if sys.platform == "linux" else [],
        covers=plan.covers(),
        orders={
            "probe": probe,
            "host_port": thread.services.proxy_port,
            "cwd": thread.ticket.cwd,
            "environment": variables,
        },
        variables=list(options.variables),
        notices=[],
    )


def unlocked(cwd: str, variables: dict[str, str]) -> Launch:
    """For an injected command whose caller is in no thread."""
    orders = {"probe": None, "cwd": cwd, "environment": variables}
    nothing: dict[str, Any] = {
        name: [] for name in ("listeners", "publish", "covers", "variables", "notices")
    }
    return cast(Launch, {"thread": "", "sandbox": list(_FIRST_PROCESS), "orders": orders, **nothing})


def _host_ports(thread: Thread) -> list[tuple[str, str, int]]:
    """A listener inside for each port of the host's loopback that was opened or has a secret bound to it."""
    bound = (
        origin
        for loan in thread.lease.loans.values()
        for origin in loan.secret.binding.origins
        if loan.covers(origin) or kind_named(loan.secret.kind).is_dialled_by_client
    )
    reached = (Origin("https", host, port) for host, port in sorted(thread.limits.reach))
    places = {
        (str(as_address(origin.host) or "127.0.0.1"), origin.port): f"{origin.bracketed_host}:{origin.port}"
        for origin in (*reached, *bound)
        if is_loopback(origin.host) and "*" not in origin.host
    }
    return [(authority, address, port) for (address, port), authority in places.items()]


def _folder_identity(path: str) -> str:
    """Another thread may write its parent, and put a link in its place while this one starts."""
    with files.exact_folder(path) as folder:
        status = os.fstat(folder)
    return f"{status.st_dev} {status.st_ino} {path}"


def _identities(paths: Iterable[str]) -> list[str]:
    found = ((path, os.stat(path)) for path in paths if os.path.exists(path))
    return [f"{status.st_dev} {status.st_ino} {path}" for path, status in found]
