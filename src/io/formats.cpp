#include "io/formats.hpp"

#include <algorithm>
#include <array>

#include "core/check.hpp"
#include "io/file.hpp"

namespace weft::io {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view bytes;
  Format format;
  std::string_view member;  // for a zip file, a part of a name in it
  size_t offset = 0;
};

constexpr std::string_view zip_start = "PK\3\4";
constexpr std::string_view export_sheet = "Save the sheet as CSV.";
constexpr std::string_view export_table = "Export the table as CSV.";
constexpr std::string_view export_arrays = "Save its arrays with numpy.savez.";
constexpr std::string_view one_image =
    "Give a folder that has a folder of PNG or JPEG files for each class. A model that was trained on one "
    "takes single images too.";
constexpr std::string_view convert_image = "Convert it to PNG or JPEG, in a folder for its class.";
constexpr std::string_view convert_pickle =
    "weft never runs the code in a pickle. Open it in Python, and save it with safetensors.torch.save_file "
    "or "
    "numpy.savez, or as CSV.";
constexpr Format parquet{"a Parquet file", "Convert it to CSV, as with pandas.read_parquet(path).to_csv."};
constexpr Format workbook{"a workbook", export_sheet};
constexpr Format pytorch{"a PyTorch file", convert_pickle};
constexpr Format pickle{"a Python pickle or an early PyTorch file", convert_pickle};
constexpr Format tiff{"a TIFF image", convert_image, true};
constexpr Format gif{"a GIF image", convert_image, true};
constexpr Format web_page{"a web page", "Download the file itself, or export the table as CSV."};

// The first match counts.
constexpr auto signatures = std::to_array<Signature>({
    {"PAR1\x15", parquet},
    {"PAR1\0"sv, parquet},
    {"ARROW1\0"sv,
     {"an Arrow or Feather file", "Convert it to CSV, as with pandas.read_feather(path).to_csv."}},
    {"\xff\xff\xff\xff", {"an Arrow stream", export_table}},
    {"Obj\1", {"an Avro file", export_table}},
    {"SQLite format 3\0"sv, {"an SQLite database", export_table}},
    {"<stata_dta>", {"a Stata file", export_table}},
    {"$FL2@", {"an SPSS file", export_table}},
    {"X\n\0\0\0"sv, {"an R data file", "Save the table with write.csv."}},
    {"RDX3\nX\n", {"an R data file", "Save the table with write.csv."}},
    {"\xd0\xcf\x11\xe0", workbook},
    {zip_start, pytorch, "/data.pkl"},
    {zip_start, pytorch, "/data/0"},
    {zip_start, {"NumPy's .npz", "Give it a name that ends in .npz."}, ".npy"},
    {zip_start, workbook, "[Content_Types].xml"},
    {zip_start, workbook, "_rels/"},
    {zip_start, workbook, "docProps/"},
    {zip_start, workbook, "xl/"},
    {zip_start, workbook, "opendocument.spreadsheet"},
    {zip_start, {"a zip archive or a workbook", "Unpack it with unzip, or save the sheet as CSV."}},
    {"\x93NUMPY", {"NumPy's .npy", "Give it a name that ends in .npy."}},
    {"\x80\2", pickle},
    {"\x80\3", pickle},
    {"\x80\4", pickle},
    {"\x80\5", pickle},
    {"\x89HDF\r\n", {"an HDF5 file", export_arrays}},
    {"MAT-file, Platform", {"a MATLAB file", export_arrays}, "", 11},
    {"GGUF\3\0"sv, {"a GGUF file", "Use the model's safetensors files."}},
    {"\x1f\x8b", {"compressed with gzip", "Unpack it with gunzip."}},
    {"1AY&SY", {"compressed with bzip2", "Unpack it with bunzip2."}, "", 4},
    {"\xfd\x37zXZ\0"sv, {"compressed with xz", "Unpack it with unxz."}},
    {"\x28\xb5\x2f\xfd", {"compressed with Zstandard", "Unpack it with unzstd."}},
    {"\x04\x22\x4d\x18", {"compressed with LZ4", "Unpack it with unlz4."}},
    {"7z\xbc\xaf", {"a 7-Zip archive", "Unpack it with 7z."}},
    {"Rar!\x1a", {"a RAR archive", "Unpack it with unrar."}},
    {"ustar\0"sv, {"a tar archive", "Unpack it with tar."}, "", 257},
    {"ustar  \0"sv, {"a tar archive", "Unpack it with tar."}, "", 257},
    {"\x89PNG\r\n", {"a PNG image", one_image, true}},
    {"\xff\xd8\xff", {"a JPEG image", one_image, true}},
    {"GIF87a", gif},
    {"GIF89a", gif},
    {"II*\0"sv, tiff},
    {"MM\0*"sv, tiff},
    {"WEBPVP8", {"a WebP image", convert_image, true}, "", 8},
    {"ftypheic", {"a HEIC image", convert_image, true}, "", 4},
    {"ftypavif", {"an AVIF image", convert_image, true}, "", 4},
    {"%PDF-", {"a PDF document", export_table}},
    {"<!DOCTYPE html", web_page},
    {"<!doctype html", web_page},
    {"<?xml ", {"an XML document", export_table}},
    {"version https://git-lfs", {"a Git LFS pointer", "Fetch the file with git lfs pull."}},
});

