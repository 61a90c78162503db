// Tensors as text.
#include <algorithm>
#include <cmath>
#include <ostream>

#include "core/check.hpp"
#include "core/number.hpp"
#include "tensor/state.hpp"

namespace weft {
namespace {

constexpr int64_t most_shown = 1000;
constexpr int64_t edge = 3;
constexpr size_t line_width = 75;

class Printer {
 public:
  explicit Printer(HostArray array)
      : array_(std::move(array)), strides_(row_major_strides(array_.type.shape)) {}

  std::string text() {
    if (array_.type.size() == 0) return "[]";
    // The first pass finds the widest element.
    block(0, 0);
    return block(0, 0);
  }

 private:
  std::string number_text(DType dtype, int64_t position) const {
    const Number number = load(array_.bytes.data(), dtype, position);
    if (dtype == bool_) return number.integer != 0 ? "True" : "False";
    if (dtype == uint64) return std::to_string(static_cast<uint64_t>(number.integer));
    if (!is_floating(dtype)) return std::to_string(number.integer);
    if (std::isnan(number.real)) return "nan";
    const std::string text =
        fmt::format("{:.{}g}", number.real, is_half(dtype) ? 4 : (dtype == float32 ? 6 : 9));
    return text.find_first_of(".en") == std::string::npos ? text + '.' : text;
  }

  std::string element(int64_t position) {
    const DType dtype = array_.type.dtype;
    std::string text = number_text(real_type(dtype), is_complex(dtype) ? 2 * position : position);
    if (is_complex(dtype)) {
      const std::string imaginary = number_text(real_type(dtype), 2 * position + 1);
      text += (imaginary[0] == '-' ? "" : "+") + imaginary + "j";
    }
    width_ = std::max(width_, text.size());
    return std::string(width_ - text.size(), ' ') + text;
  }

  std::string block(size_t axis, int64_t position) {
    const Shape& shape = array_.type.shape;
    if (axis == shape.size()) return element(position);
    const bool innermost = axis + 1 == shape.size();
    const std::string next_line =
        std::string(innermost ? 1 : shape.size() - axis - 1, '\n') + std::string(axis + 1, ' ');
    const bool shortened = array_.type.size() > most_shown && shape[axis] > 2 * edge;
    const auto per_line = static_cast<int64_t>(std::max<size_t>(line_width / (width_ + 1), 1));
    std::string text = "[";
    for (int64_t i = 0, shown = 0; i < shape[axis]; ++i, ++shown) {
      if (i > 0) text += innermost && shown % per_line != 0 ? " " : next_line;
      if (shortened && i == edge) {
        text += "...";
        i = shape[axis] - edge - 1;
      } else {
        text += block(axis + 1, position + i * strides_[axis]);
      }
    }
    return text + "]";
  }

  HostArray array_;
  Shape strides_;
  size_t width_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "<no tensor>";
  if (detail::is_traced(tensor)) return "<traced " + to_string(detail::type_of(tensor)) + ">";
  return Printer(detail::to_host(tensor)).text();
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }

}  // namespace weft
