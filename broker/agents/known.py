"""The agents that fb has an adapter for."""

from broker.agents import claude, codex, kiro
from broker.agents.adapter import Adapter
from broker.errors import BrokerError

ADAPTERS = {"claude": claude.ADAPTER, "codex": codex.ADAPTER, "kiro": kiro.ADAPTER}


def adapter_named(name: str) -> Adapter:
    if name not in ADAPTERS:
        raise BrokerError(f"there is no agent called {name!r}; the agents are {', '.join(ADAPTERS)}")
    return ADAPTERS[name]
