#!/usr/bin/env bash
# Usage: fuzz/run.sh SECONDS TARGET...
# Fuzzes each target in turn. Needs nightly Rust and a C++ compiler; `cargo fuzz run` works too.
set -euo pipefail
cd "$(dirname "$0")"
seconds=$1
shift

host=$(rustc +nightly --print host-tuple)
export RUSTFLAGS="--cfg fuzzing -Cdebug-assertions -Coverflow-checks
  -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4
  -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table
  -Cllvm-args=-sanitizer-coverage-trace-compares"
RUSTFLAGS=${RUSTFLAGS//$'\n'/}
for target in "$@"; do
  cargo +nightly build --release --target-dir target --target "$host" --bin "$target"
  mkdir -p "corpus/$target" "artifacts/$target"
  "target/$host/release/$target" "corpus/$target" -max_total_time="$seconds" -timeout=10 \
    -len_control=0 -artifact_prefix="artifacts/$target/" -print_final_stats=1
done
