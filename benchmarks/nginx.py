"""nginx on loopback over TLS, in one process: as the upstream, and as the fastest proxy there is."""

from contextlib import contextmanager

from tests.support.daemons import serving, write_certificate
from tests.support.programs import need
from tests.support.servers import free_port

_CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 1024; }}
http {{
    access_log off; keepalive_requests 100000000; client_max_body_size 0;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path unused; uwsgi_temp_path unused; scgi_temp_path unused;
    {upstreams}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_protocols TLSv1.3; ssl_certificate public.crt; ssl_certificate_key private.key;
        {server}
    }}
}}
"""


@contextmanager
def upstream(folder, token):
    """Serves 1 KiB at /, and gets and puts files in folder/files at /files/. Yields its port.

    Without the real token every answer is 403, so a success proves that the swap happened.
    """
    server = f"""
        if ($http_authorization != "Bearer {token}") {{ return 403; }}
        location = / {{ return 200 "{"0123456789abcdef" * 64}"; }}
        location /files/ {{ root .; dav_methods PUT; }}
    """
    (folder / "files").mkdir(parents=True)
    with running(folder, server) as port:
        yield port


def reverse_proxy(folder, upstream_port, token):
    """Sets the token on each request. Yields its port."""
    pool = f"upstream pool {{ server 127.0.0.1:{upstream_port}; keepalive 64; keepalive_requests 10000000; }}"
    server = f"""
        proxy_http_version 1.1; proxy_buffering off; proxy_request_buffering off; proxy_buffer_size 64k;
        proxy_buffers 4 64k; client_body_buffer_size 64k;
        proxy_ssl_protocols TLSv1.3; proxy_ssl_name localhost;
        proxy_ssl_verify on; proxy_ssl_trusted_certificate ca.pem;
        proxy_set_header Connection ""; proxy_set_header Authorization "Bearer {token}";
        location / {{ proxy_pass https://pool; }}
    """
    return running(folder, server, pool)


@contextmanager
def running(folder, server, upstreams=""):
    """With `server` as its one server block. Yields its port."""
    port = free_port()
    write_certificate(folder)
    (folder / "nginx.conf").write_text(_CONFIGURATION.format(port=port, server=server, upstreams=upstreams))
    with serving([need("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port):
        yield port
