"""Indexes the audit log in a process of its own, which holds no key. A thread would slow the proxy down."""

import os
import sys
from pathlib import Path

from broker.home import Home
from broker.log import explain
from broker.storage import open_log
from vault import audit_index

if __name__ == "__main__":
    try:
        os.nice(19)
        audit_index.update(open_log(Home(str(Path(sys.argv[1]).parent))))
    except Exception as error:
        print(explain(error), end="")
        sys.exit(1)
