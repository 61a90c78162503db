// Reads the fields of one protobuf message.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "core/check.hpp"

namespace weft::onnx {

/// The library only asserts that a field is read as what it is, so this checks.
class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  /// Goes to the next field, past one that was not read.
  bool next() {
    if (is_unread_) reader_.skip();
    return is_unread_ = reader_.next();
  }
  uint32_t tag() const { return reader_.tag(); }

  int64_t integer() { return as(Wire::varint).get_int64(); }
  float real() { return as(Wire::fixed32).get_float(); }
  std::string_view bytes() {
    const protozero::data_view view = as(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  std::string text() { return std::string(bytes()); }
  Message message() { return Message(bytes()); }

  /// A repeated number comes alone or packed with others.
  void append(std::vector<int64_t>& list) {
    if (!is_packed()) return list.push_back(integer());
    for (const int64_t value : as(Wire::length_delimited).get_packed_int64()) list.push_back(value);
  }
  void append(std::vector<float>& list) {
    if (!is_packed()) return list.push_back(real());
    for (const float value : as(Wire::length_delimited).get_packed_float()) list.push_back(value);
  }
  void append(std::vector<double>& list) {
    if (!is_packed()) return list.push_back(as(Wire::fixed64).get_double());
    for (const double value : as(Wire::length_delimited).get_packed_double()) list.push_back(value);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }
  protozero::pbf_reader& as(Wire wire) {
    if (reader_.wire_type() != wire) throw protozero::unknown_pbf_wire_type_exception();
    is_unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool is_unread_ = false;
};

}  // namespace weft::onnx
