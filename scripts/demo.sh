#!/usr/bin/env bash
# Sets up, builds weft, and trains on real data on the best device. Arguments go to `weft train`.
set -euo pipefail
cd "$(dirname "$0")/.."

build=${WEFT_BUILD_DIR:-build}
scripts/setup.sh test demo
scripts/build.sh weft_command

images=/usr/share/datasets/fashion-mnist
if [[ -d $images ]]; then
  title="Fashion-MNIST: 70,000 pictures of clothes in 10 classes"
  data=("$images" --model "linear(256) relu linear(128) relu")
else
  title="Palmer penguins: 344 birds of 3 species"
  data=(examples/data/penguins.csv --target species)
fi

printf '\nDevices\n'
"$build/bin/weft" devices
printf '\n%s\nThe model goes to %s, and a plot of its loss to %s.\n' "$title" "$build/demo.safetensors" "$build/demo.svg"
"$build/bin/weft" train "${data[@]}" --out "$build/demo.safetensors" --plot "$build/demo.svg" --overwrite "$@"
