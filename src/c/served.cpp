#include "c/served.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "frozen/traps.hpp"
#include "io/formats.hpp"
#include "io/text.hpp"
#include "model/function.hpp"
#include "onnx/format/model.hpp"
#include "tensor/state.hpp"

namespace weft::c {
namespace {

constexpr size_t most_recent = 56;

Type type_of(const weft_array& array) {
  const std::optional<DType> dtype = onnx::dtype_of(array.type);
  if (!dtype) fail<TypeError>("an array has the type {}, which is none of those in weft.h.", array.type);
  if (array.rank < 0 || array.rank > WEFT_MAX_RANK)
    fail<ShapeError>("an array has the rank {}, but it must be from 0 to {}.", array.rank,
                     int{WEFT_MAX_RANK});
  return {*dtype, {array.shape, array.shape + array.rank}};
}

}  // namespace

weft_array describe(const OnnxPort& port) {
  weft_array array{.type = -1, .rank = -1};
  if (port.dtype) array.type = static_cast<int32_t>(onnx::code_of(*port.dtype).value_or(-1));
  if (!port.shape) return array;
  if (port.shape->size() > WEFT_MAX_RANK)
    fail<ShapeError>("{} has {} axes, but the C interface takes at most {}.", io::quote(port.name),
                     port.shape->size(), int{WEFT_MAX_RANK});
  array.rank = static_cast<int32_t>(port.shape->size());
  std::ranges::copy(*port.shape, array.shape);
  return array;
}

std::string to_string(const weft_array& array) { return weft::to_string(type_of(array)); }

Served::Served(const std::string& path, Device device) : device_(device) {
  if (io::starts_safetensors(io::file_start(path))) {
    const model::Function trained(model::Model(path, device));
    inputs = {trained.input};
    outputs = {trained.output};
    metadata = trained.metadata;
    function_ = [trained](const Tensors& given) { return Tensors{trained(given[0])}; };
    return;
  }
  const OnnxModule module = from_onnx(path, {device});
  inputs = module.inputs();
  outputs = module.outputs();
  metadata = module.metadata();
  function_ = [module](const Tensors& given) { return module(given); };
}

Served::Pointer Served::compile(const weft_array* given) const {
  const detail::WithoutTraps quiet;
  Tensors examples;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Type type = type_of(given[i]);
    const OnnxPort& port = inputs[i];
    const auto fits = [](int64_t size, int64_t wanted) {
      return size >= 0 && (wanted < 0 || size == wanted);
    };
    if (type.dtype != port.dtype.value_or(type.dtype) ||
        !std::ranges::equal(type.shape, port.shape.value_or(type.shape), fits)) {
      fail<ValueError>(
          "the input {} must be {}, where each -1 stands for a size of the caller's, but it is {}.",
          io::quote(port.name),
          weft::to_string(Type{port.dtype.value_or(type.dtype), port.shape.value_or(Shape())}),
          weft::to_string(type));
    }
    // Only its type and its device are looked at.
    examples.push_back(detail::make_tensor({type, {device_, true}}));
  }
  Prepared prepared{{function_, examples}, {given, given + inputs.size()}};
  for (const Frozen::Array& each : prepared.call.outputs())
    prepared.outputs.push_back(describe({outputs[prepared.outputs.size()].name, each.dtype, each.shape}));
  return std::make_shared<const Prepared>(std::move(prepared));
}

Served::Pointer Served::find_or_compile(const weft_array* given) {
  const auto is_it = [&](const Pointer& each) { return each && serves(*each, given); };
  const auto known = [&]() -> Pointer {
    const std::lock_guard lock(mutex_);
    if (const auto found = std::ranges::find_if(kept_, is_it); found != kept_.end()) return *found;
    const auto found = std::ranges::find_if(recent_, is_it);
    if (found == recent_.end()) return nullptr;
    recent_.splice(recent_.begin(), recent_, found);
    return recent_.front();
  };
  if (Pointer found = known()) return found;
  // Threads that start together wait for one compilation.
  const std::lock_guard turn(compiling_);
  if (Pointer found = known()) return found;
  Pointer fresh = compile(given);
  const std::lock_guard lock(mutex_);
  if (const size_t count = kept_count_; count < kept_.size()) {
    kept_[count] = fresh;
    kept_count_.store(count + 1, std::memory_order_release);
  } else {
    recent_.push_front(fresh);
    recent_.resize(std::min(recent_.size(), most_recent));
  }
  return fresh;
}

}  // namespace weft::c
