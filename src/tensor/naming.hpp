// Which of the user's calls an operation belongs to, for the profiler and for detect_nan.
#pragma once

#include <string>
#include <string_view>

#include "ir/graph.hpp"

namespace weft::detail {

/// Whether anything would keep a name: a trace, or an observer on this thread.
bool wants_names();

/// Such as "blocks.0.attention: linear". Null unless `wants_names`.
ir::Origin current_origin();

/// Names the library's function that applies an operation while this lives.
class FunctionName {
 public:
  explicit FunctionName(std::string_view function);
  FunctionName(const FunctionName&) = delete;
  FunctionName& operator=(const FunctionName&) = delete;
  ~FunctionName();

 private:
  std::string_view outer_;
};

/// Gives all operations one name, whatever functions apply them, unless they have such a name already.
/// The name comes after that of the layer. With null it does nothing.
class CommonName {
 public:
  explicit CommonName(ir::Origin name, bool within_layer = true);
  CommonName(const CommonName&) = delete;
  CommonName& operator=(const CommonName&) = delete;
  ~CommonName();

 private:
  bool is_set_ = false;
};

/// `parts` joined, or null unless `wants_names`.
ir::Origin name_if_wanted(std::initializer_list<std::string_view> parts);

/// Sets the layer that this thread is in, and gives the one before.
std::string exchange_layer_name(std::string name);

}  // namespace weft::detail
