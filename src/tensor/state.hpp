// What a Tensor and a Variable hold.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "core/host_array.hpp"
#include "core/pool.hpp"
#include "ir/graph.hpp"
#include "ir/tangent.hpp"
#include "weft/tensor.hpp"

namespace weft::detail {

struct Placement {
  Device device;
  /// False for a tensor made without a device: it follows the other operand.
  bool placed = false;
  bool operator==(const Placement&) const = default;
};

/// `device` if one was asked for, or else the default device, unplaced.
Placement placement_for(std::optional<Device> device);

/// What a floating value in a Trainer's loss is computed from; see tensor/narrowing.hpp. The later one wins.
enum class Lineage : uint8_t { other, batch, weights };

class Recipe;

struct TensorState {
  Type type;
  Placement placement;
  /// Computed from plain numbers alone: float64, but like a Scalar it never widens a tensor.
  bool weak = false;
  std::shared_ptr<Buffer> buffer;  // null while tracing
  uint64_t trace = 0;              // the trace that it belongs to, and its value there
  ir::ValueId value = ir::no_value;
  /// Set by an operation that knows a more exact way to its result's logarithm, as softmax does.
  mutable std::function<Tensor()> logarithm;
  /// Only set on a traced tensor, as it is made.
  mutable Lineage lineage = Lineage::other;
  /// The zeros that stand for the gradient of what a loss does not reach. An optimiser skips that parameter.
  mutable bool unreached = false;
  /// Only set on a tangent, as it is made.
  mutable ir::Zeros zeros = ir::Zeros::left_out;
  /// For each forward tape that it depends on, the tape's number and the tangent, which is undefined if it is
  /// zero. They are set as the tensor is made, and go with it, so a tape holds on to nothing.
  mutable std::vector<std::pair<uint64_t, Tensor>> tangents;
  /// Only set on a traced tensor, as it is made.
  mutable std::shared_ptr<const Recipe> recipe;
};

/// How a tensor was made, where that lets some of its readers do without it.
class Recipe {
 public:
  virtual ~Recipe() = default;
  /// The one result of an operation that reads the tensor, or an undefined Tensor to have it applied as
  /// usual.
  virtual Tensor restate(const ir::OperationPtr& reader, std::span<const Tensor> inputs,
                         Placement placement) const = 0;
};

struct VariableState {
  Tensor value;
  Type type;  // the value's, kept apart so that references to it outlive an assignment
  /// It moves to the device of whatever uses it. The random state and an optimiser's state do this.
  bool roaming = false;
  std::mutex mutex;

  /// The value's memory on `device`, to be overwritten. Tensors that shared it keep their elements.
  std::byte* claim(Device device);
};

inline const Type& type_of(const Tensor& tensor) { return tensor.state().type; }
inline Placement placement_of(const Tensor& tensor) { return tensor.state().placement; }
inline bool is_traced(const Tensor& tensor) { return tensor.state().buffer == nullptr; }

/// A concrete tensor with undefined elements, for the caller to fill before anyone else sees it.
Tensor allocate_tensor(Type type, Placement placement);
/// A concrete tensor over existing memory, which starts on a multiple of 16 bytes.
Tensor wrap_buffer(std::shared_ptr<Buffer> buffer, Type type, Placement placement);

/// Copies from the host; `data` holds elements of `type.dtype`. Concrete even while tracing.
Tensor from_host(const void* data, Type type, Placement placement);
/// Waits for the device. An error while the tensor is being traced.
HostArray to_host(const Tensor& tensor);

/// The same elements on `device`: a copy, unless they are there already. No trace or tape sees this.
std::shared_ptr<Buffer> buffer_on(const Tensor& tensor, Device device);

inline Tensor make_tensor(TensorState state) {
  return Tensor(std::make_shared<const TensorState>(std::move(state)));
}

Variable roaming_variable(const Tensor& value);
/// Gives a Variable a concrete value of any type and device; compiled functions that use it trace again.
void reset_variable(const Variable& variable, const Tensor& value);

}  // namespace weft::detail
