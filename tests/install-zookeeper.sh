#!/bin/sh
# The tests start a real ZooKeeper. Install one, unless it is there or MIXWELL_ZOOKEEPER names a running one.
set -eu
[ -n "${MIXWELL_ZOOKEEPER:-}" ] || [ -e /usr/share/java/zookeeper.jar ] && exit 0
if ! command -v apt-get >/dev/null; then
    echo "The tests need ZooKeeper: start one and set MIXWELL_ZOOKEEPER=host:port." >&2
    exit 1
fi
[ "$(id -u)" = 0 ] && as_root="" || as_root=sudo
$as_root apt-get update -qq
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends zookeeper
