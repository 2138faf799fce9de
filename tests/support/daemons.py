"""Outside programs that serve on loopback."""

import socket
import subprocess
import tempfile
from contextlib import contextmanager

from tests.support.fb import eventually
from tests.support.servers import authority


@contextmanager
def serving(command, port, **options):
    """Run `command` for the length of the block, which starts once `port` answers."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)

        def listens():
            if process.poll() is not None:
                log.seek(0)
                raise RuntimeError(f"{command[0]} exited:\n{log.read().decode()}")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            eventually(listens, seconds=60)
            yield process
        finally:
            process.kill()
            process.wait()


def write_certificate(folder, *more_names):
    """public.crt and private.key for loopback, and the ca.pem that issued them."""
    folder.mkdir(parents=True, exist_ok=True)
    certificate = authority().issue_cert("localhost", "127.0.0.1", *more_names)
    certificate.cert_chain_pems[0].write_to_path(folder / "public.crt")
    certificate.private_key_pem.write_to_path(folder / "private.key")
    authority().cert_pem.write_to_path(folder / "ca.pem")
