#!/usr/bin/env bash
# Checks style and types. It needs the package installed with its extra `lint`.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
export PATH=$PWD/.venv/bin:$PATH

ruff check
ruff format --check --quiet
mypy
git ls-files -z '*.cpp' '*.h' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror
