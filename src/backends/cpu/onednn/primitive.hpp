// The parts of oneDNN's C interface that we use, in the same form for its versions 2 and 3.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "backends/cpu/kernels/convolution/shape.hpp"

namespace weft::cpu::onednn {

/// The description of an array; null if the library cannot describe it.
using Layout = std::shared_ptr<const void>;

Layout strided_layout(DType dtype, const Shape& shape, const Shape& strides);
/// For a primitive to choose.
Layout any_layout(DType dtype, const Shape& shape);
bool same_layout(const Layout& a, const Layout& b);
int64_t bytes_of(const Layout& layout);

/// An array of a primitive, by the numbers under which it is passed and asked about.
struct Role {
  int argument, query;
};
inline constexpr Role source{1, 129}, weights{33, 131}, destination{17, 133};
inline constexpr Role source_gradient{129, 130}, weights_gradient{161, 132}, destination_gradient{145, 134};

class Primitive {
 public:
  /// Each is nothing if the library has only a slow reference for it.
  static std::optional<Primitive> convolution(const ConvolutionShape& shape, const Layout& input,
                                              const Layout& weight, const Layout& output);
  static std::optional<Primitive> product(const Layout& a, const Layout& b, const Layout& c);
  static std::optional<Primitive> reorder(const Layout& from, const Layout& to);

  Layout layout(Role role) const;
  std::string name() const;
  int64_t scratch_bytes() const { return scratch_bytes_; }

  struct Argument {
    Role role;
    const void* array;
  };
  /// Several threads may do this at once, each with its own scratch memory.
  void run(std::initializer_list<Argument> arguments, std::byte* scratch) const;

 private:
  using Handle = std::shared_ptr<void>;
  static std::optional<Primitive> from(Handle description, bool may_be_reference = false);

  Handle description_, primitive_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace weft::cpu::onednn
