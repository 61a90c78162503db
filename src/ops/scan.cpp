#include <algorithm>

#include "core/check.hpp"
#include "ops/closure.hpp"
#include "ops/loop.hpp"
#include "ops/random_bits.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/narrowing.hpp"
#include "weft/loops.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

int64_t common_length(const Tensors& slices, std::optional<int64_t> length) {
  if (length && *length < 0) fail<ValueError>("scan: length must not be negative, but it is {}.", *length);
  for (size_t i = 0; i < slices.size(); ++i) {
    if (slices[i].ndim() == 0) {
      fail<ShapeError>(
          "scan: tensor {} of xs is a scalar, so it cannot be sliced. Let the function capture it.", i);
    }
    if (slices[i].shape()[0] != length.value_or(slices[i].shape()[0])) {
      fail<ShapeError>(
          "scan: there are {} steps, but tensor {} of xs has shape {}. Its first axis must match.", *length,
          i, shape_text(slices[i].shape()));
    }
    length = slices[i].shape()[0];
  }
  if (!length) fail<ValueError>("scan: xs holds no tensor, so give the number of steps as length.");
  return *length;
}

void check_carry(std::string_view function, size_t position, const Type& before, const Type& after) {
  if (before.shape != after.shape) {
    fail<ShapeError>(
        "{}: the carry must keep its shape, but its tensor {} goes in as {} and comes out as {}.", function,
        position, shape_text(before.shape), shape_text(after.shape));
  }
  if (before.dtype != after.dtype) {
    fail<TypeError>(
        "{}: the carry must keep its type, but its tensor {} goes in as {} and comes out as {}. Convert "
        "one with astype().",
        function, position, to_string(before.dtype), to_string(after.dtype));
  }
}

Traced trace_step(std::string_view function, const LoopBody& body, const Scanned& inputs) {
  const size_t carries = inputs.carry.size();
  std::vector<TensorState> arguments = stand_ins_for(joined(inputs.carry, inputs.slices));
  for (size_t i = carries; i < arguments.size(); ++i)
    arguments[i].type.shape.erase(arguments[i].type.shape.begin());
  return trace(function, arguments, [&](const Tensors& given) {
    Scanned step = body({part(given, 0, carries), part(given, carries, inputs.slices.size())});
    if (step.carry.size() != carries) {
      fail<ValueError>("{}: the carry goes in with {} tensors, but comes out with {}.", function, carries,
                       step.carry.size());
    }
    for (size_t i = 0; i < carries; ++i) {
      Tensor& carry = step.carry[i];
      const bool takes_type =
          carry.state().weak && !given[i].state().weak && kind_of(given[i].dtype()) >= kind_of(carry.dtype());
      carry = takes_type ? astype(carry, given[i].dtype()) : autocast_to(carry, given[i].dtype());
    }
    // They are stacked, so they cannot stay plain numbers.
    step.slices = with_widths(step.slices, joined(given, step.carry));
    std::ranges::transform(step.slices, step.slices.begin(), strengthened);
    return joined(step.carry, step.slices);
  });
}

// A plain float takes the type that the body gives it, and stays a plain float if it meets no tensor. One
// that gets a type may pass it on to another, so this takes at most a round for each. The user does not know
// of the first `hidden` carries.
Traced settle_carry(std::string_view function, const LoopBody& body, Scanned& inputs, size_t hidden) {
  Traced traced = trace_step(function, body, inputs);
  for (size_t round = 0; round < inputs.carry.size(); ++round) {
    bool changed = false;
    for (size_t i = 0; i < inputs.carry.size(); ++i) {
      Tensor& carry = inputs.carry[i];
      const TensorState& next = traced.results[i];
      const bool differs = carry.state().weak
                               ? !next.weak || is_complex(next.type.dtype) > is_complex(carry.dtype())
                               : carry.dtype() != next.type.dtype && is_floating(next.type.dtype);
      if (!differs || !may_be_converted(carry)) continue;
      carry = converted(carry, next.type.dtype);
      if (next.weak && is_complex(next.type.dtype)) carry = weakened(carry);
      changed = true;
    }
    if (!changed) break;
    traced = trace_step(function, body, inputs);
  }
  for (size_t i = hidden; i < inputs.carry.size(); ++i)
    check_carry(function, i - hidden, type_of(inputs.carry[i]), traced.results[i].type);
  return traced;
}

