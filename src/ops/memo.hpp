// Building a nest costs more than running a small one, so each thread remembers the nests that it has built.
#pragma once

#include <array>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "ir/builder.hpp"
#include "tensor/state.hpp"
#include "weft/axes.hpp"

namespace weft::detail {

/// Whatever shapes a nest, apart from its inputs' types. A nest whose key is too long is not remembered.
class MemoKey {
 public:
  MemoKey(std::initializer_list<int64_t> words) {
    for (const int64_t word : words) add(word);
  }

  MemoKey& add(int64_t word) {
    if (size_ < words_.size()) words_[size_] = word;
    ++size_;
    return *this;
  }
  MemoKey& add(DType dtype) { return add(static_cast<int64_t>(dtype)); }
  MemoKey& add(const Shape& list);
  MemoKey& add(const Axes& axes);
  MemoKey& add_scalar(Scalar scalar);

  bool fits() const { return size_ <= words_.size(); }
  std::span<const int64_t> words() const { return {words_.data(), size_}; }

 private:
  std::array<int64_t, 64> words_;
  size_t size_ = 0;
};

/// A Builder whose sources are positions in a list of tensors.
class InputNest : public ir::Builder {
 public:
  explicit InputNest(std::span<const Tensor> inputs) : inputs_(inputs) {}

  ir::Expr at(int input, const ir::Exprs& subscripts, const ir::ReadOptions& options = {});
  /// Reads with NumPy's broadcasting, given the indices of the broadcast shape.
  ir::Expr broadcast_at(int input, const ir::Exprs& indices);
  /// The node that casts `result` to the type and stores it over `domain`.
  ir::Node store(const ir::Exprs& domain, ir::Expr result, Type type);

 private:
  std::span<const Tensor> inputs_;
};

struct MemoOptions {
  std::optional<Placement> placement;  // by default that of the inputs
  bool strong = false;                 // otherwise `stays_weak` decides
};

Tensor apply_memoised(std::string_view function, std::span<const Tensor> inputs, MemoKey& key,
                      const std::function<ir::Node(InputNest&)>& build, const MemoOptions& options);

/// Runs the nest that `build` returns. It is called only for a new combination of its own code, `key` and the
/// inputs' types, so it may depend on nothing else. Checks that it makes cost nothing on later calls.
template <class Build>
Tensor memoised(std::string_view function, std::span<const Tensor> inputs, MemoKey& key, const Build& build,
                const MemoOptions& options = {}) {
  static char site = 0;
  key.add(reinterpret_cast<intptr_t>(&site));
  return apply_memoised(function, inputs, key, std::cref(build), options);
}

}  // namespace weft::detail
