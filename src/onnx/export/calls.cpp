// The calls that ONNX has an operator for. Each function gives nothing where the definition must serve.
#include <algorithm>
#include <limits>

#include "onnx/export/lower.hpp"

namespace weft::onnx {
namespace {

namespace calls = ir::calls;
using detail::StandardFunction;

struct CallLowering {
  /// In the shape that the call expects, and widened if it is of a half type.
  Array input(size_t i) const { return input(i, operation.inputs[i].shape); }
  Array input(size_t i, const Shape& shape) const {
    return d.cast(d.reshape(given[i], shape), compute_type(operation.inputs[i].dtype));
  }
  Type result() const { return {compute_type(operation.outputs[0].dtype), operation.outputs[0].shape}; }

  Arrays operator()(const calls::Convolution& c) const {
    const bool is_transposed = c.result == calls::Convolution::Result::input;
    Ints taps, strides, dilations, pads, extra;
    for (const calls::Window& w : c.windows) {
      taps.push_back(w.taps);
      strides.push_back(w.stride);
      dilations.push_back(w.dilation);
      pads.push_back(w.before);
      extra.push_back(w.size + 2 * w.before - (w.count - 1) * w.stride - w.span());
      if (w.before < 0 || extra.back() < 0 || extra.back() >= w.stride) return {};
    }
    // Runtimes have no kernels for float64.
    if (c.result == calls::Convolution::Result::weight || result().dtype != float32) return {};
    pads.resize(2 * taps.size());
    std::copy_n(pads.begin(), taps.size(), pads.begin() + std::ssize(taps));
    Attributes attributes{{"kernel_shape", taps},
                          {"strides", strides},
                          {"dilations", dilations},
                          {"pads", pads},
                          {"group", c.groups}};
    if (is_transposed) attributes["output_padding"] = extra;
    return {d.add(is_transposed ? "ConvTranspose" : "Conv", {input(0), input(1)}, result(), attributes)};
  }

  Arrays operator()(const calls::Pooling& pool) const {
    const calls::Window& w = pool.window;
    const bool is_max = pool.statistic == calls::Pooling::Statistic::maximum;
    if (pool.is_gradient) return {};
    // A whole axis may have any size.
    if (w.taps == w.size && w.count == 1 && w.before == 0 && w.dilation == 1)
      return {d.reduce(is_max ? "ReduceMax" : "ReduceMean", input(0), {pool.axis}, true)};
    if (result().dtype != float32) return {};
    const Shape& shape = operation.inputs[0].shape;
    const Array x =
        pool.axis < 2
            ? d.reshape(input(0), {1, shape[0], shape[1], element_count(shape) / shape[0] / shape[1]})
            : input(0);
    const int64_t rank = x.rank() - 2, axis = std::max<int64_t>(pool.axis - 2, 0);
    const int64_t room = w.size + 2 * w.before - w.span();
    const Ints key{w.taps, w.stride, w.dilation, w.before};
    const bool rounds_down = room >= 0 && room / w.stride + 1 == w.count;
    const bool rounds_up =
        w.count == std::min((room + w.stride - 1) / w.stride + 1, ceil_div(w.size + w.before, w.stride));
    if (!rounds_down) rounding_up.insert(key);
    const auto list = [&](int64_t own, int64_t others, int64_t copies = 1) {
      Ints values(copies * rank, others);
      for (int64_t copy = 0; copy < copies; ++copy) values[copy * rank + axis] = own;
      return values;
    };
    Attributes attributes{{"kernel_shape", list(w.taps, 1)},
                          {"strides", list(w.stride, 1)},
                          {"pads", list(w.before, 0, 2)},
                          {"ceil_mode", int64_t{rounds_up && rounding_up.contains(key)}}};
    if (is_max) attributes["dilations"] = list(w.dilation, 1);
    if (!is_max) attributes["count_include_pad"] = int64_t{pool.statistic != calls::Pooling::Statistic::mean};
    Type type{float32, x.shape};
    type.shape[2 + axis] = w.count;
    return {d.add(is_max ? "MaxPool" : "AveragePool", {x}, type, attributes)};
  }

