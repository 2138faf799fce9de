# A team broker. From the top of the checkout: docker build -f deploy/container/Dockerfile -t fb:local .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
COPY . /src
RUN python -m venv /opt/fb && /opt/fb/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src
RUN install -m 755 /src/deploy/container/fb-replica /opt/fb/bin/

FROM ${BASE}
RUN groupadd --gid 10001 fb && useradd --no-log-init --uid 10001 --gid fb --home-dir /var/lib/fb fb \
    && install -d -o fb -g fb -m 700 /var/lib/fb
COPY --from=build /opt/fb /opt/fb
# FB_HOME lies below the mount point, which Kubernetes leaves open to all.
ENV PATH=/opt/fb/bin:/usr/local/bin:/usr/bin:/bin HOME=/var/lib/fb FB_HOME=/var/lib/fb/state
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8443 9090
# http.client ignores the proxy variables that Docker may add.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-Ic", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9090); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["fb-replica"]
CMD ["--listen", "0.0.0.0:8443", "--status-listen", "0.0.0.0:9090", "--json-logs"]
