#!/usr/bin/env bash
# usage: CXX=clang++ scripts/fuzz.sh SECONDS [TARGET...]
# Runs each libFuzzer target of cpp/tests/fuzz for that long, under ASan and UBSan.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
export PATH=$PWD/.venv/bin:$PATH
seconds=$1
shift
build=$PWD/build/fuzz programs=$PWD/build/fuzz/cpp/tests/fuzz

mkdir -p "$build"
quietly() { "$@" >"$build/last.log" 2>&1 || { tail -n 60 "$build/last.log"; exit 1; }; }

quietly cmake -S . -B "$build" -DCUCIM_FUZZ=ON -DCUCIM_CODECS=required -DCMAKE_CXX_COMPILER="${CXX:-clang++}" \
  -DCMAKE_CXX_FLAGS_RELEASE="-O1 -gline-tables-only" \
  -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=32
quietly cmake --build "$build" --parallel "$(nproc)"
python test_data/fuzz_seeds.py "$build/corpus"

export CUCIM_GPU_RUNTIME=hip ROCM_HOME=$programs/doubles/rocm CUCIM_JPEG_DECODER=kernels
export CUCIM_LOSSLESS_DECODER=kernels
export CUCIM_EMULATOR_SANITIZE=1 CUCIM_KERNEL_CACHE=$build/cache ASAN_OPTIONS=detect_leaks=0
[ $# -gt 0 ] || set -- "$build"/corpus/*
for target in "${@##*/}"; do
  # The seeds go first, so that compiling the kernels does not use up the time.
  for limit in -runs=0 -max_total_time="$seconds"; do
    "$programs/fuzz_$target" -seed=1 "$limit" -timeout=60 -max_len=8192 \
      -artifact_prefix="$build/$target-" "$build/corpus/$target" 2>"$build/$target.log" ||
      { tail -n 60 "$build/$target.log"; exit 1; }
  done
  echo "$target: $(tail -n 1 "$build/$target.log")"
done
