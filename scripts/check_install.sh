#!/usr/bin/env bash
# Installs the committed project from its git URL, outside the checkout and with no codec library
# linked, as on a machine that has only a compiler. Then runs the reading tests on that install.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/..
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$root/.venv/bin/python" -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check "anycim[test] @ git+file://$root" \
  --config-settings=cmake.define.CUCIM_CODECS=none
if venv/bin/pip list --disable-pip-version-check | grep -iE '^(cupy|nvidia|rocm)'; then
  echo "the base install pulled in a GPU package" >&2
  exit 1
fi
venv/bin/cucim demo
venv/bin/python -m pytest --quiet --numprocesses auto -p no:cacheprovider \
  "$root"/python/tests/reading/test_{jpeg,tiff,damage}.py "$root/python/tests/imaging/test_pointwise_family.py"
