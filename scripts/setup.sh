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

apt_packages=(g++ cmake ninja-build libcli11-dev libfmt-dev libhwy-dev libutf8proc-dev nlohmann-json3-dev zlib1g-dev)
brew_packages=(cmake ninja cli11 fmt highway utf8proc nlohmann-json)
# For the encodings of text, and for images.
apt_packages+=(libpng-dev libturbojpeg0-dev libuchardet-dev)
brew_packages+=(jpeg-turbo libpng uchardet)
# For Vulkan, and through MoltenVK for Metal. Linux gets its driver with the GPU's own packages.
apt_packages+=(glslang-dev glslang-tools libvulkan-dev spirv-headers spirv-tools)
brew_packages+=(glslang molten-vk spirv-headers vulkan-headers vulkan-loader)
for group in "$@"; do
  case $group in
    python)
      apt_packages+=(python3-dev python3-venv)
      brew_packages+=(python)
      ;;
    test)
      apt_packages+=(libdnnl2 libgtest-dev libgmock-dev openmpi-bin python3-dev python3-venv)
      apt_packages+=(libspirv-cross-c-shared-dev mesa-vulkan-drivers vulkan-validationlayers)
      brew_packages+=(googletest onednn python spirv-cross vulkan-validationlayers)
      ;;
    demo) apt_packages+=(dataset-fashion-mnist fortunes) ;;
    arm) apt_packages+=(g++-aarch64-linux-gnu libgtest-dev qemu-user) ;;
    fuzz) apt_packages+=(clang-19 libclang-rt-19-dev) ;;
    lint) apt_packages+=(ccache clang-format-19 clang-tidy-19 git python3 python3-venv) ;;
    *)
      echo "usage: scripts/setup.sh [python] [test] [demo] [arm] [fuzz] [lint]" >&2
      exit 2
      ;;
  esac
done

install_with_apt() {
  local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
  for package in "${apt_packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "there is no sudo. As root, run: apt-get install ${missing[*]}"
    as_root=(sudo "${as_root[@]}")
  fi
  echo "setup: installing ${missing[*]}"
  # One broken source fails the update, though the packages may come from another.
  "${as_root[@]}" apt-get update -q || echo "setup: some package lists could not be updated" >&2
  "${as_root[@]}" apt-get install -qy --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

install_with_brew() {
  local package missing=()
  c++ --version >/dev/null 2>&1 || fail "there is no C++ compiler. Run: xcode-select --install"
  for package in "${brew_packages[@]}"; do
    brew list --versions "$package" >/dev/null || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "setup: installing ${missing[*]}"
  brew install "${missing[@]}"
}

if command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; then
  install_with_apt
elif command -v brew >/dev/null; then
  install_with_brew
else
  echo "setup: found neither apt nor Homebrew (https://brew.sh), so nothing was installed." >&2
  echo "setup: weft needs the equivalents of ${apt_packages[*]}" >&2
fi
