#!/usr/bin/env bash
# Builds the image with Compose and, unless the argument is `build`, runs tests/compose_scenario.py on it.
# With NO_REGISTRY=1, an image made by debootstrap stands in for the official ones.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ -z "${COMPOSE:-}" ]; then
    docker compose version >/dev/null 2>&1 && COMPOSE="docker compose" || COMPOSE=docker-compose
fi
export COMPOSE MIXWELL_IMAGE=mixwell-test

if [ -n "${NO_REGISTRY:-}" ]; then
    base=mixwell-base:$(sha256sum deploy/docker/make-base.sh | cut -c1-12)
    docker image inspect "$base" >/dev/null 2>&1 || deploy/docker/make-base.sh "$base"
    export BASE_IMAGE=$base ZOOKEEPER_IMAGE=$base
fi
$COMPOSE build

[ "${1:-}" = build ] || "${PYTHON:-python3}" -m pytest tests/compose_scenario.py