  Arrays operator()(const calls::Softmax& softmax) const {
    const bool is_logarithm = softmax.form == calls::Softmax::Form::logarithm;
    Shape shape = operation.inputs[0].shape;
    if (softmax.is_gradient || softmax.axes == 0 || shape.empty() ||
        (!is_logarithm && softmax.form != calls::Softmax::Form::plain))
      return {};
    const auto first = shape.begin() + softmax.first_axis;
    *first = element_count(std::span(first, softmax.axes));
    shape.erase(first + 1, first + softmax.axes);
    return {d.apply(is_logarithm ? "LogSoftmax" : "Softmax", {input(0, shape)}, {},
                    {{"axis", softmax.first_axis}})};
  }

  /// Only a back end's own gradient reads the second output.
  Arrays operator()(const calls::Attention& attention) const {
    const Shape& shape = operation.outputs[0].shape;
    if (attention.result != calls::Attention::Result::output || attention.dropout > 0 ||
        result().dtype != float32 || attention.scale <= 0)
      return {};
    const Shape batch(shape.begin(), shape.end() - 2);
    const int64_t heads = batch.empty() ? 1 : batch.back(), rows = element_count(batch) / heads;
    // ONNX wants (batch, heads, rows, columns). Only a mask may leave the first two to broadcasting.
    const auto as_four = [&](const Array& x, int64_t height, int64_t width, bool broadcasts) {
      Shape whole = batch;
      if (broadcasts && batch.size() <= 2)
        whole.assign(x.shape.begin(), x.shape.end() - std::min<int64_t>(x.rank(), 2));
      whole.insert(whole.end(), {height, width});
      const Array spread = d.expand(x, whole);
      whole.insert(whole.begin(), 4 - std::min<size_t>(whole.size(), 4), 1);
      return d.reshape(spread, whole.size() > 4 ? Shape{rows, heads, height, width} : whole);
    };
    Arrays operands;
    for (size_t i = 0; i < 3; ++i) {
      const Array x = input(i);
      operands.push_back(as_four(x, x.shape.end()[-2], x.shape.back(), false));
    }
    if (given.size() > 3) {
      // ONNX Runtime stands a finite number in for false, and so does not give zeros where a query sees no
      // key.
      const Array mask = input(3);
      const Array bias =
          mask.dtype == bool_
              ? d.select(mask, d.real(0, float32), d.real(-std::numeric_limits<double>::infinity(), float32))
              : d.cast(mask, float32);
      operands.push_back(as_four(bias, operands[0].shape[2], operands[1].shape[2], true));
    }
    d.need_opset(23);
    return {d.add("Attention", operands, {float32, {rows, heads, shape.end()[-2], shape.back()}},
                  {{"scale", attention.scale}, {"is_causal", int64_t{attention.is_causal}}})};
  }

  Arrays operator()(const calls::Recurrence& layer) const {
    using Cell = calls::Recurrence::Cell;
    if (result().dtype != float32 || layer.direction == calls::Recurrence::Direction::mirrored) return {};
    const size_t states = operation.outputs.size() - 1;
    const int64_t steps = operation.inputs[0].shape[0], batch = operation.inputs[0].shape[1],
                  hidden = operation.inputs[2].shape[1];
    const auto in_their_order = [&](size_t i) {
      const Array x = input(i);
      Arrays gates;
      for (const int64_t gate : layer.cell == Cell::lstm  ? Ints{0, 3, 1, 2}
                                : layer.cell == Cell::gru ? Ints{1, 0, 2}
                                                          : Ints{0})
        gates.push_back(d.slice(x, 0, gate * hidden, hidden));
      return gates.size() == 1 ? x : d.concat(gates, 0);
    };
    const auto one_way = [&](const Array& x) {
      Shape shape = x.shape;
      shape.insert(shape.begin(), 1);
      return d.reshape(x, shape);
    };
    Arrays operands{input(0), one_way(in_their_order(1)), one_way(in_their_order(2)), {}, {}};
    if (given.size() > 3 + states)
      operands[3] = one_way(d.concat({in_their_order(3 + states), in_their_order(4 + states)}, 0));
    std::vector<Type> results(1 + states, {float32, {1, batch, hidden}});
    results[0].shape.insert(results[0].shape.begin(), steps);
    for (size_t i = 0; i < states; ++i) operands.push_back(input(3 + i, {1, batch, hidden}));
    const bool is_forward = layer.direction == calls::Recurrence::Direction::forward;
    Attributes attributes{{"hidden_size", hidden}, {"direction", is_forward ? "forward" : "reverse"}};
    if (layer.cell == Cell::gru) attributes["linear_before_reset"] = int64_t{1};
    if (layer.cell == Cell::relu) attributes["activations"] = Names{"Relu"};
    return d.add_several(layer.cell == Cell::lstm  ? "LSTM"
                         : layer.cell == Cell::gru ? "GRU"
                                                   : "RNN",
                         operands, results, attributes);
  }

  Arrays operator()(const calls::Sort& sort) const {
    const Array x = input(0), order = first_positions(x, 1, x.shape[1], sort.descending);
    return {sort.gives_values ? d.add("GatherElements", {x, order}, result(), {{"axis", int64_t{1}}})
                              : order};
  }

  Arrays operator()(const calls::RunningSum& sum) const {
    if (is_half(operation.inputs[0].dtype)) return {};
    const Array x = input(0), wide = is_floating(x.dtype) ? x : d.cast(x, int64);
    return {
        d.add("CumSum", {wide, d.integer(1)}, {wide.dtype, x.shape}, {{"reverse", int64_t{sum.reverse}}})};
  }

  /// The extreme of each element, and then the first update that has it. NaN counts as the far end.
  Arrays operator()(const calls::ScatterExtremes& extremes) const {
    const double end = std::numeric_limits<double>::infinity() * (extremes.largest ? 1 : -1);
    Array keys = input(1);
    keys = is_floating(keys.dtype) ? d.select(d.apply("IsNaN", {keys}, bool_), d.real(end, keys.dtype), keys)
                                   : d.cast(keys, int64);
    const int64_t count = keys.shape[0];
    const Array rows = d.expand(input(0, {count, 1}), keys.shape);
    const auto scattered = [&](const Array& updates, double start, const char* reduction) {
      const Type type{updates.dtype, result().shape};
      return d.add("ScatterElements", {d.full(start, type), rows, updates}, type, {{"reduction", reduction}});
    };
    const Array best =
        d.add("GatherElements", {scattered(keys, -end, extremes.largest ? "max" : "min"), rows},
              {keys.dtype, keys.shape});
    const auto none = static_cast<double>(int64_t{1} << 62);
    const Array claims = d.select(d.apply("Equal", {keys, best}, bool_),
                                  d.reshape(d.range(count), {count, 1}), d.real(none, int64));
    const Array first = scattered(claims, none, "min");
    return {d.select(d.apply("Equal", {first, d.real(none, int64)}, bool_), d.integer(-1), first)};
  }

  template <class Other>
  Arrays operator()(const Other& /*kind*/) const {
    return {};
  }

  /// ONNX does not say where NaN goes, so it is sorted as infinity.
  Array first_positions(Array x, int64_t axis, int64_t count, bool descending) const {
    x = is_floating(x.dtype) ? d.select(d.apply("IsNaN", {x}, bool_),
                                        d.real(std::numeric_limits<double>::infinity(), x.dtype), x)
                             : d.cast(x, int64);
    Shape shape = x.shape;
    shape[axis] = count;
    return d.add_several("TopK", {x, d.integers({count})}, {{x.dtype, shape}, {int64, shape}},
                         {{"axis", axis}, {"largest", int64_t{descending}}})[1];
  }

  /// ONNX leaves open which of two updates of a row stays, so each row looks up its last.
  Array rows_set() const {
    const Array matrix = input(0), rows = input(1), updates = input(2);
    const Type last_type{int64, {matrix.shape[0]}};
    const Array last = d.add("ScatterElements", {d.full(-1, last_type), rows, d.range(rows.shape[0])},
                             last_type, {{"reduction", "max"}});
    const Array is_kept = d.reshape(d.apply("Less", {last, d.integer(0)}, bool_), {matrix.shape[0], 1});
    return d.select(is_kept, matrix, d.gather(updates, 0, last));
  }

