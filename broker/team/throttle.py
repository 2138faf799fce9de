"""A limit on failed logins from one address. No I/O."""

MAX_FAILURES, WINDOW_SECONDS = 10, 60
_MAX_ADDRESSES = 10_000


class Throttle:
    def __init__(self) -> None:
        self._failures: dict[str, int] = {}
        self._window_end = 0.0

    def is_blocked(self, address: str, now: float) -> bool:
        if now > self._window_end:
            self._failures, self._window_end = {}, now + WINDOW_SECONDS
        # With the table full, newcomers wait too. Forgetting would give everyone fresh tries.
        default = MAX_FAILURES if len(self._failures) >= _MAX_ADDRESSES else 0
        return self._failures.get(address, default) >= MAX_FAILURES

    def failed(self, address: str) -> None:
        self._failures[address] = self._failures.get(address, 0) + 1
