#!/usr/bin/env bash
# Installs what weft needs and this machine lacks, with apt or Homebrew.
#
#   scripts/setup.sh [GROUP...]
#
# What the build needs is always installed. The groups add to it:
#   python Python, with its headers and venv, for `pip install .`
#   test   the test libraries and Python
#   demo   Fashion-MNIST, and English text for examples/gpt.py (apt only)
#   arm    a compiler for aarch64 and qemu, for scripts/test-arm.sh (apt only)
#   fuzz   Clang and libFuzzer, for scripts/fuzz.sh (apt only)
#   lint   the checkers that .ci/run uses (apt only)
set -euo pipefail

fail() {
  echo "setup: $*" >&2
  exit 1
}

# weft builds and runs without the optional packages, so the lack of one is only reported.
apt_needed=(g++ cmake ninja-build libcli11-dev libfmt-dev libhwy-dev libutf8proc-dev nlohmann-json3-dev zlib1g-dev)
brew_needed=(cmake ninja cli11 fmt highway utf8proc nlohmann-json)
# For the encodings of text, and for images.
apt_needed+=(libpng-dev libturbojpeg0-dev libuchardet-dev)
brew_needed+=(jpeg-turbo libpng uchardet)
# For Fourier transforms.
apt_needed+=(libkissfft-dev)
brew_needed+=(kissfft)
# For ONNX files.
apt_needed+=(libprotozero-dev)
brew_needed+=(protozero)
# For Vulkan, and through MoltenVK for Metal. Linux gets its driver with the GPU's own packages.
apt_optional=(glslang-dev glslang-tools libvulkan-dev spirv-headers spirv-tools)
brew_optional=(glslang molten-vk spirv-headers vulkan-headers vulkan-loader)
# For factorisations. macOS has its own LAPACK.
apt_optional+=(libopenblas0)
for group in "$@"; do
  case $group in
    python)
      apt_needed+=(python3-dev python3-venv)
      brew_needed+=(python)
      ;;
    test)
      apt_needed+=(libgtest-dev libgmock-dev python3-dev python3-venv)
      brew_needed+=(googletest python)
      # The names of the libraries change with each release, but those of their headers do not.
      apt_optional+=(gfortran pkg-config iproute2 libdnnl-dev libmpich-dev libopenmpi-dev mpich openmpi-bin)
      apt_optional+=(libspirv-cross-c-shared-dev mesa-vulkan-drivers vulkan-validationlayers)
      brew_optional+=(onednn open-mpi spirv-cross vulkan-validationlayers)
      ;;
    demo) apt_optional+=(dataset-fashion-mnist fortunes) ;;
    arm) apt_needed+=(g++-aarch64-linux-gnu libgtest-dev qemu-user) ;;
    fuzz) apt_needed+=(clang-19 libclang-rt-19-dev) ;;
    lint) apt_needed+=(ccache clang-format-19 clang-tidy-22 git python3 python3-venv) ;;
    *)
      echo "usage: scripts/setup.sh [python] [test] [demo] [arm] [fuzz] [lint]" >&2
      exit 2
      ;;
  esac
done

go_without() { echo "setup: going on without $*" >&2; }

# install_all NEEDED OPTIONAL COMMAND...: the first two are lists of words.
# shellcheck disable=SC2086
install_all() {
  local needed=$1 optional=$2 package
  shift 2
  [[ -n $needed$optional ]] || return 0
  echo "setup: installing" $needed $optional
  "$@" $needed $optional && return
  [[ -z $needed ]] || "$@" $needed || fail "could not install $needed"
  for package in $optional; do "$@" "$package" || go_without "$package"; done
}

apt_lacks() {
  local package
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || echo "$package"
  done | sort -u | xargs
}

apt_version() { LC_ALL=C apt-cache policy "$1" | awk '$1 == "Candidate:" && $2 != "(none)" { print $2 }'; }

apt_offers() {
  local package
  for package in "$@"; do
    if [[ -n $(apt_version "$package") ]]; then echo "$package"; else go_without "$package"; fi
  done | xargs
}

# Ubuntu 22.04 has no Highway that is recent enough.
build_highway() {
  local folder
  folder=$(mktemp -d)
  git clone --quiet --depth 1 --branch 1.2.0 https://github.com/google/highway "$folder"
  cmake -S "$folder" -B "$folder/out" -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_POSITION_INDEPENDENT_CODE=ON \
    -DBUILD_TESTING=OFF -DHWY_ENABLE_EXAMPLES=OFF -DHWY_ENABLE_TESTS=OFF
  cmake --build "$folder/out"
  "$@" cmake --install "$folder/out" --prefix "$local_prefix"
  "$@" install -D -m 644 "$folder/LICENSE" "$local_prefix/share/licenses/highway/LICENSE"
  rm -rf "$folder"
}

# shellcheck disable=SC2086
install_with_apt() {
  local needed optional version builds_highway=false as_root=(env DEBIAN_FRONTEND=noninteractive)
  needed=$(apt_lacks "${apt_needed[@]}")
  optional=$(apt_lacks "${apt_optional[@]}")
  [[ ! -f $local_prefix/include/hwy/highway.h ]] || needed=$(xargs <<<"${needed/libhwy-dev/}")
  # A package that the release does not have should not ask for a password at every run.
  [[ -n $needed || -z $(apt-get indextargets) ]] || optional=$(apt_offers $optional)
  [[ -n $needed$optional ]] || return 0
  if (($(id -u) != 0)); then
    as_root=(sudo "${as_root[@]}")
    if ! command -v sudo >/dev/null || ! sudo true; then
      [[ -z $needed ]] || fail "sudo cannot be used. As root, run: apt-get install $needed $optional"
      go_without "$optional, since sudo cannot be used"
      return
    fi
  fi
  # One broken source fails the update, though the packages may come from another.
  "${as_root[@]}" apt-get update -q || echo "setup: some package lists could not be updated" >&2
  version=$(apt_version libhwy-dev)
  if [[ $needed == *libhwy-dev* ]] && dpkg --compare-versions "${version:-0}" lt 1.0.3; then
    builds_highway=true
    needed=${needed/libhwy-dev/ca-certificates git}
  fi
  install_all "$needed" "$(apt_offers $optional)" \
    "${as_root[@]}" apt-get install -qy --no-install-recommends -o DPkg::Lock::Timeout=300
  if $builds_highway; then build_highway "${as_root[@]}"; fi
}

brew_lacks() {
  local package
  for package in "$@"; do brew list --versions "$package" >/dev/null || echo "$package"; done | sort -u | xargs
}

install_with_brew() {
  c++ --version >/dev/null 2>&1 || fail "there is no C++ compiler. Run: xcode-select --install"
  install_all "$(brew_lacks "${brew_needed[@]}")" "$(brew_lacks "${brew_optional[@]}")" brew install
}

local_prefix=${WEFT_SETUP_PREFIX:-/usr/local}
if command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; then
  install_with_apt
elif command -v brew >/dev/null; then
  install_with_brew
else
  echo "setup: found neither apt nor Homebrew (https://brew.sh), so nothing was installed." >&2
  echo "setup: weft needs the equivalents of ${apt_needed[*]}" >&2
fi