  Array rows_combined(const char* reduction) const {
    const Array matrix = input(0), updates = input(2);
    const Array rows = d.expand(input(1, {updates.shape[0], 1}), updates.shape);
    return d.add("ScatterElements", {matrix, rows, updates}, {matrix.dtype, matrix.shape},
                 {{"reduction", reduction}});
  }

  Array resized(const StandardFunction& function) const {
    using Kind = StandardFunction::Kind;
    std::vector<Number> scales(2, real_number(1));
    for (const int64_t factor : function.sizes) scales.push_back(real_number(static_cast<double>(factor)));
    const Arrays operands = function.sizes.empty()
                                ? Arrays{input(0), {}, {}, d.integers(result().shape)}
                                : Arrays{input(0), {}, d.constant(scales, {float32, {std::ssize(scales)}})};
    const bool repeats = function.kind == Kind::repeat;
    Attributes attributes{
        {"mode", repeats ? "nearest" : "linear"},
        {"coordinate_transformation_mode", repeats                          ? "asymmetric"
                                           : function.kind == Kind::stretch ? "half_pixel"
                                                                            : "align_corners"}};
    if (repeats) attributes["nearest_mode"] = "floor";
    return d.add("Resize", operands, result(), attributes);
  }

  Arrays normalized(const StandardFunction& function) const {
    using Kind = StandardFunction::Kind;
    const Type type = result();
    const bool by_rows = function.kind == Kind::layer_norm || function.kind == Kind::rms_norm;
    if (type.dtype != float32 ||
        (by_rows ? function.sizes.empty() : type.shape.size() < 3 && function.kind == Kind::group_norm))
      return {};
    const Type parameter{float32, by_rows ? function.sizes : Shape{type.shape[1]}};
    Arrays operands;
    for (size_t i = 0, next = 0; i < function.is_given.size(); ++i) {
      const bool may_lack = by_rows && i == 2;
      operands.push_back(function.is_given[i] ? d.cast(input(next++), float32)
                         : may_lack           ? Array()
                                              : d.full(i == 1 ? 1 : 0, parameter));
    }
    Attributes attributes{{"epsilon", function.epsilon}};
    if (by_rows) attributes["axis"] = -std::ssize(function.sizes);
    const char* op = function.kind == Kind::layer_norm ? "LayerNormalization" : "BatchNormalization";
    if (function.kind == Kind::rms_norm) {
      op = "RMSNormalization";
      d.need_opset(23);
    } else if (function.kind == Kind::group_norm && function.sizes[0] == type.shape[1]) {
      op = "InstanceNormalization";
    } else if (function.kind == Kind::group_norm) {
      op = "GroupNormalization";
      attributes["num_groups"] = function.sizes[0];
      d.need_opset(21);
    }
    return {d.add(op, operands, type, attributes)};
  }

  Arrays standard(const StandardFunction& function) const {
    using Kind = StandardFunction::Kind;
    switch (function.kind) {
      case Kind::set_rows: return {rows_set()};
      case Kind::max_rows: return {rows_combined("max")};
      case Kind::min_rows: return {rows_combined("min")};
      case Kind::top_k:
        return {first_positions(input(0), function.sizes[0], result().shape[function.sizes[0]], true)};
      case Kind::repeat:
      case Kind::stretch:
      case Kind::stretch_corners:
        return result().dtype == float32 && result().shape.size() > 3 ? Arrays{resized(function)} : Arrays();
      default: return normalized(function);
    }
  }

  Draft& d;
  RoundingUp& rounding_up;
  const ir::Operation& operation;
  const Arrays& given;
};

}  // namespace

Arrays Lowering::call(const ir::Operation& operation, const Arrays& inputs) {
  const CallLowering lowering{draft, rounding_up, operation, inputs};
  const StandardFunction* function = standard.find(*operation.call());
  Arrays results =
      function != nullptr ? lowering.standard(*function) : std::visit(lowering, operation.call()->kind);
  for (size_t i = 0; i < results.size(); ++i) results[i] = draft.cast(results[i], operation.outputs[i].dtype);
  return results;
}

}  // namespace weft::onnx
