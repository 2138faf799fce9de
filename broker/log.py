"""The daemon's own log. An exception's message can quote data, so only its type and place are kept."""

import json
import logging
import traceback
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler

from broker.errors import BrokerError
from vault.errors import VaultError

log = logging.getLogger("fb")


class _WithoutMessages(logging.Formatter):
    def formatException(self, exception_info: "logging._SysExcInfoType") -> str:  # noqa: N802
        kind, _error, trace = exception_info
        return "".join(traceback.format_tb(trace, limit=-8)) + getattr(kind, "__name__", "")


class _AsJson(_WithoutMessages):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        return json.dumps(
            line | ({"error": self.formatException(record.exc_info)} if record.exc_info else {})
        )


def start_logging(path: str | None, *, as_json: bool = False, quiet: bool = False) -> None:
    handler = RotatingFileHandler(path, maxBytes=1 << 20, backupCount=1) if path else logging.StreamHandler()
    handler.setFormatter(_AsJson() if as_json else _WithoutMessages("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.raiseExceptions = False  # A full disk must not stop the broker from saying so to its callers.
    log.setLevel(logging.WARNING if quiet else logging.INFO)


def explain(error: BaseException) -> BrokerError:
    """The error as a caller may see it. One that fb did not word itself is logged, and not quoted."""
    if isinstance(error, BrokerError):
        return error
    if isinstance(error, VaultError):
        return BrokerError(str(error))
    if isinstance(error, OSError) and error.strerror:
        return BrokerError(f"{error.filename or 'the broker'}: {error.strerror}")
    log.error("unexpected error", exc_info=error)
    return BrokerError(f"the broker failed with {type(error).__name__}; broker.log in FB_HOME has the place")
