#!/usr/bin/env bash
# Installs the committed project from its git URL, outside the checkout and with no codec library
# linked, as on a machine that has only a compiler. Then runs the reading tests on that install.
set -euo pipefail
root=$(dirname "$(dirname "$(readlink -f "$0")")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PATH=$work/venv/bin:$PATH:$root/.venv/bin PIP_DISABLE_PIP_VERSION_CHECK=1

"$root/.venv/bin/python" -m venv venv
# The paths are laid out as in the checkout, so that ccache knows the objects.
TMPDIR=$work CCACHE_BASEDIR=$work pip install --quiet --no-compile "git+file://$root" \
  --config-settings=build-dir=build/python --config-settings=cmake.define.CUCIM_CODECS=none
if pip list | grep -iE '^(cupy|nvidia|rocm)'; then
  echo "the base install pulled in a GPU package" >&2
  exit 1
fi
kernels_in() { (cd "$1" && find -L cucim -name '*.cu' -o -name '*.cuh' | sort); }
diff <(kernels_in "$root/python") <(kernels_in venv/lib/python*/site-packages)
cucim demo
pip install --quiet --no-compile filelock hypothesis openslide-{bin,python} pytest-xdist
pytest --quiet --numprocesses auto -p no:cacheprovider \
  "$root"/python/tests/reading/test_{jpeg,jpeg2000_colour,tiff,damage}.py \
  "$root/python/tests/imaging/test_pointwise_family.py"
