#!/usr/bin/env bash
# Runs the C++ unit tests under ThreadSanitizer.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
export PATH=$PWD/.venv/bin:$PATH

cmake -S . -B build/threads -DCUCIM_TESTS=ON -DCMAKE_CXX_FLAGS_RELEASE="-O1 -g1 -fsanitize=thread" \
  -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=32 >/dev/null
cmake --build build/threads --parallel "$(nproc)" --target unit_tests >/dev/null
# The sanitizer cannot map its shadow memory beside some kernels' random addresses.
setarch --addr-no-randomize ctest --test-dir build/threads --output-on-failure --tests-regex unit --no-tests=error
