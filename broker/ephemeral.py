"""A broker for one CI job. Its vault is in memory, and it ends when its launcher lets go of its stdin."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import uvloop

from broker import daemon, provisioning, secret_changes
from broker.core import Broker
from broker.credentials.kinds import kind_named
from broker.errors import BrokerError
from broker.home import Home
from broker.log import explain, start_logging
from broker.memory import protect_memory
from broker.permissions.changes import change_rules
from broker.policy.project import adopt
from broker.serving import Serving
from broker.threads import files


async def serve(home: Home, orders: dict[str, Any]) -> None:
    vault, key = provisioning.vault_in_memory(home)

    async def fill(broker: Broker) -> None:
        await broker.unlock(key)
        services = broker.services()
        services.audit.also_write_to(Path(orders["audit_file"]))
        services.reads_env_files = False  # The change under test must not steer the job.
        config = services.config
        for name, value in orders["config"].items():
            config = config.with_setting(name, value)
        services.reconfigure(config)
        if orders["policy"] is not None:
            await change_rules(broker, "--policy", lambda shipped: adopt(shipped, orders["policy"]))
        for name, kind, hosts, value in orders["secrets"]:
            await secret_changes.set_secret(
                broker, name, kind, {"hosts": hosts} if hosts else {}, bytes.fromhex(value)
            )
            if not kind_named(kind).is_brokered(services.catalog.get(name).binding):
                raise BrokerError(f"fb does not know where {name} may go; write --from-env {name}@HOST")

        def finish() -> None:
            asyncio.get_running_loop().remove_reader(0)
            _tell({"refused": any(decision in ("deny", "ask") for _, decision in services.audit.counts)})
            broker.stop_requested.set()

        asyncio.get_running_loop().add_reader(0, finish)

    await daemon.serve(home, vault, Serving(), fill, lambda: _tell({}))


def _tell(news: dict[str, Any]) -> None:
    with suppress(BrokenPipeError):
        os.write(1, orjson.dumps(news) + b"\n")


def main() -> None:
    protect_memory()
    os.umask(0o077)
    home = Home.from_environment()
    try:
        home.make_folders()
        start_logging(None, quiet=True)
        uvloop.run(serve(home, orjson.loads(sys.stdin.buffer.readline())))
    except Exception as error:
        _tell({"error": str(explain(error))})
    finally:
        files.remove(home.root)


if __name__ == "__main__":
    main()
