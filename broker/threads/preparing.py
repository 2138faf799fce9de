"""Getting the disk ready for a lock: a thread's own, or the sibling that an injected command runs in."""

import asyncio
import secrets
import sys
from collections.abc import Mapping
from dataclasses import replace

from broker.child_environment import Variables
from broker.importing.references import Resolved
from broker.permissions.disk import Disk, project_rules
from broker.policy.context import Context, is_within
from broker.policy.rules import RuleSet
from broker.services import Services
from broker.threads import launching
from broker.threads.agents.furnishing import furnish
from broker.threads.agents.homes import Homes
from broker.threads.kit import Kit, java_trust_store
from broker.threads.notices import notices
from broker.threads.options import Options
from broker.threads.plan import Launch
from broker.threads.planning import Site
from broker.threads.running import Thread


async def prepare(thread: Thread, variables: Mapping[str, str], env_file: Resolved) -> Launch:
    services, options, kit = thread.services, thread.ticket.options, thread.kit
    kit.check_vacant()
    earlier = await report(services, thread.name, options.folders)  # of a launcher that was killed
    site, lent = _site(services, kit, options, variables), thread.variables_for(thread.lease, {})
    for variable, name in env_file.references.items():
        if loan := thread.lease.loans.get(name):
            lent.setdefault(variable, lent.get(loan.secret.variable))

    def off_the_loop() -> Launch:
        kit.prepare()
        environment = launching.environment(thread, kit, {**env_file.settings, **variables}, lent)
        homes = homes_of(services, kit, variables, (*site.written_by_agents, *site.secret_places))
        in_home, left_out = furnish(homes, thread.lease.program, environment, f"{kit.inside}/bin/fb")
        plan, hidden = services.threads.planner.plan(site, in_home)
        launch = launching.describe(thread, site, plan, environment)
        launch["notices"] = [*earlier, *notices(thread, hidden, left_out, env_file)]
        return launch

    return await asyncio.to_thread(off_the_loop)


async def prepare_sibling(
    thread: Thread, variables: Mapping[str, str], cwd: str, lent: Variables
) -> tuple[Launch, Kit]:
    """A second lock with the thread's folders and network limits, and none of its processes or its home."""
    services = thread.services
    kit = Kit(services.home, thread.name, sibling=secrets.token_hex(4))
    options = replace(thread.ticket.options, publish=(), variables=())
    site = _site(services, kit, options, variables)

    def off_the_loop() -> Launch:
        kit.prepare()
        plan, _hidden = services.threads.planner.plan(site, [])
        return launching.describe(thread, site, plan, launching.environment(thread, kit, variables, lent))

    launch = await asyncio.to_thread(off_the_loop)
    if any(is_within(cwd, folder) for folder in (*options.folders, *options.reads)):
        launch["orders"]["cwd"] = launch["orders"]["environment"]["PWD"] = cwd
    return launch, kit


async def report(services: Services, name: str, folders: tuple[str, ...]) -> list[str]:
    """What the thread's last run left behind, if nobody has been told yet."""
    kit = Kit(services.home, name)
    return await asyncio.to_thread(services.threads.planner.report, kit, *_host_view(services, folders))


def homes_of(services: Services, kit: Kit, variables: Mapping[str, str], untrusted: tuple[str, ...]) -> Homes:
    kit.check_vacant()
    seen_as = services.user_home if sys.platform == "linux" else kit.home
    return Homes(services.user_home, kit.home, seen_as, variables, untrusted)


def _site(services: Services, kit: Kit, options: Options, variables: Mapping[str, str]) -> Site:
    written_by_agents = tuple(sorted({*services.threads.writable_folders(), *options.folders}))
    bundle = launching.trust_bundle(services)
    java = services.bundles.publish(java_trust_store(bundle), ".p12")
    return Site(
        options, kit, *_host_view(services, options.folders), variables, written_by_agents, bundle, java
    )


def _host_view(services: Services, folders: tuple[str, ...]) -> tuple[Context, tuple[RuleSet, ...]]:
    context = Context(
        folders[0], folders, services.user_home, Disk(), (services.home.root, *services.key_files)
    )
    layers = (services.gate.rulebook.settings.rules, *project_rules(folders))
    return context, tuple(layer.denies for layer in layers)
