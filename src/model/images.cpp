#include "model/images.hpp"

#include <algorithm>
#include <array>

#include "core/check.hpp"
#include "io/file.hpp"
#include "io/formats.hpp"
#include "io/image.hpp"

namespace weft::model {
namespace {

constexpr int max_folder_depth = 8;
constexpr size_t max_folder_files = 10'000'000;
// The default network's first linear layer grows with the pixels, and so do the rows in memory.
constexpr int64_t longest_side = 64;

void add_files(const std::string& root, const std::string& folder, int depth,
               std::vector<std::string>& files) {
  if (depth > max_folder_depth) {
    io::damaged(
        io::join_path(root, folder),
        fmt::format("folders may be {} deep. Move the images up, or remove a link that leads in a circle.",
                    max_folder_depth));
  }
  for (const std::string& name : io::list_folder(io::join_path(root, folder))) {
    const std::string path = io::join_path(folder, name);
    if (io::is_folder(io::join_path(root, path))) {
      add_files(root, path, depth + 1, files);
    } else if (files.size() < max_folder_files) {
      files.push_back(path);
    } else {
      io::damaged(root, fmt::format("the folder is over the limit of {} files.", max_folder_files));
    }
  }
}

bool has_subfolders(const std::string& path) {
  return io::is_folder(path) && std::ranges::any_of(io::list_folder(path), [&](const std::string& name) {
           return io::is_folder(io::join_path(path, name));
         });
}

std::vector<std::string> choose_files(const std::string& folder, bool with_labels, io::Notes& notes) {
  std::vector<std::string> images, others, loose;
  for (std::string& file : files_below(folder)) {
    const bool has_place = !with_labels || file.find('/') != std::string::npos;
    const bool is_image = is_image_file(io::join_path(folder, file));
    (!is_image ? others : has_place ? images : loose).push_back(std::move(file));
  }
  if (images.empty()) {
    io::damaged(folder, loose.empty()
                            ? "the folder has neither PNG or JPEG images nor IDX files with names like "
                              "train-images-idx3-ubyte. For a table or an .npz, give the file itself."
                            : "its images have no classes. Put them in a folder for each class.");
  }
  for (const auto& [files, reason] : {std::pair(&others, "no images"), {&loose, "in no class's folder"}}) {
    if (files->empty()) continue;
    notes.push_back(fmt::format("{}: left out {} of its files, such as {}, which are {}.", folder,
                                files->size(), io::quote(files->front()), reason));
  }
  return images;
}

// The middle height and width, scaled down if need be, and colours if any image has them.
Shape choose_shape(const std::string& source, const std::vector<std::string>& paths, io::Notes& notes) {
  std::array<std::vector<int64_t>, 2> sides;
  bool coloured = false;
  for (const std::string& path : paths) {
    const io::ImageShape shape = io::read_image_shape(path);
    sides[0].push_back(shape.height);
    sides[1].push_back(shape.width);
    coloured |= shape.channels > 1;
  }
  Shape row;
  for (std::vector<int64_t>& side : sides) {
    std::ranges::sort(side);
    row.push_back(side[side.size() / 2]);
  }
  const int64_t longest = std::max({row[0], row[1], longest_side});
  bool resized = false;
  for (size_t axis = 0; axis < sides.size(); ++axis) {
    row[axis] = std::max<int64_t>(1, (row[axis] * longest_side + longest / 2) / longest);
    resized |= sides[axis].front() != row[axis] || sides[axis].back() != row[axis];
  }
  if (resized)
    notes.push_back(fmt::format("{}: its images are resized to {} by {} pixels.", source, row[1], row[0]));
  if (coloured) row.push_back(3);
  return row;
}

std::string as_utf8(const std::string& name) {
  return io::utf8_prefix(name) == name.size() ? name : io::printable(name);
}

}  // namespace

std::optional<std::string> image_part(const std::string& folder, Part part) {
  using Names = std::vector<std::string_view>;
  const std::vector<std::string> present = io::list_folder(folder);
  for (const std::string_view wanted : part == Part::train
                                           ? Names{"train", "training"}
                                           : Names{"test", "testing", "val", "valid", "validation"}) {
    for (const std::string& name : present) {
      std::string path = io::join_path(folder, name);
      if (name.size() == wanted.size() && io::has_extension(name, wanted) && has_subfolders(path))
        return path;
    }
  }
  return std::nullopt;
}

bool is_image_file(const std::string& path) {
  const auto is_named = [&](std::string_view ending) { return io::has_extension(path, ending); };
  if (is_named(".png") || is_named(".jpg") || is_named(".jpeg")) return true;
  const io::Format* format = io::recognise(io::file_start(path));
  return format != nullptr && format->is_image;
}

std::vector<std::string> files_below(const std::string& folder) {
  std::vector<std::string> files;
  add_files(folder, "", 0, files);
  return files;
}

ArrayData read_images(const std::string& path, bool with_labels, const Shape& row_shape, io::Notes& notes) {
  const bool is_folder = io::is_folder(path);
  ArrayData data{.path = path};
  std::vector<std::string> paths;
  for (const std::string& file : is_folder ? choose_files(path, with_labels, notes) : std::vector{path}) {
    paths.push_back(is_folder ? io::join_path(path, file) : file);
    data.files.push_back(as_utf8(file));
    if (with_labels) data.labels.push_back(as_utf8(file.substr(0, file.find('/'))));
  }
  Shape shape = row_shape.empty() ? choose_shape(path, paths, notes) : row_shape;
  const io::ImageShape image{shape[0], shape[1], shape.size() > 2 ? shape[2] : 1};
  const int64_t row_bytes = element_count(shape);
  shape.insert(shape.begin(), std::ssize(paths));
  io::check_fits_memory(path, element_count(shape) * (1 + itemsize(float32)), "its images' content");
  data.x = HostArray::zeros({uint8, shape});
  for (size_t row = 0; row < paths.size(); ++row)
    io::read_image(paths[row], image, std::span(data.x.bytes).subspan(row * row_bytes, row_bytes));
  return data;
}

}  // namespace weft::model
