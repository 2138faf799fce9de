"""Working out a thread's plan from its options and the disk. Runs off the event loop."""

import os
import shutil
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from broker.errors import BrokerError, Refusal
from broker.policy.actions import Action
from broker.policy.context import Context, is_within
from broker.policy.rules import RuleSet
from broker.policy.targets import restrictions
from broker.roots import SYSTEM_BUNDLES
from broker.threads import aftermath, files, git_config, protection, repository, toolchains
from broker.threads.kit import Kit
from broker.threads.options import Options
from broker.threads.plan import GIT_CONFIGS, Mount, Plan
from broker.threads.survey import Finding, Survey

_SYSTEM = {
    "linux": ("/usr", "/etc", "/opt", "/sys", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store",
              "/snap"),
    "darwin": ("/usr", "/bin", "/sbin", "/opt", "/System/Library", "/System/Cryptexes", "/Library/Developer",
               "/Library/Frameworks", "/Applications/Xcode.app", "/private/etc", "/private/var/db/timezone"),
}  # fmt: skip
_NEVER_SHOWN = ("/proc", "/dev", "/run", "/sys", "/var/run")
# Only root can read these, and in a thread of root's, so could the agent.
_SYSTEM_SECRETS = (
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssl/private",
    "/etc/ssh",
)
_ROOTS_SWITCHES = ("/proc/sys", "/proc/sysrq-trigger", "/proc/acpi", "/proc/scsi", "/proc/fs")
_USER_FOR_ROOT = (1000, 1000)
_HOME_SECRETS = (".ssh", ".aws", ".gnupg")
_SHARED_WITH_ALL = ("/tmp", "/var", "/var/tmp", "/private/tmp")
_MAX_SURVEYS = 32


@dataclass(frozen=True)
class Site:
    """All that a plan is made from."""

    options: Options
    kit: Kit
    context: Context  # as rules see the host
    denies: tuple[RuleSet, ...]
    variables: Mapping[str, str]
    written_by_agents: tuple[str, ...]  # the folders of every thread
    trust_bundle: str
    java_trust_store: str

    @property
    def secret_places(self) -> list[str]:
        return [*self.context.protected, *(f"{self.context.home}/{name}" for name in _HOME_SECRETS)]


def check_folder(folder: str, home: str, fb_home: str) -> None:
    if not os.path.isdir(folder):
        raise BrokerError(f"{folder} is not a folder")
    if os.path.realpath(folder) != folder:
        raise Refusal(f"{folder} has become a link to {os.path.realpath(folder)}; name the folders again")
    for what, guarded in (("your home", os.path.realpath(home)), ("FB_HOME", os.path.realpath(fb_home))):
        if is_within(guarded, folder.rstrip("/")):
            raise Refusal(f"{folder} contains {what}, so no thread gets it; start in a project's folder")
    closed = (os.path.realpath(fb_home), *_NEVER_SHOWN, *(f"{home}/{name}" for name in _HOME_SECRETS))
    is_closed = any(is_within(folder, place) for place in closed) and not is_within(folder, "/run/media")
    if is_closed or folder in _SHARED_WITH_ALL:
        raise Refusal(f"{folder} holds credentials or the system's sockets, so no thread gets it")


class Planner:
    def __init__(self) -> None:
        self._surveys: dict[object, Survey] = {}
        self._turn = threading.Lock()

    def plan(self, site: Site, in_home: list[Mount]) -> tuple[Plan, list[str]]:
        """The plan, and the files that rules hide."""
        options, kit, home = site.options, site.kit, site.context.home
        checkouts = [found for folder in options.folders if (found := repository.checkout_at(folder))]
        plan = Plan([Mount(folder, folder, True) for folder in options.folders])
        plan.mounts += [Mount(folder, folder) for folder in options.reads if folder not in options.folders]
        for common in {checkout.common for checkout in checkouts if not plan.is_writable(checkout.common)}:
            check_folder(common, home, site.context.protected[0])
            plan.mounts.append(Mount(common, common, True))
        _add_system(plan, site)
        plan.mounts += in_home if sys.platform == "linux" else []  # Seatbelt cannot move a folder.
        _add_programs(plan, site)
        for path in (*site.secret_places, *_SYSTEM_SECRETS):
            if path in site.secret_places or os.access(path, os.R_OK):
                protection.hide(plan, kit, path)

        first = checkouts[0] if checkouts else None
        settings = git_config.host_settings(options.folders[0], first.common if first else "", home)
        kit.write("gitconfig", settings.text)
        findings = self._survey((*options.folders, *options.reads), site.context, site.denies)
        protection.protect(plan, kit, findings, checkouts, settings.controlling)
        _make_mount_points(plan, kit, home)
        return plan, [path for kind, path in findings if kind == "denied"]

    def report(self, kit: Kit, context: Context, denies: tuple[RuleSet, ...]) -> list[str]:
        if not os.path.exists(kit.baseline):
            return []
        folders = aftermath.surveyed_folders(kit)
        checkouts = [found for folder in folders if (found := repository.checkout_at(folder))]
        outside = {checkout.common for checkout in checkouts}
        findings = self._survey(tuple(folder for folder in folders if folder not in outside), context, denies)
        harmless = {path for common in outside for path in repository.worktree_pointers(common)}
        return aftermath.report(kit, protection.run_by_host(findings, checkouts), harmless)

    def _survey(
        self, folders: tuple[str, ...], context: Context, denies: tuple[RuleSet, ...]
    ) -> list[Finding]:
        def is_denied(path: str, is_folder: bool) -> bool:
            hits = restrictions(_ANY_READ, [context.names(path)], denies)
            # A folder whose rule has exceptions is looked into instead.
            return any(not (is_folder and hit.rule.exclude) for hit in hits)

        findings: list[Finding] = []
        with self._turn:
            for folder in dict.fromkeys(folders):
                key = (folder, context.anchors, denies)
                survey = self._surveys.pop(key) if key in self._surveys else Survey(folder, is_denied)
                self._surveys[key] = survey  # Last in the order, so that the least used goes first.
                findings += survey.findings()
            while len(self._surveys) > _MAX_SURVEYS:
                del self._surveys[next(iter(self._surveys))]
        return findings


