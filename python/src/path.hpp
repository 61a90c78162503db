// A file's name, as a string, bytes or a path object.
#pragma once

#include "convert.hpp"

namespace weft::python {

struct Path {
  std::string bytes;
};

template <>
struct Convert<Path> {
  static constexpr auto name = nb::detail::const_name("weft._types.Path");
  static Path from(nb::handle object) {
    PyObject* encoded = nullptr;
    if (PyUnicode_FSConverter(object.ptr(), static_cast<void*>(&encoded)) == 0) throw nb::python_error();
    return {nb::steal<nb::bytes>(encoded).c_str()};
  }
};

}  // namespace weft::python
