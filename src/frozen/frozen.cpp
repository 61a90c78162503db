#include "weft/frozen.hpp"

#include <algorithm>
#include <cstring>

#include "backends/registry.hpp"
#include "core/check.hpp"
#include "frozen/constants.hpp"
#include "frozen/traps.hpp"
#include "ops/closure.hpp"
#include "tensor/apply.hpp"
#include "tensor/numerics.hpp"
#include "tensor/runner.hpp"

namespace weft {
namespace detail {
namespace {

/// What one thread keeps between calls. It only grows.
struct CallMemory {
  struct alignas(Pool::alignment) Line {
    std::byte bytes[Pool::alignment];
  };

  std::vector<Line> lines;
  std::vector<std::byte*> slots;
};

CallMemory& call_memory() {
  thread_local CallMemory memory;
  return memory;
}

bool overlap(const void* first, int64_t first_bytes, const void* second, int64_t second_bytes) {
  const auto distance = reinterpret_cast<intptr_t>(second) - reinterpret_cast<intptr_t>(first);
  return distance < first_bytes && -distance < second_bytes;
}

}  // namespace

/// Its slots are the arguments, the constants, the results and the arena.
class FrozenProgram {
 public:
  FrozenProgram(const FlatFunction& function, const Tensors& examples) {
    const WithoutTraps quiet;
    const EagerScope apart;
    std::vector<TensorState> arguments;
    for (const Tensor& example : examples)
      arguments.push_back({type_of(example), placement_of(example), example.state().weak});
    compiler::Options options;
    Traced traced;
    {
      const TracedNumerics numerics;
      traced = trace_closure("freeze", arguments, function);
      options.numerics = numerics.gathered();
    }
    if (!traced.writes.empty()) {
      fail<ValueError>(
          "freeze: the function assigns a Variable or draws random numbers. If it has dropout or batch norm, "
          "call eval() first.");
    }
    for (const TensorState& each : arguments) add(inputs, inputs_, each.type);
    for (const TensorState& each : traced.results) add(outputs, outputs_, each.type);
    device_ = device_of(traced);
    const Tensors constants = closed_inputs(traced, {});
    build({std::move(traced.graph), constants}, options);
  }

  void run(const void* const* given, void* const* wanted) const {
    if (!executable_) return run_on_device(given, wanted);
    CallMemory& memory = call_memory();
    if (memory.lines.size() < lines_) memory.lines.resize(lines_);
    if (memory.slots.size() < slots_.size()) memory.slots.resize(slots_.size());
    std::byte *const own = memory.lines[0].bytes, **const slots = memory.slots.data();
    std::ranges::copy(slots_, slots);
    // Kernels need slots that are aligned, and that no other slot overlaps. Other arrays are copied.
    const auto is_aligned = [](const void* data) { return reinterpret_cast<uintptr_t>(data) % 16 == 0; };
    for (size_t i = 0; i < inputs_.size(); ++i) {
      slots[i] = static_cast<std::byte*>(
          is_aligned(given[i]) ? const_cast<void*>(given[i])
                               : std::memcpy(own + inputs_[i].offset, given[i], inputs_[i].bytes));
    }
    std::byte** const results = slots + slots_.size() - 1 - outputs_.size();
    for (size_t k = 0; k < outputs_.size(); ++k) {
      bool is_direct = is_aligned(wanted[k]);
      for (size_t i = 0; i < inputs_.size(); ++i)
        is_direct &= !overlap(given[i], inputs_[i].bytes, wanted[k], outputs_[k].bytes);
      results[k] = is_direct ? static_cast<std::byte*>(wanted[k]) : own + outputs_[k].offset;
    }
    results[outputs_.size()] = own + copies_bytes_;
    executable_->run({slots, slots_.size()}, 1);
    for (size_t k = 0; k < outputs_.size(); ++k) {
      if (results[k] != wanted[k]) std::memcpy(wanted[k], results[k], outputs_[k].bytes);
    }
  }

  std::vector<Frozen::Array> inputs, outputs;

 private:
  /// Where a copy of an array goes.
  struct Place {
    int64_t offset, bytes;
  };

  void add(std::vector<Frozen::Array>& arrays, std::vector<Place>& places, const Type& type) {
    arrays.push_back({type.dtype, type.shape});
    places.push_back({copies_bytes_, type.bytes()});
    copies_bytes_ += round_up(type.bytes(), Pool::alignment);
  }

  void build(FrozenGraph frozen, const compiler::Options& options) {
    fold_constants(frozen, device_);
    if (device_ == Device()) transpose_weights(frozen, device_);
    slots_.resize(inputs_.size());
    for (const Tensor& constant : frozen.constants)
      slots_.push_back(buffers_.emplace_back(buffer_on(constant, device_))->data());
    slots_.resize(slots_.size() + outputs_.size() + 1);
    runtime::Backend& backend = backend_for(device_);
    if (device_ == Device()) {
      compiler::Program program =
          compiler::compile(std::move(frozen.graph), backend.pipeline(options.numerics), options);
      lines_ = (copies_bytes_ + program.arena_bytes) / Pool::alignment + 1;
      executable_ = backend.load(std::move(program));
      return;
    }
    runner_.emplace(std::move(frozen.graph), device_, options);
    const auto place = [&](size_t slot, int64_t bytes) {
      slots_[slot] = buffers_.emplace_back(std::make_shared<Buffer>(backend.pool(), bytes))->data();
    };
    for (size_t i = 0; i < inputs_.size(); ++i) place(i, inputs_[i].bytes);
    for (size_t k = 0; k < outputs_.size(); ++k)
      place(slots_.size() - 1 - outputs_.size() + k, outputs_[k].bytes);
  }

  /// A GPU has one queue, so threads take turns with one set of buffers.
  void run_on_device(const void* const* given, void* const* wanted) const {
    const WithoutTraps quiet;
    const std::lock_guard lock(turn_);
    runtime::Backend& backend = backend_for(device_);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].bytes > 0) backend.upload(slots_[i], given[i], inputs_[i].bytes);
    }
    if (runner_) runner_->run(slots_);
    for (size_t k = 0; k < outputs_.size(); ++k) {
      if (outputs_[k].bytes > 0)
        backend.download(wanted[k], slots_[slots_.size() - 1 - outputs_.size() + k], outputs_[k].bytes);
    }
  }

  Device device_;
  std::vector<Place> inputs_, outputs_;
  int64_t copies_bytes_ = 0;
  std::vector<std::shared_ptr<Buffer>> buffers_;  // a Variable that is assigned moves to another
  mutable std::vector<std::byte*> slots_;

  std::unique_ptr<runtime::Executable> executable_;  // on the CPU, where each thread brings an arena
  size_t lines_ = 0;

  mutable std::optional<Runner> runner_;  // elsewhere
  mutable std::mutex turn_;
};

}  // namespace detail

namespace {

template <class Void>
void gather_addresses(const char* kind, std::initializer_list<detail::Elements<Void>> given,
                      const std::vector<Frozen::Array>& wanted, std::span<Void*> addresses) {
  if (given.size() != wanted.size() || given.size() > addresses.size())
    fail<TypeError>("the frozen function has {} {}(s), but was given {}. With over {}, use run().",
                    wanted.size(), kind, given.size(), addresses.size());
  size_t i = 0;
  for (const auto& [data, size, dtype] : given) {
    int64_t count = 1;
    for (const int64_t each : wanted[i].shape) count *= each;
    if (size != count || dtype != wanted[i].dtype) {
      fail<ValueError>("the frozen function's {} {} is {}, but it was given {} elements of {}.", kind, i,
                       to_string(Type{wanted[i].dtype, wanted[i].shape}), size, to_string(dtype));
    }
    addresses[i++] = data;
  }
}

}  // namespace

Frozen::Frozen(const detail::FlatFunction& function, const Tensors& examples)
    : program_(std::make_shared<const detail::FrozenProgram>(function, examples)) {}

void Frozen::operator()(std::initializer_list<Input> inputs, std::initializer_list<Output> outputs) const {
  constexpr size_t most = 64;
  std::array<const void*, most> given;
  std::array<void*, most> wanted;
  gather_addresses<const void>("input", inputs, program_->inputs, given);
  gather_addresses<void>("output", outputs, program_->outputs, wanted);
  program_->run(given.data(), wanted.data());
}

void Frozen::run(const void* const* inputs, void* const* outputs) const { program_->run(inputs, outputs); }

const std::vector<Frozen::Array>& Frozen::inputs() const { return program_->inputs; }
const std::vector<Frozen::Array>& Frozen::outputs() const { return program_->outputs; }

}  // namespace weft
