#!/usr/bin/env bash
# Usage: make-base.sh IMAGE, as root on Debian.
# Makes an image that stands in for both the official Python and ZooKeeper images where no registry can be
# reached. Its packages come from the mirror that this machine's apt uses, and it trusts what this machine trusts.
set -euo pipefail
image=$1
export DEBIAN_FRONTEND=noninteractive

# shellcheck disable=SC1091
suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
apt-get update -qq
command -v debootstrap >/dev/null || apt-get install -y -qq --no-install-recommends debootstrap >/dev/null
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $suite" 'Label: Debian' | sed -n 1p)
bundle=/etc/ssl/certs/ca-certificates.crt

root=$(mktemp -d)
trap 'umount -q "$root/proc" || true; rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
mkdir -p "$root/etc/dpkg/dpkg.cfg.d"
printf '%s\n' force-unsafe-io 'path-exclude=/usr/share/doc/*' 'path-exclude=/usr/share/locale/*' \
    >"$root/etc/dpkg/dpkg.cfg.d/lean"
debootstrap --variant=minbase "$suite" "$root" "${mirror:?apt names no Debian mirror}" >/dev/null

install -D -m 644 "$bundle" "$root/usr/local/share/trusted.pem"
mount -t proc proc "$root/proc" # for Java's installer
chroot "$root" sh -ec "
    apt='apt-get -qq -o Acquire::https::CAInfo=/usr/local/share/trusted.pem'
    \$apt update
    \$apt install -y --no-install-recommends python3-venv default-jre-headless libzookeeper-java
    \$apt clean
    useradd --uid 1000 --user-group zookeeper
    install -d -o zookeeper -g zookeeper /data /datalog
" >/dev/null
umount "$root/proc"
rm -r "$root"/var/lib/apt/lists/* "$root"/usr/share/{doc,locale,man}/*
printf '%s\n' dataDir=/data dataLogDir=/datalog clientPort=2181 tickTime=2000 admin.enableServer=false \
    autopurge.purgeInterval=1 >"$root/etc/zoo.cfg"

tar -C "$root" -c . | docker import \
    --change 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8' \
    --change 'ENV PIP_CERT=/usr/local/share/trusted.pem SSL_CERT_FILE=/usr/local/share/trusted.pem' \
    --change 'CMD ["java", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/zookeeper.jar", "org.apache.zookeeper.server.quorum.QuorumPeerMain", "/etc/zoo.cfg"]' \
    - "$image"
