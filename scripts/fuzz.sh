#!/usr/bin/env bash
# Fuzzes the parser of formulas and the readers of files with libFuzzer. The readers need a built library.
# Usage: scripts/fuzz.sh [SECONDS_EACH] [parser safetensors npy npz idx shards image table json layers schema onnx]
set -euo pipefail
cd "$(dirname "$0")/.."

[[ -n ${FUZZ_CXX:-} ]] || scripts/setup.sh fuzz
seconds=${1:-120}
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(parser safetensors npy npz idx shards image table json layers schema onnx)
build=$(realpath -m "${WEFT_BUILD_DIR:-build}")
folder=$build/fuzz
compile=("${FUZZ_CXX:-clang++-19}" -std=c++20 -O1 -g1 "-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all
  -Wno-deprecated-declarations -I. -Iinclude -Isrc -Itests)

build_parser() {
  "${compile[@]}" tests/fuzz/parser.cpp src/notation/{source,lexer,parser}.cpp -lfmt -lutf8proc -o "$folder/parser"
}

# The readers are compiled again with the checks, and the library supplies the rest.
build_readers() {
  printf '#include "%s"\n' src/io/*.cpp >"$folder/io.cpp"
  printf '#include "%s"\n' src/model/{categories,columns,network,scaling,schema}.cpp tests/fuzz/readers.cpp >"$folder/model.cpp"
  "${compile[@]}" "$folder"/{io,model}.cpp -L"$build" -Wl,-rpath,"$build" -lweft -lfmt -lutf8proc -lz \
    -lpng -lturbojpeg -luchardet -o "$folder/readers"
}

build_onnx() {
  for part in format operators import; do printf '#include "%s"\n' src/onnx/$part/*.cpp >"$folder/$part.cpp"; done
  "${compile[@]}" "$folder"/{format,operators,import}.cpp tests/fuzz/onnx.cpp -L"$build" -Wl,-rpath,"$build" -lweft -lfmt \
    -o "$folder/onnx"
}

npy() { printf '\x93NUMPY\1\0\x46\0%-70s%s' "{'descr': '$1', 'fortran_order': $2, 'shape': (2, 3), }" "$3"; }
idx() { printf '\0\0\x0b\2\0\0\0\2\0\0\0\3abcdefghijkl'; }

# Writes the inputs that a target starts from into the current folder.
seed() {
  case $1 in
    parser) grep -oh '"[^"]* := [^"]*"' "$root/docs/index-notation.md" | tr -d '"' | split -l 1 - recipe- ;;
    safetensors)
      cp "$root"/tests/train/data/*.safetensors .
      printf '\x40\0\0\0\0\0\0\0%-64sabcd' '{"a":{"dtype":"U16","shape":[1,2],"data_offsets":[0,4]}}' >small
      ;;
    npy) npy '|u1' False abcdef >plain && npy '>i2' True abcdefghijkl >turned ;;
    npz)
      seed npy
      printf '\x93NUMPY\1\0\x46\0%-70sa\0\0\0\x2b\x73\0\0' "{'descr': '<U1', 'fortran_order': False, 'shape': (2,), }" >labels
      python3 -m zipfile -c both plain turned labels
      ;;
    shards)
      printf '\x40\0\0\0\0\0\0\0%-64sabcd' '{"a":{"dtype":"U16","shape":[1,2],"data_offsets":[0,4]}}' >"$folder/shards/one"
      echo '{"metadata":{"total_size":4},"weight_map":{"a":"one"}}' >index
      ;;
    image) cp "$root"/tests/fuzz/images/* . ;;
    json)
      printf '{"a": 1.5e3, "b": {"c": [true, NaN]}}\n\n{"b": null, "d": "\\u732b"}\n' >lines
      echo '[{"a": "2024-02-29"}, {}, {"a": "NA"}]' >list
      ;;
    idx) idx >plain && idx | gzip >packed ;;
    table)
      head -n 12 "$root/examples/data/penguins.csv" >penguins
      printf 'Title\r\n\r\nday;cost;"a ""b"""\r\n29.02.2024 1:30 pm;1.234,5 kg;(12)\r\n1 Mar 24;-;5%%\r\nTotal;1;2' >messy
      iconv -t UTF-16 messy >wide
      gzip <messy >packed
      printf '"x" "y"\n"1" 0.5 "NA"\n"2" 1.5 EU\n"3" 2 EU\n' >spaced
      printf 'p,x,1\ne,x,2\n,,\np,b,3\ne,b,4\nTotal,,10\n' >unnamed
      printf 'x,kind\n1,кошка\n2,собака\n' | iconv -f UTF-8 -t WINDOWS-1251 >cyrillic
      ;;
    layers) echo 'conv(6,5) batchnorm relu maxpool(2) flatten linear(84) layernorm, dropout(0.1)' >all ;;
    schema)
      echo '{"layers":"conv(2,3) linear(4)","columns":[],"row_shape":[8,8],"row_scales":[[0,1]],"classes":["a"],
        "target_scales":[]}' >arrays
      echo '{"layers":"","columns":[{"name":"a","role":"category","categories":["b"],"scales":[[0,1,0,2,1]],"missing":[0,1],"unit":"m",
        "decimal_comma":true,"day_first":true}],"encoding":"","takes_images":false,"numbering":[3,1],
        "row_shape":[],"row_scales":[],"classes":[],"target_scales":[[0,1]]}' >table
      ;;
    onnx)
      "$("$root/scripts/python.sh")" -W ignore -c "
from onnx.backend.test.case.node import collect_testcases
for case in collect_testcases(None):
    if case.model.ByteSize() < 9000: open(case.name, 'wb').write(case.model.SerializeToString())"
      ;;
    *) echo "fuzz: there is no target $1" >&2 && exit 2 ;;
  esac
}

root=$PWD
built=""
mkdir -p "$folder/shards"
for target in "${targets[@]}"; do
  mkdir -p "$folder/corpus-$target"
  (cd "$folder/corpus-$target" && seed "$target")
  program=$([[ $target == parser || $target == onnx ]] && echo "$target" || echo readers)
  [[ $built == *$program* ]] || "build_$program"
  built+=$program
  WEFT_FUZZ_READER=$target WEFT_FUZZ_FOLDER=$folder/shards "$folder/$program" -max_total_time="$seconds" -max_len=9000 -timeout=2 \
    -malloc_limit_mb=256 -artifact_prefix="$folder/$target-" "$folder/corpus-$target"
done
