// The tensors of a model, whose elements lie in its file or in others beside it.
#pragma once

#include "onnx/format/message.hpp"
#include "onnx/format/model.hpp"

namespace weft::onnx {

class TensorReader {
 public:
  TensorReader(std::string path, std::set<std::string>& lacking)
      : path_(std::move(path)), lacking_(lacking) {}

  /// The value is undefined, and noted as lacking, if weft has no such type.
  Initializer read(Message message);

 private:
  using Entries = std::map<std::string, std::string>;

  std::string locate(const std::string& name, const std::string& location) const;
  Tensor read_external(const std::string& name, DType dtype, const Shape& shape, Entries entries);

  std::string path_;
  std::set<std::string>& lacking_;
  int64_t external_bytes_ = 0;
};

std::pair<std::string, std::string> read_entry(Message message);

}  // namespace weft::onnx
