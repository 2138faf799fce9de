"""A plan as bubblewrap's arguments. No I/O. The launcher's warden adds the plan's covers."""

from broker.threads.plan import Plan

_ISOLATION = (
    "--unshare-user --unshare-pid --unshare-ipc --unshare-net --unshare-uts --unshare-cgroup-try "
    "--cap-drop ALL --die-with-parent --as-pid-1 --chdir /"
)
_FRESH = "--proc /proc --dev /dev --perms 1777 --tmpfs /tmp --perms 1777 --tmpfs /var/tmp"


def arguments(plan: Plan) -> list[str]:
    words = [*_ISOLATION.split(), *_FRESH.split(), "--uid", str(plan.user[0]), "--gid", str(plan.user[1])]
    for path, target in plan.links.items():
        words += ("--symlink", target, path)
    for mount in sorted(plan.mounts, key=lambda mount: len(mount.target)):
        option = "--bind" if mount.writable else "--ro-bind"
        words += (option, mount.source, mount.target) if mount.source else ("--tmpfs", mount.target)
    return [*words, "--remount-ro", "/", "--"]