template <class Item>
void move_item(std::vector<Item>& items, size_t from, size_t to) {
  const auto at = [&](size_t position) { return items.begin() + static_cast<ptrdiff_t>(position); };
  from > to ? std::rotate(at(to), at(from), at(from + 1)) : std::rotate(at(from), at(from + 1), at(to + 1));
}

// The outputs of `traced.graph`, with the steps' results stacked. Assigned Variables become carries.
Tensors run_steps(Traced& traced, Tensors inputs, size_t own_carries, ir::Loop loop) {
  ir::Graph& body = traced.graph;
  const size_t results = traced.results.size();
  const size_t first_read = inputs.size() - traced.reads.size();
  size_t writes = 0;
  for (size_t i = 0; i < traced.reads.size() && writes < traced.writes.size(); ++i) {
    if (!traced.reads[i].is(traced.writes[writes])) continue;
    move_item(inputs, first_read + i, own_carries + writes);
    move_item(body.inputs, first_read + i, own_carries + writes);
    move_item(body.outputs, results + writes, own_carries + writes);
    ++writes;
  }
  loop.carries = static_cast<int>(own_carries + writes);
  if (is_differentiating() && loop.length != ir::Loop::unlimited)
    body.outputs.insert(body.outputs.end(), body.inputs.begin(), body.inputs.begin() + loop.carries);
  loop.body = std::make_shared<const ir::Graph>(std::move(body));
  Tensors outputs = apply_loop(std::move(loop), inputs, placement_of(traced));
  outputs.resize(results + writes);
  for (size_t i = 0; i < writes; ++i) move_item(outputs, own_carries, outputs.size() - 1);
  return outputs;
}

}  // namespace

Scanned scan(const LoopBody& body, const Scanned& inputs, const ScanOptions& options) {
  const int64_t length = common_length(inputs.slices, options.length);
  return scan_as("scan", {.length = length, .reverse = options.reverse}, body, inputs);
}

Scanned scan_as(std::string_view function, ir::Loop form, const LoopBody& body, const Scanned& inputs) {
  Scanned start = inputs;
  Traced traced = settle_carry(function, body, start, form.is_dynamic ? 2 : 0);
  const size_t carries = start.carry.size();
  const size_t stacked = traced.results.size() - carries;
  if (form.length == 0) {
    Tensors empty;
    for (TensorState like : std::span(traced.results).last(stacked)) {
      like.type.shape.insert(like.type.shape.begin(), 0);
      empty.push_back(filled(like.type, 0, like.placement));
    }
    return {start.carry, empty};
  }
  form.sliced_inputs = static_cast<int>(start.slices.size());
  const RandomTurn turn = random_turn(traced.writes);
  Tensors given = closed_inputs(traced, joined(start.carry, start.slices));
  // The draws that follow must not depend on how many steps were taken, which differs within a vmap.
  const auto random_among = [](const std::vector<Variable>& all) {
    return all.end() -
           std::ranges::find_if(all, [](const Variable& each) { return each.is(random_state()); });
  };
  const bool branches = form.is_dynamic && turn.owns_lock();
  if (branches) given.end()[-random_among(traced.reads)] = branched_random_state();
  Tensors outputs = run_steps(traced, std::move(given), carries, std::move(form));
  if (branches) outputs.end()[-random_among(traced.writes)] = random_state().value();
  const Tensors results = deliver(traced, std::move(outputs));
  return {with_widths(part(results, 0, carries), joined(results, start.slices)),
          part(results, carries, stacked)};
}

}  // namespace weft::detail
