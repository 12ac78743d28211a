#!/usr/bin/env bash
# Installs what the tests need, then checks and tests everything. Arguments go to `cargo test`,
# and leave out the Python package.
# With --quick it installs nothing, and tests only the libraries and the engine.
# System packages are installed on Debian and its relatives; elsewhere, install their equivalents.
# The cluster tests make network namespaces, which an unprivileged container forbids.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ "${1:-}" = --quick ]; then
  # Targets are chosen, and not packages, so that the full run shares this build.
  quick=(archive codec engine farm formats imaging inversion kirchhoff pairs pictures survey wave)
  exec cargo test --locked --profile tested --workspace --exclude echolith-fuzz --lib "${quick[@]/#/--test=}" "${@:2}"
fi

system_packages=(chromium g++ iproute2 libmpich-dev libopenmpi-dev mpich openmpi-bin python3-torch
  python3-venv slurm-client slurmctld slurmd ucx-utils)
python_tools=(maturin mypy==2.5.0 numpy nvidia-cuda-nvrtc ruff==0.17.8)
# Debian's PyTorch is a tenth the size of PyPI's, and needs the NumPy that comes with it.
python_libraries=(matplotlib 'numpy<2' pytest scipy torch typing-extensions xarray)

install_system_packages() {
  if command -v apt-get >/dev/null && ! dpkg --status "${system_packages[@]}" >/dev/null 2>&1; then
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update --quiet
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install --yes --quiet --no-install-recommends "${system_packages[@]}"
  fi
}

tools=$PWD/target/test-tools
python=$PWD/target/test-python
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_COMPILE=1
install_tools() {
  install_system_packages
  [ -x "$tools/bin/pip" ] || python3 -m venv "$tools"
  "$tools/bin/pip" install --quiet "${python_tools[@]}"
  [ -x "$python/bin/python" ] || /usr/bin/python3 -m venv --system-site-packages --without-pip "$python"
  "$tools/bin/pip" --python "$python" install --quiet "${python_libraries[@]}"
}

# Installing mostly waits, so it goes on beside the build; but not if it may ask for a password, or if
# they need the linker that it brings.
if [ "$(id -u)" = 0 ] && command -v cc >/dev/null; then
  install_tools &
  installing=$!
else
  install_tools
fi

if ! { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1; then
  rustup component add rustfmt clippy
fi

cargo fmt --all --check
# One profile throughout, so that one build serves all. Clippy links nothing, and needs no libFuzzer.
CUSTOM_LIBFUZZER_PATH=target/libunused.a \
  cargo clippy --locked --profile tested --workspace --all-targets -- -D warnings
cargo test --locked --profile tested --workspace --no-run

[ -z "${installing:-}" ] || wait "$installing"
export PATH=$tools/bin:$PATH
nvrtc=$(dirname "$(find "$tools" -name 'libnvrtc.so.*' -print -quit)")
export LD_LIBRARY_PATH=$nvrtc${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
ruff check
ruff format --check

test=(cargo test --locked --profile tested --workspace --no-fail-fast)
[ $# = 0 ] || exec "${test[@]}" "$@"

check_and_install_wheel() {
  mypy
  rm -rf target/wheels
  maturin build --quiet --profile tested --compatibility linux --out target/wheels
  for environment in "$tools" "$python"; do
    pip --python "$environment" install --quiet --no-deps --force-reinstall target/wheels/*.whl
  done
  stubtest _echolith.native
}

# Many tests wait for ranks and timeouts, and work of low priority fills those gaps. Each job has a
# process group, so that all of it can be ended.
set -m
(renice -n 8 -p "$BASHPID" || true; check_and_install_wheel) </dev/null &>target/wheel.log &
wheel=$!
nice -n 4 "${test[@]}" --test cuda </dev/null &>target/cuda.log &
cuda=$!
set +m
trap 'kill -- "-$wheel" "-$cuda"; exit 130' INT TERM
status=0
"${test[@]}" -- --skip on_device:: || status=$?
wait "$cuda" || status=$?
cat target/cuda.log
wait "$wheel" || { cat target/wheel.log; exit 1; }
trap - INT TERM
cat target/wheel.log
"$python/bin/python" -m pytest --quiet
exit "$status"
