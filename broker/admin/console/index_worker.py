"""Indexes the audit log in a process of its own, which holds no key. A thread would slow the proxy down."""

import os
import sys
from pathlib import Path

from broker.log import explain
from vault import audit_index
from vault.audit import RESET_HINT
from vault.database import LOG_PRAGMAS, Database

if __name__ == "__main__":
    try:
        os.nice(19)
        audit_index.update(Database(Path(sys.argv[1]), LOG_PRAGMAS, RESET_HINT))
    except Exception as error:
        print(explain(error), end="")
        sys.exit(1)
