"""`--database URL`: reaching it, with a password from the terminal if it needs one."""

import os
import sys

from broker import shared_provisioning
from broker.errors import BrokerError
from broker.home import Home
from broker.shared_vault import Joined
from cli import prompts
from vault.errors import Unreachable, WrongPassword
from vault.postgres.address import describe, parse


class Target:
    def __init__(self, home: Home, url: str) -> None:
        home.require_outside_thread()
        if home.is_device:
            raise BrokerError("this machine is a device of a team broker; use another FB_HOME")
        # The broker starts without them, and must reach the database in the same way.
        for name in [name for name in os.environ if name.startswith("PG")]:
            del os.environ[name]
        self.address = parse(url)
        self.name = describe(self.address)
        stored = Joined.read(home).address if home.is_shared else {}
        if "password" in stored and stored == {"password": stored["password"]} | self.address:
            self.address = stored
        self.is_joined = stored == self.address and os.path.exists(home.host_vault)
        self.is_down = False
        try:
            self.has_vault = self._look(home)
        except Unreachable:
            if not self.is_joined:
                raise
            self.has_vault = self.is_down = True

    def _look(self, home: Home) -> bool:
        try:
            return shared_provisioning.holds_vault(home, self.address)
        except WrongPassword:
            if "passfile" in self.address or not sys.stdin.isatty():
                raise
        typed = prompts.passphrase(f"Password for {self.name}: ").material
        self.address = self.address | {"password": typed.decode(errors="replace")}
        self.is_joined = False
        return shared_provisioning.holds_vault(home, self.address)
