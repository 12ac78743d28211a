#!/usr/bin/env bash
# Tests and measures the CUDA back end on a real GPU, within ten minutes.
#
#   scripts/check-gpu.sh --pack DIR   builds a folder to take there; needs cargo, and no GPU
#   DIR/check-gpu.sh [LOGS]           runs there; needs the driver and NVRTC, and no compiler
set -euo pipefail

if [ "${1:-}" = --pack ]; then
  mkdir -p "${2:?--pack needs a folder}"
  folder=$(realpath "$2")
  cd "$(dirname "$0")/.."
  pack() {
    local name=$1 built
    shift
    built=$(cargo build --locked --release --message-format json-render-diagnostics "$@" |
      sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
    cp "$built" "$folder/$name"
  }
  pack echolith -p echolith
  pack gpu-tests -p echolith-cuda --test cuda
  pack gpu-figures -p echolith-cuda --example gpu_figures
  pack gpu-kirchhoff -p echolith-cuda --example gpu_kirchhoff
  cp scripts/check-gpu.sh "$folder"
  exit
fi

here=$(dirname "$(realpath "$0")")
logs=${1:-gpu-logs}
mkdir -p "$logs"
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
export ECHOLITH_TEST_GPU=1
summary=()
status=0

# stage NAME SECONDS COMMAND...; all the limits together stay under ten minutes.
stage() {
  local name=$1 limit_s=$2 started=$SECONDS verdict=passed
  shift 2
  echo "== $name"
  timeout --kill-after=3 "$limit_s" "$@" 2>&1 | tee "$logs/$name.log" || verdict=FAILED status=1
  summary+=("$name: $verdict in $((SECONDS - started)) s")
}

stage device 25 "$here/echolith" bench kernel --device cuda --shape 64,64,64 --steps 1
[ "$status" = 0 ] || { echo "There is no usable GPU." >&2; exit 1; }

stage tests 90 "$here/gpu-tests" --nocapture --test-threads 4
stage kernel-3d 30 "$here/echolith" bench kernel --device cuda --shape 512,512,512 --steps 208
stage kernel-2d 15 "$here/echolith" bench kernel --device cuda --shape 2400,800 --steps 20000
stage figures 140 "$here/gpu-figures"
stage kirchhoff 50 "$here/gpu-kirchhoff"
stage demo 40 "$here/echolith" demo "$work/demo"
stage job 30 "$here/echolith" migrate "$work/demo/job.toml" --device cuda --restart
if command -v compute-sanitizer >/dev/null; then
  for tool in memcheck racecheck synccheck; do
    stage "$tool" 48 compute-sanitizer --tool "$tool" --error-exitcode 1 \
      "$here/gpu-tests" --test-threads 1 own_check overhang
  done
else
  summary+=("compute-sanitizer: not installed")
fi

echo "== summary"
cat "$logs"/{kernel-3d,kernel-2d,figures,kirchhoff}.log
printf '%s\n' "${summary[@]}"
exit "$status"
