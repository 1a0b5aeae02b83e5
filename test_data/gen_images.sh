#!/usr/bin/env bash
# Writes sample slides to the folder given, or to test_data/generated.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
python=$here/../.venv/bin/python
[ -x "$python" ] || python=python3
exec "$python" "$here/synthetic_slides.py" "${1:-$here/generated}"
