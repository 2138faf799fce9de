"""What `fb broker serve` was asked for. It reaches the daemon as one argument, and holds nothing secret."""

import json
from collections.abc import Sequence
from typing import NamedTuple


class Serving(NamedTuple):
    listen: Sequence[str] = ()  # for devices: HOST:PORT or unix:PATH
    status_listen: str = ""  # for health checks and metrics
    key_file: str = ""
    json_logs: bool = False
    replace: bool = False  # a broker that is running already
    notify_socket: str = ""  # where systemd waits to hear that the broker is ready

    def to_argument(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def from_argument(cls, argument: str) -> "Serving":
        return cls(**json.loads(argument))
