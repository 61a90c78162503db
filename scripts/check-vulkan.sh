#!/usr/bin/env bash
# Checks the Vulkan back end, which on a Mac is Metal, on this machine's best GPU. Arguments go to ctest.
set -euo pipefail
cd "$(dirname "$0")/.."

build=${WEFT_BUILD_DIR:-build}
scripts/setup.sh test
scripts/build.sh all -DWEFT_BUILD_TESTS=ON -DWEFT_BUILD_PYTHON=OFF
if command -v brew >/dev/null; then
  # Homebrew's manifest names the validation layer without its folder.
  prefix=$(brew --prefix vulkan-validationlayers)
  export VK_ADD_LAYER_PATH=$prefix/share/vulkan/explicit_layer.d
  ctest_environment=("DYLD_LIBRARY_PATH=$prefix/lib")
fi
"$build/bin/weft" devices
env ${ctest_environment[@]+"${ctest_environment[@]}"} ctest --test-dir "$build" --label-regex vulkan --output-on-failure \
  --no-tests=error --parallel 2 "$@"
