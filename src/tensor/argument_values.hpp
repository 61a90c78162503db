// Lets a function that is being compiled read the elements of a small argument, as an ONNX model does that
// takes a shape as a tensor. Its trace then serves only calls with those elements.
#pragma once

#include "tensor/state.hpp"

namespace weft::detail {

/// The arguments that a trace has read, by position, with their elements.
using ReadArguments = std::vector<std::pair<size_t, HostArray>>;

bool have_same_elements(const ReadArguments& read, const Tensors& arguments);

/// While it lives, this thread can look behind the stand-ins.
class ArgumentValues {
 public:
  ArgumentValues(const Tensors& stand_ins, const Tensors& given, ReadArguments& read);
  ArgumentValues(const ArgumentValues&) = delete;
  ArgumentValues& operator=(const ArgumentValues&) = delete;
  ~ArgumentValues();

  static bool has(const Tensor& stand_in);
  /// On the CPU.
  static Tensor read(const Tensor& stand_in);

 private:
  size_t position_of(const Tensor& stand_in) const;

  const Tensors &stand_ins_, &given_;
  ReadArguments& read_;
  ArgumentValues* outer_;
};

}  // namespace weft::detail
