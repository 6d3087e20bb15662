#!/usr/bin/env bash
# Installs the committed Mixwell outside the checkout, from a wheel and from a git URL, and runs the demo on each.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"${PYTHON:-python3}" -m venv venv
pip() { venv/bin/python -m pip --quiet --disable-pip-version-check "$@"; }
demo() { venv/bin/mixwell demo | tee output && grep -q "examples were sent" output; }

pip wheel --no-deps --wheel-dir . "$checkout"
pip install --no-compile --constraint "$checkout/constraints.txt" mixwell-*.whl
demo
pip uninstall --yes mixwell
pip install --no-deps "git+file://$checkout"
demo
