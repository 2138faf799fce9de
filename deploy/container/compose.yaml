# A team broker and its database on one machine. deploy/README.md has the set-up.
name: fb

services:
  broker:
    build:
      context: ../..
      dockerfile: deploy/container/Dockerfile
    environment:
      # No TLS, on a network that only these two containers share.
      DATABASE_URL: postgresql://fb@database/fb?sslmode=disable
    secrets:
      - { source: key, target: /etc/fb/key }
      - { source: database-password, target: /etc/fb/database-password }
    ports:
      - ${FB_ADDRESS:-127.0.0.1}:8443:8443
      - 127.0.0.1:9090:9090
    networks: [default, database]
    depends_on:
      database: { condition: service_healthy }
    restart: unless-stopped
    init: true
    stop_grace_period: 30s
    read_only: true
    tmpfs:
      - /var/lib/fb:uid=10001,gid=10001,mode=700
      - /tmp:mode=1777
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ulimits: { nofile: 65536, core: 0 }

  database:
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: fb
      POSTGRES_PASSWORD_FILE: /run/secrets/database-password
    secrets: [database-password]
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      # Over TCP: the server that sets up a new volume answers on the socket alone, and then stops.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=fb]
      interval: 5s
      start_period: 60s
    restart: unless-stopped
    stop_grace_period: 60s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

networks:
  database: { internal: true }

volumes:
  database:

secrets:
  key: { file: secrets/key }
  database-password: { file: secrets/database-password }
