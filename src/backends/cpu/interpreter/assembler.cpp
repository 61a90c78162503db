#include "backends/cpu/interpreter/assembler.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/check.hpp"
#include "core/type.hpp"

namespace weft::cpu {
namespace {

bool is_wide(DType dtype) { return lane_bytes(dtype) == 8; }

}  // namespace

Assembler::Assembler(Resources& resources)
    : resources_(resources), entries_(resources.first_local_entry() + resources.locals) {}

int Assembler::width(DType dtype, int lanes) const {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(ceil_div(lanes, simd().lanes(dtype)))));
}

Value Assembler::constant(Number number, DType dtype) {
  int64_t bits = 0;
  if (dtype == bool_) number.integer = -number.integer;
  weft::store(reinterpret_cast<std::byte*>(&bits), itemsize(dtype) == 1 ? int32 : dtype, 0, number);
  std::vector<int64_t>& pool = resources_.constants;
  // Looking only at recent constants keeps a long program's loading time linear.
  const auto found = std::find(pool.end() - std::min<int64_t>(std::ssize(pool), 64), pool.end(), bits);
  const int64_t position = found - pool.begin();
  if (found == pool.end()) pool.push_back(bits);
  return {.dtype = dtype, .at = {constants_entry, 8 * position}};
}

Operand Assembler::constants(const std::vector<int64_t>& words) {
  std::vector<int64_t>& pool = resources_.constants;
  pool.insert(pool.end(), words.begin(), words.end());
  return {constants_entry, 8 * (std::ssize(pool) - std::ssize(words))};
}

Value Assembler::temporary(DType dtype, int lanes) {
  const int64_t offset = scratch_bytes_;
  scratch_bytes_ += round_up(width(dtype, lanes) * simd().lanes(dtype) * lane_bytes(dtype), 64);
  return {.dtype = dtype, .lanes = lanes, .at = {scratch_entry, offset}};
}

int Assembler::new_entry() { return entries_++; }

Step Assembler::store_step(const Value& destination) const {
  const StepKind kind = destination.lanes == 0                     ? StepKind::store_first
                        : is_short(destination, destination.lanes) ? StepKind::store_short
                                                                   : StepKind::store;
  const int vectors = width(destination.dtype, destination.lanes);
  return {.jump = register_step(kind, is_wide(destination.dtype), vectors, 0),
          .out = destination.at,
          .count = destination.lanes};
}

Operand Assembler::locate(const Value& value) {
  if (value.result < 0) return value.at;
  Result& result = results_[value.result];
  if (steps_[result.save].jump == nullptr) {
    steps_[result.save] = store_step(temporary(value.dtype, value.lanes));
    result.at = steps_[result.save].out;
  }
  return result.at;
}

bool Assembler::is_short(const Value& value, int lanes) const {
  return value.in_array && value.lanes > 0 && lanes != width(value.dtype, lanes) * simd().lanes(value.dtype);
}

bool Assembler::prefers_in_registers(const Value& a, const Value& b, StepKind kind) const {
  const bool takes_short = short_step(kind, false, 1) != nullptr;
  const auto merit = [&](const Value& value) {
    if (value.lanes == 0) return holds(value) ? 1 : 0;
    if (!is_short(value, value.lanes)) return holds(value) ? 4 : 2;
    // A short value that the step cannot take as it lies would be loaded and saved first.
    return takes_short && !holds(value) ? 3 : 5;
  };
  return merit(a) > merit(b);
}

void Assembler::load(const Value& value, int lanes) {
  const int vectors = width(value.dtype, lanes);
  // A single element fills only the first register.
  if (holds(value) && (value.lanes > 0 || vectors == 1)) return;
  const StepKind kind = is_short(value, lanes) ? StepKind::load_short : StepKind::load;
  const Operand from = locate(value);
  steps_.push_back({.jump = register_step(kind, is_wide(value.dtype), vectors, value.lanes == 0 ? 1 : 0),
                    .a = from,
                    .count = lanes});
  held_ = value;
  has_held_ = true;
}

Value Assembler::name_registers(DType dtype, int lanes) {
  held_ = {.dtype = dtype, .lanes = lanes, .result = static_cast<int>(results_.size())};
  has_held_ = true;
  results_.push_back({.save = steps_.size()});
  steps_.emplace_back();
  return held_;
}

Value Assembler::apply(StepKind kind, DType dtype, const Value& r, std::initializer_list<Value> operands) {
  int lanes = r.lanes;
  for (const Value& operand : operands) lanes = std::max(lanes, operand.lanes);
  if (operands.size() == 1 && is_short(*operands.begin(), lanes)) {
    if (const Jump jump = short_step(kind, is_wide(r.dtype), width(r.dtype, lanes))) {
      load(r, lanes);
      return fill_registers({.jump = jump, .a = operands.begin()->at, .count = lanes}, dtype, lanes);
    }
  }
  Step step;
  int position = 0;
  for (Value operand : operands) {
    if (is_short(operand, lanes)) {
      load(operand, lanes);
      operand = name_registers(operand.dtype, lanes);
    }
    (position == 0 ? step.a : step.b) = locate(operand);
    step.scalars |= (operand.lanes == 0 ? 1 : 0) << position++;
  }
  load(r, lanes);
  step.jump = register_step(kind, is_wide(r.dtype), width(r.dtype, lanes), step.scalars);
  expect(step.jump != nullptr, "the interpreter has this step");
  if (!is_wide(r.dtype) && width(r.dtype, lanes) == max_width) fusable_.emplace_back(steps_.size(), kind);
  return fill_registers(step, dtype, lanes);
}

