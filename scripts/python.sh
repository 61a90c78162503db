#!/usr/bin/env bash
# Prints the path of a Python that has what the tests need. That is python3 if it has it all, or else a
# virtual environment in the user's cache, which is made and filled on first use.
set -euo pipefail
cd "$(dirname "$0")/.."

requirements=tests/python/requirements.txt
has_all() { "$1" -m pip install --dry-run --no-index --quiet --requirement $requirements >/dev/null 2>&1; }

python=python3
if ! has_all $python; then
  environment=${XDG_CACHE_HOME:-$HOME/.cache}/weft-tests/venv
  python=$environment/bin/python
  "$python" -m pip --version >/dev/null 2>&1 || python3 -m venv --clear "$environment" >&2
  has_all "$python" || "$python" -m pip install --disable-pip-version-check --requirement $requirements >&2
fi
# These lie apart, since PyTorch insists on other versions. Without them some tests are skipped.
nvidia=${XDG_CACHE_HOME:-$HOME/.cache}/weft-tests/nvidia
if [[ $(uname -sm) == "Linux x86_64" ]] && ! cmp -s tests/python/nvidia.txt "$nvidia/installed.txt"; then
  rm -rf "$nvidia"
  "$python" -m pip install --disable-pip-version-check --no-deps --target "$nvidia" \
    --requirement tests/python/nvidia.txt >&2 && cp tests/python/nvidia.txt "$nvidia/installed.txt"
fi
"$python" -c 'import sys; print(sys.executable)'
