"""git's own HTTP back end behind a Basic challenge, as a handler for `Server`."""

import base64
import subprocess

from tests.support.programs import need
from tests.support.servers import response


def git_host(folder, password):
    def handle(seen):
        body = seen.body()
        login = base64.b64decode(seen.headers.get("authorization", "").removeprefix("Basic "))
        if login.partition(b":")[2] != password.encode():
            return response(b"", 'WWW-Authenticate: Basic realm="git"', status="401 Unauthorized")
        path, _, query = seen.target.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": seen.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": seen.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": seen.headers.get("content-encoding", ""),
            "GIT_PROTOCOL": seen.headers.get("git-protocol", ""),
        }
        printed = subprocess.check_output([need("git"), "http-backend"], input=body, env=variables)
        head, _, content = printed.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        status = headers.pop("Status", "200 OK")
        return response(content, *map(": ".join, headers.items()), status=status)

    return handle
