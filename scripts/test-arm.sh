#!/usr/bin/env bash
# Cross-compiles for aarch64 and runs the CPU's tests under qemu, so that the NEON kernels run without an Arm
# machine. It needs Debian. Arm's libraries are unpacked in the build folder, not installed.
#
#   scripts/test-arm.sh [GTEST_OPTION...]
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh arm
export WEFT_BUILD_DIR=${WEFT_BUILD_DIR:-build/arm}
mkdir -p "$WEFT_BUILD_DIR/packages/partial"
packages=$(cd "$WEFT_BUILD_DIR/packages" && pwd)
root=$packages/root

if [[ ! -d $root ]]; then
  apt=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State::Lists=$packages"
    -o Dir::State::status=/dev/null -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o "APT::Sandbox::User=$(id -un)")
  wanted=(libfmt-dev libhwy-dev libpng-dev libprotozero-dev libturbojpeg0-dev libuchardet-dev libutf8proc-dev zlib1g-dev libgtest-dev libgmock-dev)
  apt-get "${apt[@]}" update -q
  mapfile -t libraries < <(apt-cache "${apt[@]}" depends "${wanted[@]}" |
    awk '$1 == "Depends:" && $2 ~ /^(libfmt|libhwy|libpng|libturbojpeg|libuchardet|libutf8proc|zlib1g)/ { print $2 }')
  (cd "$packages" && apt-get "${apt[@]}" download -q "${wanted[@]}" "${libraries[@]}")
  for package in "$packages"/*.deb; do dpkg -x "$package" "$root.new"; done
  # Debian 12 keeps zlib apart from the rest, behind an absolute link.
  if [[ -d $root.new/lib ]]; then cp -a "$root.new/lib" "$root.new/usr"; fi
  ln -sf libz.so.1 "$root.new/usr/lib/aarch64-linux-gnu/libz.so"
  mv "$root.new" "$root"
fi

scripts/build.sh cpu_tests -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_PREFIX_PATH="$root/usr" \
  -DWEFT_BUILD_TESTS=ON -DWEFT_BUILD_PYTHON=OFF -DWEFT_VULKAN=OFF
# qemu 7 cannot start threads in a forked child.
qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu \
  -E "LD_LIBRARY_PATH=$root/usr/lib/aarch64-linux-gnu" "$WEFT_BUILD_DIR/tests/cpu_tests" \
  --gtest_filter=-Threads.WorkInAForkedChild "$@"
