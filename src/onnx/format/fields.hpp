// The numbers of the protobuf fields that weft uses, by message.
#pragma once

#include <cstdint>

namespace weft::onnx::field {

// clang-format off
namespace model { enum : uint8_t { ir_version = 1, producer = 2, graph = 7, opset = 8, metadata = 14, function = 25 }; }
namespace opset { enum : uint8_t { domain = 1, version = 2 }; }
namespace entry { enum : uint8_t { key = 1, value = 2 }; }
namespace graph { enum : uint8_t { node = 1, name = 2, initializer = 5, input = 11, output = 12, sparse = 15 }; }
namespace node {
enum : uint8_t { input = 1, output = 2, name = 3, op = 4, attribute = 5, note = 6, domain = 7, overload = 8 };
}
namespace function {
enum : uint8_t { name = 1, input = 4, output = 5, node = 7, opset = 9, domain = 10, attribute = 11, overload = 13 };
}
namespace attribute {
enum : uint8_t { name = 1, real = 2, integer = 3, text = 4, tensor = 5, graph = 6, reals = 7, integers = 8,
                 texts = 9, kind = 20, reference = 21 };
/// The field `kind` holds the number of the field that has the value, less this.
inline constexpr int kind_offset = 1;
}
namespace tensor {
enum : uint8_t { size = 1, type = 2, floats = 4, int32s = 5, int64s = 7, name = 8, raw = 9, doubles = 10,
                 uint64s = 11, note = 12, external = 13, location = 14 };
}
namespace port { enum : uint8_t { name = 1, type = 2 }; }
namespace type { enum : uint8_t { tensor = 1, sequence = 4, map = 5, sparse = 8, optional = 9 }; }
namespace tensor_type { enum : uint8_t { element = 1, shape = 2 }; }
namespace shape { enum : uint8_t { dimension = 1 }; }
namespace dimension { enum : uint8_t { size = 1, name = 2 }; }
// clang-format on

}  // namespace weft::onnx::field
