#!/usr/bin/env bash
# Checks style, types, imports and the API reference. It needs the extra `lint`, and PyTorch.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
export PATH=$PWD/.venv/bin:$PATH

ruff check
ruff format --check --quiet
mypy
lint-imports --no-cache --no-logo
python scripts/check_cpp_layers.py
python scripts/api_reference.py --check
git ls-files -z '*.cpp' '*.h' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror
