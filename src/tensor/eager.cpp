#include "tensor/eager.hpp"

#include <array>
#include <unordered_map>

#include "backends/registry.hpp"
#include "core/host_array.hpp"
#include "ir/analysis.hpp"
#include "tensor/naming.hpp"
#include "tensor/nan.hpp"
#include "tensor/numerics.hpp"
#include "tensor/runner.hpp"
#include "tensor/trace.hpp"

namespace weft::detail {
namespace {

struct Prepared {
  ir::OperationPtr operation;
  Device device;
  compiler::Numerics numerics;
  std::shared_ptr<Runner> runner;  // null for a reshape, which shares its input's buffer

  bool is(const ir::Operation& other, Device on, compiler::Numerics in) const {
    return operation != nullptr && device == on && numerics == in && ir::same_operation(*operation, other);
  }
};

Prepared prepare(const ir::OperationPtr& operation, Device device, compiler::Numerics numerics) {
  constexpr size_t most_kept = 4096;
  static auto& table = *new std::unordered_multimap<uint64_t, Prepared>;
  static std::mutex mutex;
  {
    const std::lock_guard lock(mutex);
    for (auto [found, end] = table.equal_range(operation->hash); found != end; ++found) {
      if (found->second.is(*operation, device, numerics))
        return {operation, device, numerics, found->second.runner};
    }
  }
  Prepared prepared{operation, device, numerics};
  if (!ir::is_reshape(*operation)) {
    prepared.runner = std::make_shared<Runner>(ir::graph_of(operation), device,
                                               compiler::Options{.eager = true, .numerics = numerics});
  }
  const std::lock_guard lock(mutex);
  if (table.size() >= most_kept) table.clear();
  table.emplace(operation->hash, prepared);
  return prepared;
}

// Each thread remembers its recent operations, so that most calls take no lock.
Runner* runner_for(const ir::OperationPtr& operation, Device device) {
  thread_local std::vector<Prepared> recent(512);
  Prepared& entry = recent[operation->hash % 512];
  const compiler::Numerics numerics = current_numerics();
  if (!entry.is(*operation, device, numerics))
    entry = prepare(ir::without_rules(operation), device, numerics);
  return entry.runner.get();
}

}  // namespace

Tensors run_eagerly(const ir::OperationPtr& operation, std::span<const Tensor> inputs, Placement placement,
                    bool weak) {
  Runner* runner = runner_for(operation, placement.device);
  if (runner == nullptr) {
    std::shared_ptr<Buffer> buffer = buffer_on(inputs[0], placement.device);
    return {make_tensor({operation->outputs[0], placement, weak, std::move(buffer)})};
  }
  std::array<std::byte*, 8> few{};
  std::vector<std::byte*> many(runner->slot_count() > few.size() ? runner->slot_count() : 0);
  const std::span<std::byte*> slots(many.empty() ? few.data() : many.data(), runner->slot_count());
  auto slot = slots.begin();

  std::vector<std::shared_ptr<Buffer>> copies;
  for (const Tensor& input : inputs) {
    const TensorState& state = input.state();
    const bool is_there = state.buffer != nullptr && state.placement.device == placement.device;
    *slot++ = (is_there ? state.buffer : copies.emplace_back(buffer_on(input, placement.device)))->data();
  }
  Tensors outputs;
  for (const Type& type : operation->outputs) {
    auto buffer = std::make_shared<Buffer>(runner->pool(), type);
    // A dynamic loop writes only some slices, and what the others held must not be taken for its NaN.
    if (operation->loop() != nullptr && operation->loop()->is_dynamic && is_seeking_nan())
      backend_for(placement.device).upload(buffer->data(), HostArray::zeros(type).bytes.data(), type.bytes());
    *slot++ = buffer->data();
    outputs.push_back(make_tensor({type, placement, weak, std::move(buffer)}));
  }
  runner->run(slots);
  if (is_detecting_nan()) check_for_nan(current_origin(), inputs, outputs);
  return outputs;
}

void await_checks(const Tensor& tensor) {
  check_alive(tensor);
  runtime::Backend& backend = backend_for(tensor.device());
  if (backend.has_unseen_checks()) backend.synchronize();
}

}  // namespace weft::detail
