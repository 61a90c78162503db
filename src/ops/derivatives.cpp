// vjp, jvp and jacobian.
#include "weft/derivatives.hpp"

#include "core/check.hpp"
#include "ops/backward.hpp"
#include "ops/closure.hpp"
#include "ops/forward.hpp"
#include "ops/view.hpp"
#include "tensor/apply.hpp"
#include "weft/loops.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

void check_primals(std::string_view transform, const Tensors& primals) {
  for (size_t i = 0; i < primals.size(); ++i) {
    if (is_floating(primals[i].dtype())) continue;
    fail<TypeError>(
        "{}: a derivative can only be taken by floating tensors, but primal {} is {}. Convert it with "
        "astype(), or let the function capture it.",
        transform, i, to_string(type_of(primals[i])));
  }
}

struct Recording {
  Tape tape;
  Tensors primals;
  Tensors outputs;
};

std::shared_ptr<const Recording> record(std::string_view transform, const FlatFunction& function,
                                        const Tensors& primals) {
  check_primals(transform, primals);
  auto recording = std::make_shared<Recording>();
  for (const Tensor& primal : primals) recording->primals.push_back(recording->tape.watch(primal));
  recording->tape.record([&] { recording->outputs = with_widths(function(recording->primals), primals); });
  return recording;
}

int64_t total_size(const Tensors& tensors) {
  int64_t size = 0;
  for (const Tensor& tensor : tensors) size += tensor.size();
  return size;
}

// What a linear function gives for each element of `like`, stacked.
Tensors on_unit_vectors(const FlatFunction& linear, const Tensor& like) {
  const Tensor units = moved(eye(like.size(), {.dtype = like.dtype()}), placement_of(like));
  const auto one = [&](const Tensors& unit) {
    Tensors results = linear({with_shape(unit[0], like.shape())});
    const size_t count = results.size();
    return Mapped{std::move(results), std::vector<MappedAxis>(count, 0)};
  };
  return vmap(one, {{units}, {0}});
}

}  // namespace

Linearised vjp(const FlatFunction& function, const Tensors& primals) {
  const std::shared_ptr<const Recording> recording = record("vjp", function, primals);
  const auto pull_back = [recording](const Tensors& cotangents) {
    const auto& [tape, watched, outputs] = *recording;
    const Cotangents given = as_given(checked_flows({"vjp", "cotangent", "result"}, cotangents, outputs));
    return as_wide_as_met(tape, backward(tape, outputs, given, watched), watched);
  };
  return {recording->outputs, pull_back};
}

Tangents jvp(const FlatFunction& function, const Tensors& primals, const Tensors& tangents) {
  check_primals("jvp", primals);
  Duals results =
      pushed_through([&](const Tensors& inputs) { return with_widths(function(inputs), primals); },
                     {primals, checked_flows({"jvp", "tangent", "primal"}, tangents, primals)});
  for (size_t i = 0; i < results.values.size(); ++i) {
    Tensor& slope = results.tangents[i];
    if (!slope.defined()) slope = zeros_for(results.values[i]);
    slope = results.values[i].state().weak ? weakened(slope) : converted(slope, slope.dtype());
  }
  return {results.values, results.tangents};
}

// The function runs once, so it may branch on values and draw. What it did is then differentiated for all
// rows at once, or for all columns, whichever are fewer.
Tensors jacobian(const FlatFunction& function, const Tensors& primals) {
  if (std::ranges::any_of(primals, is_complex, &Tensor::dtype))
    fail<TypeError>(
        "jacobian: takes real arguments. Pass the real and imaginary parts apart, or use jvp or vjp.");
  const std::shared_ptr<const Recording> recording = record("jacobian", function, primals);
  const Tensors &watched = recording->primals, &outputs = recording->outputs;
  for (const Tensor& output : outputs) {
    if (!is_floating(output.dtype()))
      fail<TypeError>("jacobian: the function must return floating tensors, but one is {}.",
                      to_string(type_of(output)));
  }
  const size_t count = watched.size();
  Tensors blocks(outputs.size() * count);
  if (total_size(outputs) < total_size(watched) &&
      std::ranges::none_of(outputs, is_complex, &Tensor::dtype)) {
    for (size_t row = 0; row < outputs.size(); ++row) {
      const auto pull_back = [&](const Tensors& unit) {
        return as_wide_as_met(recording->tape,
                              backward(recording->tape, {outputs[row]}, as_given(unit), watched), watched);
      };
      const Tensors found = on_unit_vectors(pull_back, outputs[row]);
      for (size_t column = 0; column < count; ++column) blocks[row * count + column] = found[column];
    }
  } else {
    Tensors inputs = watched;
    const ir::Graph graph = graph_from(recording->tape.entries(), inputs, outputs);
    const Placement placement = common_placement("jacobian", outputs);
    for (size_t column = 0; column < count; ++column) {
      const auto push = [&](const Tensors& unit) {
        Duals duals{inputs, Tensors(inputs.size())};
        duals.tangents[column] = unit[0];
        Tensors slopes =
            pushed_through([&](const Tensors& all) { return replay(graph, all, placement); }, duals).tangents;
        for (size_t row = 0; row < slopes.size(); ++row)
          slopes[row] = slopes[row].defined() ? slopes[row] : zeros_for(outputs[row]);
        return slopes;
      };
      const Tensors found = on_unit_vectors(push, watched[column]);
      for (size_t row = 0; row < outputs.size(); ++row)
        blocks[row * count + column] = moveaxis(found[row], 0, -1);
    }
  }
  for (size_t i = 0; i < blocks.size(); ++i) {
    const Tensor &output = outputs[i / count], &primal = watched[i % count];
    Shape shape = output.shape();
    shape.insert(shape.end(), primal.shape().begin(), primal.shape().end());
    blocks[i] = with_shape(blocks[i], shape);
    if (output.state().weak && primal.state().weak)
      blocks[i] = weakened(converted(blocks[i], output.dtype()));
  }
  return blocks;
}

}  // namespace weft::detail
