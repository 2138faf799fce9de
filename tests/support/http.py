"""Talking to the proxy byte by byte."""

import http.client


def request(server, lease, *headers, method="GET", target="/", body=b""):
    """A request that carries T's placeholder."""
    lines = [f"{method} {target} HTTP/1.1", f"Host: {server.host}", f"Authorization: Bearer {lease['T']}"]
    return "\r\n".join([*lines, *headers, "", ""]).encode() + body


def read_response(connection, method="GET"):
    """The next response, with its body as it was sent, apart from chunking."""
    reply = http.client.HTTPResponse(connection, method=method)
    reply.begin()
    reply.body = reply.read()
    return reply


def fetch(server, lease, *headers, **parts):
    with lease.connect(server.host) as connection:
        connection.sendall(request(server, lease, *headers, **parts))
        return read_response(connection, parts.get("method", "GET"))
