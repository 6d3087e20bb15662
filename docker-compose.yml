# ZooKeeper, three workers, two coordinators and a proxy. See docs/operations.md.
#
#   docker compose up --detach --wait
#   export MIXWELL_AT=127.0.0.1:9190 MIXWELL_TOKEN=$(docker compose exec -T proxy cat /secrets/token)
#   mixwell status

x-container: &container
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [cluster]
  # Only containers' names are needed, so the name of one that has gone fails at once instead of going outside.
  dns: 127.0.0.1

x-mixwell: &mixwell
  <<: *container
  image: ${MIXWELL_IMAGE:-mixwell}
  pull_policy: never
  environment:
    MIXWELL_ZOOKEEPER: zookeeper:2181
    MIXWELL_AT: proxy:9190  # for `docker compose exec proxy mixwell status`
    MIXWELL_LOG_FORMAT: ${MIXWELL_LOG_FORMAT:-text}
  volumes:
    - secrets:/secrets
  healthcheck:
    test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/9191 && printf 'GET /healthz HTTP/1.0\\r\\n\\r\\n' >&3 && grep -q '^ready' <&3"]
    interval: 2s
    timeout: 5s
    retries: 5
    start_period: 3m

services:
  zookeeper:
    <<: *container
    image: ${ZOOKEEPER_IMAGE:-zookeeper:3.9}
    user: zookeeper
    environment:
      ZOO_ADMINSERVER_ENABLED: "false"
      ZOO_AUTOPURGE_PURGEINTERVAL: "1"
    volumes:
      - zookeeper-data:/data
      - zookeeper-log:/datalog
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/2181 && printf srvr >&3 && grep -q ^Mode <&3"]
      interval: 2s
      timeout: 5s
      retries: 5
      start_period: 1m

  mix:
    <<: *mixwell
    build:
      context: .
      args:
        BASE_IMAGE: ${BASE_IMAGE:-python:3.11-slim}
    command: mix
    deploy:
      replicas: 2
    depends_on:
      zookeeper:
        condition: service_healthy

  server:
    <<: *mixwell
    command: server
    deploy:
      replicas: 3
    volumes:
      - secrets:/secrets
      - workers:/var/lib/mixwell  # each worker claims a folder of its own in it
    # Workers stop before the coordinators, which mix their last batches.
    depends_on: [mix]
    stop_grace_period: 30s

  proxy:
    <<: *mixwell
    command: proxy
    depends_on: [mix]
    networks: [cluster, front]
    ports:
      - 127.0.0.1:${PROXY_PORT:-9190}:9190
      - 127.0.0.1:${DASHBOARD_PORT:-9191}:9191

networks:
  cluster:
    internal: true
  front:

volumes:
  secrets:
  workers:
  zookeeper-data:
  zookeeper-log:
