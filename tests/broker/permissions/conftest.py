import asyncio
from functools import partial
from pathlib import Path

import pytest

from broker.core import Broker
from broker.home import Home
from broker.permissions import changes
from broker.permissions.callers import Caller, ThreadRules
from broker.permissions.disk import Disk
from broker.permissions.gate import Unanswered
from broker.policy.actions import Action
from broker.policy.context import Context
from broker.policy.editing import add_rules, set_switch
from broker.policy.rules import Rule
from broker.provisioning import create_vault
from vault import audit_query
from vault.sealing import new_key
from vault.slots import KEY_FILE, SlotKey
from vault.store import Vault


class Scene:
    """A broker in this process, with no doors."""

    def __init__(self, broker, folder):
        self.broker, self.folder = broker, folder
        self.gate = broker.services().gate

    def caller(self, project="project", thread=None, interactive=True, **context):
        work = str(self.folder / project)
        where = Context(work, (work,), str(self.folder), Disk(), in_thread=bool(thread), **context)
        return Caller(
            {"thread": thread} if thread else {},
            where,
            (),
            thread and ThreadRules(thread, self.gate.rulebook),
            interactive,
        )

    async def add_rule(self, effect, capability, pattern):
        rules = [Rule(effect, capability, (pattern,))]
        await changes.change_rules(self.broker, "test", partial(add_rules, rules=rules))

    def effect(self, caller, command):
        return self.gate.decide(caller, Action.shell(command)).effect

    async def permit(self, caller, command, wait=0):
        await self.gate.permit(caller, [self.gate.decide(caller, Action.shell(command))], wait)

    async def ask(self, caller, command):
        """Queue a question without waiting for it, and return its id."""
        with pytest.raises(Unanswered) as refused:
            await self.permit(caller, command)
        return refused.value.approval_id

    async def wait_for(self, caller, command, callers=1):
        """Returns the question's id, and a task for each caller."""
        approval = self.gate.approvals.get(await self.ask(caller, command))
        tasks = [asyncio.create_task(self.permit(caller, command, 30)) for _ in range(callers)]
        for _ in range(10_000):
            if approval.waiting == callers:
                return approval.id, tasks
            await asyncio.sleep(0.001)
        raise AssertionError("the callers did not merge")

    async def allow(self, approval_id, tier=None, duration="hour"):
        await changes.allow(self.broker, approval_id, tier, duration)

    def prompts(self):
        audit = self.broker.services().audit
        audit.flush()
        return audit_query.read(audit.store.database, audit_query.Page(1000, events=["prompt"]))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def scene(tmp_path):
    home, key = Home(str(tmp_path / "fb")), SlotKey(KEY_FILE, new_key(), {"path": str(tmp_path / "key")})
    create_vault(home, [key])
    broker = Broker(home, Vault.open(Path(home.vault)), 0)
    await broker.unlock(key)
    await changes.change_rules(broker, "quiet", lambda text: set_switch(text, "notifications", False))
    yield Scene(broker, tmp_path)
    await broker.close("stop")
