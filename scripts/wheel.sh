#!/usr/bin/env bash
# Builds a wheel for others to install, checks it, and leaves it in dist/.
#
#   scripts/wheel.sh [PYTHON]
#
# With Python 3.12 or later it uses the stable ABI, and serves every version from 3.12 on. It needs a system that is
# no older than the one that built it, and its name says so.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${1:-python3}
most_bytes=15000000
scripts/setup.sh python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m venv "$work/tools"
export PATH=$work/tools/bin:$PATH
options=(--config-settings=wheel.py-api=cp312 "--config-settings=build-dir=${WEFT_BUILD_DIR:-build}-wheel")
if command -v ccache >/dev/null; then options+=(--config-settings=cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
python -m pip wheel --no-deps --wheel-dir "$work/built" "${options[@]}" .

if [[ $(uname) == Darwin ]]; then
  python -m pip install --quiet abi3audit delocate
  delocate-wheel --wheel-dir "$work/repaired" "$work"/built/*.whl
else
  python -m pip install --quiet abi3audit auditwheel patchelf
  auditwheel repair --wheel-dir "$work/repaired" "$work"/built/*.whl
  auditwheel show "$work"/repaired/*.whl
fi
wheel=$(echo "$work"/repaired/*.whl)
if [[ $wheel == *-abi3-* ]]; then abi3audit --strict "$wheel"; fi
bytes=$(($(wc -c <"$wheel")))
((bytes < most_bytes)) || { echo "wheel: it has $bytes bytes, and the limit is $most_bytes" >&2 && exit 1; }

"$python" -m venv "$work/user"
"$work/user/bin/python" -m pip install --quiet "$wheel"
"$work/user/bin/weft" train examples/data/penguins.csv --target species --out "$work/model.safetensors"
"$work/user/bin/python" -c 'import weft as wf; assert wf.compile(wf.grad(lambda x: x * x))(3.0).item() == 6'

mkdir -p dist
mv "$wheel" dist
echo "dist/$(basename "$wheel"): $bytes bytes"
