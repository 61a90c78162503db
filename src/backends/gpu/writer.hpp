// The text of a kernel as it grows, and the arguments that it asks for. Lines keep to the common language
// that dialect.hpp describes.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "backends/gpu/dialects/dialect.hpp"
#include "core/number.hpp"

namespace weft::gpu {

/// For Writer::open_loop.
inline constexpr int fully = -1;

class Writer {
 public:
  Writer(const Dialect& dialect, bool sizes_as_arguments)
      : dialect_(dialect), sizes_as_arguments_(sizes_as_arguments) {}

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    add_line(fmt::format(format, std::forward<Args>(args)...));
  }
  /// Starts a braced block.
  template <class... Args>
  void open(fmt::format_string<Args...> format, Args&&... args) {
    const std::string head = fmt::format(format, std::forward<Args>(args)...);
    add_line(head.empty() ? "{" : head + " {");
    ++depth_;
  }
  /// Starts a loop from 0 to `count` and returns its Index. It is unrolled so many times, or `fully`, or for
  /// 0 as the compiler likes.
  std::string open_loop(const std::string& count, int unroll = 0);
  void close();
  void barrier() { line("{}", dialect_.barrier()); }

  std::string new_name(std::string_view prefix);
  /// Declare a constant or a variable, converting the value, and return its name.
  std::string let(std::string_view type, const std::string& value);
  std::string variable(std::string_view type, const std::string& value, std::string_view prefix = "total");
  /// total = total combined with term, for add, mul, max or min.
  void combine(ir::Op op, DType dtype, const std::string& total, const std::string& term);

  /// A size, stride or offset, of type Index.
  std::string size(int64_t value);
  std::string constant(Number value, DType dtype);

  /// Declares `storage.pointer`, so many bytes into shared memory.
  void place_in_shared(const Storage& storage, int64_t offset);
  /// An expression that reads one value.
  std::string element(const Storage& storage, const std::string& address) const;
  /// Reads `width` neighbouring values at once, or zeros where `condition` fails. Dialect::pack_type has the
  /// rules.
  std::vector<std::string> load(const Storage& storage, const std::string& address, int width,
                                const std::string& condition = "");
  /// Writes neighbouring values at once. Storage::guarded is left to the caller's `condition`.
  void store(const Storage& storage, const std::string& address, const std::vector<std::string>& values,
             const std::string& condition = "");

  const Dialect& dialect() const { return dialect_; }
  bool sizes_as_arguments() const { return sizes_as_arguments_; }
  const std::string& text() const { return text_; }
  /// Named a0, a1 and so on, of type Long.
  const std::vector<uint64_t>& arguments() const { return arguments_; }

 private:
  void add_line(const std::string& line);
  bool takes_arguments() const;
  std::string argument(uint64_t bits);

  const Dialect& dialect_;
  bool sizes_as_arguments_;
  std::string text_;
  int depth_ = 1;
  int names_ = 0;
  std::vector<uint64_t> arguments_;
};

}  // namespace weft::gpu