_ANY_READ = Action.file("read", "")


def _add_system(plan: Plan, site: Site) -> None:
    kit = site.kit
    for path in _SYSTEM[sys.platform]:
        if os.path.islink(path):
            plan.links[path] = os.readlink(path)
        elif os.path.isdir(path):
            plan.mounts.append(Mount(path, path))
    plan.mounts += [Mount(kit.home if kit.lasts else "", site.context.home, True), Mount(kit.run, kit.inside)]
    if sys.platform != "linux":
        return
    plan.mounts.append(Mount(kit.git, GIT_CONFIGS, True))
    if os.getuid() == 0:
        # The kernel lets root's uid write here without any capability, and core_pattern alone is a way out.
        plan.mounts += [Mount(path, path) for path in _ROOTS_SWITCHES if os.path.exists(path)]
    # As uid 0, an agent could not start a sandbox of its own.
    uid, gid = plan.user = (os.getuid(), os.getgid()) if os.getuid() else _USER_FOR_ROOT
    name = site.variables.get("USER", "").partition(":")[0].partition("\n")[0] or "user"
    # First, because a user from a directory service is not in the file.
    entry = f"{name}:x:{uid}:{gid}::{site.context.home}:/bin/sh\n"
    kit.write("passwd", entry + Path("/etc/passwd").read_text(errors="surrogateescape"))
    for name in ("resolv.conf", "hosts", "nsswitch.conf", "passwd"):
        if os.path.lexists(f"/etc/{name}"):
            real = os.path.realpath(f"/etc/{name}")
            if plan.shows(real):
                plan.replaced[real] = f"{kit.inside}/{name}"
            else:  # It leads into /run, which the thread has empty.
                plan.mounts.append(Mount(f"{kit.run}/{name}", real))


def _add_programs(plan: Plan, site: Site) -> None:
    home, search_path = site.context.home, site.variables.get("PATH", os.defpath)
    own = toolchains.own_code()
    on_path = toolchains.needed_for(search_path, home, site.written_by_agents)
    pythons = toolchains.pythons_of(site.options.folders, home, site.written_by_agents)
    for path in sorted({*own, *on_path, *pythons}, key=len):
        through_link = any(is_within(path, link) for link in plan.links)
        mount, real = plan.mount_at(path), os.path.realpath(path)
        guarded = (home, os.path.realpath(home), *site.secret_places)
        too_much = any(is_within(place, real.rstrip("/")) or is_within(real, place) for place in guarded[2:])
        if is_within(guarded[1], real.rstrip("/")) or too_much or is_within(path, "/run/user"):
            continue
        if not through_link and (mount is None or mount.target == home):
            plan.mounts.append(Mount(path, path))
            for name in toolchains.CREDENTIAL_FILES:
                protection.hide(plan, site.kit, f"{path}/{name}")
    for path in own:
        protection.freeze(plan, path)  # The broker runs it, outside.

    java = shutil.which("java", path=search_path)
    java_homes = [
        site.variables.get("JAVA_HOME"),
        java and os.path.dirname(os.path.dirname(os.path.realpath(java))),
    ]
    stores = {f"{folder}/lib/security/cacerts": site.java_trust_store for folder in java_homes if folder}
    for path, shown in (dict.fromkeys(SYSTEM_BUNDLES, site.trust_bundle) | stores).items():
        if sys.platform == "linux" and os.path.isfile(path) and plan.shows(os.path.realpath(path)):
            plan.replaced[os.path.realpath(path)] = site.kit.share(shown)


def _make_mount_points(plan: Plan, kit: Kit, home: str) -> None:
    """Bubblewrap would follow a link that the agent left in its home, and create things outside."""
    for mount in plan.mounts:
        if is_within(mount.target, home) and mount.target != home:
            files.clear_path(kit.home, mount.target.removeprefix(home), folder=os.path.isdir(mount.source))