// Its two letters could begin a column's name; the reserved zeros after them could not.
constexpr Format bitmap{"a BMP image", convert_image, true};

// Extensions that tell other programs to expect another format.
constexpr auto other_extensions = std::to_array<std::string_view>(
    {".onnx", ".pt",     ".pth",     ".pkl", ".pickle",  ".joblib",  ".gguf",  ".h5",   ".hdf5", ".keras",
     ".pb",   ".tflite", ".mlmodel", ".mat", ".msgpack", ".npy",     ".npz",   ".csv",  ".tsv",  ".txt",
     ".json", ".jsonl",  ".yaml",    ".xml", ".parquet", ".feather", ".arrow", ".xlsx", ".zip",  ".tar",
     ".gz",   ".bz2",    ".xz",      ".zst", ".png",     ".jpg",     ".jpeg",  ".svg"});

}  // namespace

const Format* recognise(std::string_view start) {
  start = start.substr(0, signature_bytes);
  if (starts_safetensors(start)) return nullptr;
  if (start.size() > 10 && start.starts_with("BM") && start.substr(6, 4) == "\0\0\0\0"sv) return &bitmap;
  const auto found = std::ranges::find_if(signatures, [&](const Signature& signature) {
    return start.substr(std::min(signature.offset, start.size())).starts_with(signature.bytes) &&
           start.find(signature.member) != std::string_view::npos;
  });
  return found == signatures.end() ? nullptr : &found->format;
}

void refuse_recognised(const std::string& path, std::string_view start, std::string_view wanted) {
  if (const Format* format = recognise(start))
    damaged(path, fmt::format("it is {}, not {}. {}", format->name, wanted, format->advice));
  // ONNX has no signature.
  if (has_extension(path, ".onnx") && !starts_safetensors(start)) {
    damaged(path, fmt::format("it is an ONNX model, not {}. from_onnx reads it.", wanted));
  }
}

std::string file_start(const std::string& path) {
  if (!is_regular_file(path)) return "";
  const InputFile file(path);
  return std::string(as_text(file.read(0, std::min(file.size(), signature_bytes), "its start")));
}

// The header's length is below 2^32, and the header is an object.
bool starts_safetensors(std::string_view start) {
  return start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv;
}

void check_safetensors_name(const std::string& path) {
  const auto found = std::ranges::find_if(
      other_extensions, [&](std::string_view ending) { return has_extension(path, ending); });
  if (found == other_extensions.end() || starts_safetensors(file_start(path))) return;
  damaged(path, fmt::format("this would be a safetensors file, which a program that expects {} cannot open. "
                            "Give it a name that ends in .safetensors.",
                            *found));
}

}  // namespace weft::io
