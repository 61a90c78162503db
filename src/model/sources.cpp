#include "model/sources.hpp"

#include <algorithm>
#include <array>

#include "core/check.hpp"
#include "io/idx.hpp"
#include "io/numpy.hpp"
#include "io/table.hpp"
#include "model/images.hpp"

namespace weft::model {
namespace {

Part other_part(Part part) { return part == Part::train ? Part::test : Part::train; }

std::string idx_prefix(Part part) { return part == Part::train ? "train" : "t10k"; }

bool has_idx_part(const std::string& folder, Part part) {
  return io::find_idx(folder, idx_prefix(part) + "-images").has_value();
}

HostArray read_from_folder(const std::string& folder, const std::string& name) {
  const std::optional<std::string> path = io::find_idx(folder, name);
  if (!path)
    io::damaged(folder, fmt::format("the folder has no IDX file with a name like {}-idx*-ubyte.", name));
  return io::read_idx(*path);
}

using Words = std::vector<std::string_view>;

// The last of each is what numpy.savez calls an array that was given no name.
Words row_words() { return {"x", "images", "features", "inputs", "data", "arr0"}; }
Words target_words() { return {"y", "labels", "label", "targets", "target", "arr1"}; }

// The member named as the first of the words that has one, with the part's name before or after it.
std::optional<std::string> find_member(const io::NpzFile& file, const Words& words,
                                       std::optional<Part> part) {
  if (std::string plain(words[0]); !part && file.members().contains(plain)) return plain;
  const Words marks = !part                 ? Words{""}
                      : part == Part::train ? Words{"train"}
                                            : Words{"test", "val", "valid"};
  std::map<std::string, std::string> by_loose_name;
  for (const auto& [name, extent] : file.members()) by_loose_name[io::loose_name(io::printable(name))] = name;
  for (const std::string_view mark : marks) {
    for (const std::string_view word : words) {
      for (const std::string& name : {fmt::format("{}{}", word, mark), fmt::format("{}{}", mark, word)}) {
        if (by_loose_name.contains(name)) return by_loose_name[name];
      }
    }
  }
  return std::nullopt;
}

// Nothing if its rows are not in parts.
std::optional<Part> choose_npz_part(const io::NpzFile& file, Part preferred) {
  if (find_member(file, row_words(), std::nullopt)) return std::nullopt;
  for (const Part part : {preferred, other_part(preferred)}) {
    if (find_member(file, row_words(), part)) return part;
  }
  return std::nullopt;
}

ArrayData read_npz_rows(const std::string& path, const ArrayRequest& request, io::Notes& notes) {
  const io::NpzFile file(path);
  const std::optional<Part> part = choose_npz_part(file, request.preferred);
  const auto member = [&](const Words& words) {
    const std::optional<std::string> name = find_member(file, words, part);
    // Of more than two arrays without names, any could be the targets.
    if (name && !(name->starts_with("arr_") && file.members().contains("arr_2"))) return *name;
    std::string names;
    for (const auto& entry : file.members()) names += (names.empty() ? "" : ", ") + io::quote(entry.first);
    io::damaged(path,
                fmt::format("it has no array \"{}\", only: {:.300}. Save it with np.savez(path, x=x, y=y).",
                            words[0], names));
  };
  ArrayData data{.path = path};
  const std::string rows = member(row_words());
  file.load(rows, io::into(data.x));
  if (rows != "x") notes.push_back(fmt::format("{}: took the rows from {}.", path, io::quote(rows)));
  if (!request.with_targets) return data;
  const std::string targets = member(target_words());
  if (auto labels = file.read_texts(targets)) {
    data.labels = std::move(*labels);
  } else {
    file.load(targets, io::into(data.y.emplace()));
  }
  return data;
}

ArrayData read_image_folder(const std::string& path, const ArrayRequest& request, io::Notes& notes) {
  // Predictions are for every image, wherever it lies.
  std::optional<std::string> part = request.with_targets ? image_part(path, Part::train) : std::nullopt;
  if (part && request.preferred == Part::test) part = image_part(path, Part::test).value_or(*part);
  if (part)
    notes.push_back(fmt::format("took the {} images from {}.",
                                request.preferred == Part::train ? "training" : "test", *part));
  return read_images(part.value_or(path), request.with_targets, request.image_shape, notes);
}

ArrayData read_unchecked(const std::string& path, const ArrayRequest& request, io::Notes& notes) {
  if (is_image_folder(path)) return read_image_folder(path, request, notes);
  ArrayData data{.path = path};
  if (io::is_folder(path)) {
    const std::string prefix =
        idx_prefix(has_idx_part(path, request.preferred) ? request.preferred : other_part(request.preferred));
    data.x = read_from_folder(path, prefix + "-images");
    if (request.with_targets) data.y = read_from_folder(path, prefix + "-labels");
    return data;
  }
  if (io::has_extension(path, ".npz")) return read_npz_rows(path, request, notes);
  if (request.with_targets)
    io::damaged(path, "one array has no targets. Give an .npz with x and y, or the folder of the IDX files.");
  data.x = io::has_extension(path, ".npy") ? io::read_npy(path) : io::read_idx(path);
  return data;
}

}  // namespace

bool holds_arrays(const std::string& path) {
  return io::is_folder(path) || io::has_extension(path, ".npz") || io::has_extension(path, ".npy") ||
         io::is_idx_name(path);
}

bool is_image_folder(const std::string& path) {
  return io::is_folder(path) && !has_idx_part(path, Part::train) && !has_idx_part(path, Part::test);
}

bool has_both_parts(const std::string& path) {
  if (is_image_folder(path)) return image_part(path, Part::train) && image_part(path, Part::test);
  if (io::is_folder(path)) return has_idx_part(path, Part::train) && has_idx_part(path, Part::test);
  if (!io::has_extension(path, ".npz")) return false;
  const io::NpzFile file(path);
  return choose_npz_part(file, Part::train) == Part::train &&
         choose_npz_part(file, Part::test) == Part::test && find_member(file, target_words(), Part::test);
}

ArrayData read_arrays(const std::string& path, const ArrayRequest& request, io::Notes& notes) {
  ArrayData data = read_unchecked(path, request, notes);
  const Shape& shape = data.x.type.shape;
  if (shape.empty() || data.x.bytes.empty()) {
    io::damaged(path,
                fmt::format("x has the shape {}, but needs at least one row of values.", shape_text(shape)));
  }
  const Shape targets = data.y ? data.y->type.shape : Shape{std::ssize(data.labels)};
  if (request.with_targets && (targets.empty() || targets[0] != shape[0] || element_count(targets) == 0)) {
    io::damaged(path, fmt::format("x has {} rows and each needs a target, but y has the shape {}.", shape[0],
                                  shape_text(targets)));
  }
  return data;
}

bool is_part_of(const std::string& path, const std::string& file) {
  if (!io::is_folder(path)) return io::same_file(path, file);
  const bool has_images = is_image_folder(path);
  return io::is_regular_file(file) &&
         std::ranges::any_of(has_images ? files_below(path) : io::list_folder(path),
                             [&](const std::string& name) {
                               return io::same_file(io::join_path(path, name), file) &&
                                      (has_images ? is_image_file(file) : io::is_idx_name(name));
                             });
}

}  // namespace weft::model