Value Assembler::apply(Step step, const Value& r, int result_lanes) {
  load(r, r.lanes);
  return fill_registers(step, r.dtype, result_lanes);
}

Value Assembler::fill_registers(const Step& step, DType dtype, int lanes) {
  steps_.push_back(step);
  return name_registers(dtype, lanes);
}

void Assembler::store(const Value& value, const Value& destination) {
  load(value, destination.lanes);
  if (value.result >= 0 && value.lanes == destination.lanes && !is_short(destination, destination.lanes)) {
    Result& result = results_[value.result];
    if (result.save + 1 == steps_.size() && steps_.back().jump == nullptr && destination.in_array) {
      // Later steps can find the value where it is stored.
      steps_.back() = store_step(destination);
      result.at = destination.at;
      return;
    }
  }
  steps_.push_back(store_step(destination));
}

Value Assembler::load_narrow(DType stored, Operand from, int lanes) {
  const Jump jump = narrow_step(NarrowStep::load, stored, width(float32, lanes), lanes);
  return fill_registers({.jump = jump, .a = from, .count = lanes}, compute_type(stored), lanes);
}

void Assembler::store_narrow(const Value& value, DType stored, Operand to, int lanes) {
  load(value, lanes);
  steps_.push_back({.jump = narrow_step(NarrowStep::store, stored, width(float32, lanes), lanes),
                    .a = to,
                    .count = lanes});
}

void Assembler::call(Plain function, Step step) {
  step.plain = function;
  call(simd().call_plain, step);
}

void Assembler::call(Jump jump, Step step) {
  step.jump = jump;
  steps_.push_back(step);
  has_held_ = false;
}

void Assembler::open_fixed(int loop, int64_t shift) { open_.push_back({loop, shift, nullptr, 0}); }

void Assembler::open(int loop, LoopControl control) {
  open_.push_back({loop, 0, &resources_.loops.emplace_back(std::move(control)), steps_.size()});
  steps_.push_back({.jump = simd().loop, .loop = open_.back().control});
  has_held_ = false;
}

void Assembler::close() {
  if (open_.back().control != nullptr) {
    steps_.push_back({.jump = simd().stop});
    steps_[open_.back().position].count = static_cast<int32_t>(steps_.size() - open_.back().position - 1);
    has_held_ = false;
  }
  open_.pop_back();
}

Operand Assembler::advance(const OpenLoop& loop, Operand base, int64_t stride) {
  if (stride == 0 || loop.control == nullptr) return base + loop.shift * stride;
  for (const LoopControl::Advance& known : loop.control->advances) {
    if (known.from == base.entry() && known.stride == stride) return {known.entry, base.offset()};
  }
  loop.control->advances.push_back({new_entry(), base.entry(), stride});
  return {loop.control->advances.back().entry, base.offset()};
}

Operand Assembler::address(Operand base, std::span<const int64_t> strides) {
  for (const OpenLoop& loop : open_) base = advance(loop, base, strides[loop.loop]);
  return base;
}

Operand Assembler::address_in_last(Operand base, int64_t stride) {
  return advance(open_.back(), base, stride);
}

// A step takes in the load before it and the store after it, which saves their dispatch.
void Assembler::fuse_moves(size_t position, StepKind kind) {
  Step& step = steps_[position];
  Step& before = steps_[position - 1];
  Step& after = steps_[position + (steps_[position + 1].jump == nullptr ? 2 : 1)];
  const bool loads = before.jump == register_step(StepKind::load, false, max_width, 0);
  const bool stores = after.jump == register_step(StepKind::store, false, max_width, 0);
  const Jump fused = loads || stores ? fused_step(kind, step.scalars, loads, stores) : nullptr;
  if (fused == nullptr) return;
  step.jump = fused;
  if (loads) step.c = std::exchange(before, {}).a;
  if (stores) step.out = std::exchange(after, {}).out;
}

Code Assembler::finish() {
  steps_.push_back({.jump = simd().stop});
  for (const auto& [position, kind] : fusable_) fuse_moves(position, kind);
  // Leave out the fused moves, and the saves that nothing needed.
  std::vector<int32_t> kept_before(steps_.size() + 1, 0);
  for (size_t i = 0; i < steps_.size(); ++i)
    kept_before[i + 1] = kept_before[i] + (steps_[i].jump != nullptr ? 1 : 0);
  Code code;
  code.reserve(kept_before.back());
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (steps_[i].jump == nullptr) continue;
    code.push_back(steps_[i]);
    if (steps_[i].jump == simd().loop)
      code.back().count = kept_before[i + 1 + steps_[i].count] - kept_before[i + 1];
  }
  resources_.entries = std::max(resources_.entries, entries_);
  resources_.scratch_bytes = std::max(resources_.scratch_bytes, scratch_bytes_);
  return code;
}

}  // namespace weft::cpu
