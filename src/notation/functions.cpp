#include "notation/functions.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <map>
#include <variant>

#include "core/check.hpp"
#include "ir/composite.hpp"
#include "ops/elementwise.hpp"
#include "ops/host_values.hpp"
#include "tensor/call.hpp"
#include "tensor/context.hpp"
#include "weft/complex.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/grad.hpp"
#include "weft/special.hpp"

namespace weft::notation {
namespace {

using ir::Op;
using Unary = Tensor (*)(const Tensor&);
using Binary = Tensor (*)(const Operand&, const Operand&);
using Ternary = Tensor (*)(const Operand&, const Operand&, const Operand&);
using Function = std::variant<Unary, Binary, Ternary>;

template <Op op>
Tensor activation(const Tensor& x) {
  return detail::elementwise(ir::name(op), detail::Takes::reals, detail::primitive<op>, x);
}

template <DType dtype>
Tensor converted(const Tensor& x) {
  return astype(x, dtype);
}

Tensor rectified(const Tensor& x) { return is_floating(x.dtype()) ? activation<Op::relu>(x) : maximum(x, 0); }
Tensor softplus(const Tensor& x) { return logaddexp(x, 0); }

Tensor clipped(const Operand& x, const Operand& low, const Operand& high) {
  return x.is_scalar() ? minimum(maximum(x, low), high) : clip(x.tensor(), low, high);
}

const std::map<std::string_view, Function>& functions() {
#define WEFT_NAMED(function) {#function, weft::function}
  // clang-format off
  static const std::map<std::string_view, Function> table{
      WEFT_NAMED(abs), WEFT_NAMED(negative), WEFT_NAMED(positive), WEFT_NAMED(sign), WEFT_NAMED(square),
      WEFT_NAMED(ceil), WEFT_NAMED(floor), WEFT_NAMED(trunc), WEFT_NAMED(round), WEFT_NAMED(reciprocal),
      WEFT_NAMED(sqrt), WEFT_NAMED(exp), WEFT_NAMED(expm1), WEFT_NAMED(log), WEFT_NAMED(log1p),
      WEFT_NAMED(log2), WEFT_NAMED(log10), WEFT_NAMED(sin), WEFT_NAMED(cos), WEFT_NAMED(tan),
      WEFT_NAMED(asin), WEFT_NAMED(acos), WEFT_NAMED(atan), WEFT_NAMED(sinh), WEFT_NAMED(cosh),
      WEFT_NAMED(tanh), WEFT_NAMED(asinh), WEFT_NAMED(acosh), WEFT_NAMED(atanh), WEFT_NAMED(erf),
      WEFT_NAMED(isfinite), WEFT_NAMED(isinf), WEFT_NAMED(isnan), WEFT_NAMED(signbit), WEFT_NAMED(equal),
      WEFT_NAMED(not_equal), WEFT_NAMED(less), WEFT_NAMED(less_equal), WEFT_NAMED(greater),
      WEFT_NAMED(greater_equal), WEFT_NAMED(logical_not), WEFT_NAMED(logical_and), WEFT_NAMED(logical_or),
      WEFT_NAMED(logical_xor), WEFT_NAMED(add), WEFT_NAMED(subtract), WEFT_NAMED(multiply),
      WEFT_NAMED(divide), WEFT_NAMED(pow), WEFT_NAMED(floor_divide), WEFT_NAMED(remainder),
      WEFT_NAMED(maximum), WEFT_NAMED(minimum), WEFT_NAMED(atan2), WEFT_NAMED(copysign), WEFT_NAMED(hypot),
      WEFT_NAMED(logaddexp), WEFT_NAMED(nextafter), WEFT_NAMED(bitwise_invert), WEFT_NAMED(bitwise_and),
      WEFT_NAMED(bitwise_or), WEFT_NAMED(bitwise_xor), WEFT_NAMED(bitwise_left_shift),
      WEFT_NAMED(bitwise_right_shift), WEFT_NAMED(where), WEFT_NAMED(stop_gradient),
      WEFT_NAMED(erfc), WEFT_NAMED(erfinv), WEFT_NAMED(lgamma), WEFT_NAMED(digamma), WEFT_NAMED(sinpi),
      WEFT_NAMED(cospi), WEFT_NAMED(real), WEFT_NAMED(imag), WEFT_NAMED(conj), WEFT_NAMED(angle),
      WEFT_NAMED(complex),
      {"mod", remainder}, {"clip", clipped}, {"clamp", clipped}, {"relu", rectified}, {"softplus", softplus},
      {"sigmoid", activation<Op::sigmoid>}, {"gelu", activation<Op::gelu>},
      {"float32", converted<float32>}, {"float64", converted<float64>},
      {"int32", converted<int32>}, {"int64", converted<int64>},
  };
  // clang-format on
#undef WEFT_NAMED
  return table;
}

Tensor invoke(const Function& function, const std::vector<Operand>& operands) {
  if (const auto* unary = std::get_if<Unary>(&function)) return (*unary)(operands[0].tensor());
  if (const auto* binary = std::get_if<Binary>(&function)) return (*binary)(operands[0], operands[1]);
  return std::get<Ternary>(function)(operands[0], operands[1], operands[2]);
}

using Parts = std::vector<ir::Exprs>;  // for each of some values, its stored parts

// What a graph on single elements computes from those.
Parts inlined(std::string_view name, ir::Builder& builder, const ir::Graph& graph, const Parts& inputs) {
  return ir::interpret<ir::Exprs>(graph, inputs, [&](const ir::OperationPtr& operation, const Parts& given) {
    const ir::Call* call = operation->call();
    if (call != nullptr && (call->rules == nullptr || !call->rules->vjp))
      return inlined(name, builder, *call->definition, given);
    const ir::Nest* nest = operation->nest();
    if (nest == nullptr || !nest->reductions.empty() || operation->outputs.size() != 1 ||
        operation->outputs[0].size() != 1)
      fail<ValueError>("{} must be made of elementwise functions, with no gradient of its own.", name);
    const auto argument = [&](const ir::Read& read, const ir::Exprs& subscripts) {
      const ir::Exprs& parts = given[read.input];
      return parts.size() == 1 ? parts[0] : select(subscripts.back() == 0, parts[0], parts[1]);
    };
    ir::Exprs parts;
    for (int64_t part = 0; part < element_count(nest->domain()); ++part)
      parts.push_back(ir::Copier(builder, *nest, ir::Exprs(nest->rank, builder.integer(part)),
                                 argument)(nest->results[0]));
    return Parts{parts};
  });
}

Value traced(std::string_view name, const std::vector<Value>& arguments,
             const std::function<Tensor(const Tensors&)>& function) {
  std::vector<detail::TensorState> states;
  Parts inputs;
  // With an axis, since they stand for the elements of arrays.
  for (const Value& argument : arguments) {
    states.push_back({.type = {argument.dtype, {1}}, .weak = argument.weak});
    inputs.push_back(stored_parts(argument.expr));
  }
  const detail::Traced trace = [&] {
    const detail::EagerScope apart;
    return detail::trace("formula", states,
                         [&](const Tensors& stand_ins) { return Tensors{function(stand_ins)}; });
  }();
  ir::Builder& builder = *arguments[0].expr.builder;
  for (const Tensor& captured : trace.captures) {
    const std::optional<double> number = detail::plain_value(captured);
    if (!number || !captured.state().weak || detail::is_on_tape(captured)) break;
    inputs.push_back({builder.real(*number, float64)});
  }
  if (inputs.size() != trace.graph.inputs.size())
    fail<ValueError>(
        "{} uses a tensor or a Variable that is not among its arguments. Pass it as an operand, and as an "
        "argument.",
        name);
  const detail::TensorState& result = trace.results[0];
  return {ir::from_stored_parts(inlined(name, builder, trace.graph, inputs)[0], result.type.dtype),
          result.type.dtype, result.weak};
}

Value traced(const Function& function, const std::vector<Value>& arguments) {
  return traced("a function", arguments, [&](const Tensors& stand_ins) {
    std::vector<Operand> operands(stand_ins.begin(), stand_ins.end());
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].number) operands[i] = *arguments[i].number;
    }
    return invoke(function, operands);
  });
}

Value as_number(const Value& value) {
  if (value.dtype == complex128) {
    ir::Builder& builder = *value.expr.builder;
    const auto x = builder.constant_value(real_part(value.expr)),
               y = builder.constant_value(imaginary_part(value.expr));
    return x && y ? number_value(builder, std::complex(x->real, y->real)) : value;
  }
  const std::optional<Number> constant = value.expr.builder->constant_value(value.expr);
  if (!constant) return value;
  if (value.dtype == bool_) return number_value(*value.expr.builder, constant->integer != 0);
  if (value.dtype == int64) return number_value(*value.expr.builder, constant->integer);
  return value.dtype == float64 ? number_value(*value.expr.builder, constant->real) : value;
}

// Arithmetic on whole numbers whose result is a fraction, or too large for int64, as in 10^-3 and 10^23.
std::optional<Value> beyond_integers(std::string_view name, const Function& function,
                                     std::vector<Value> numbers) {
  if (name != "pow" && name != "multiply" && name != "add" && name != "subtract" && name != "square")
    return {};
  if (!std::ranges::all_of(numbers, [](const Value& number) { return number.dtype == int64; })) return {};
  const bool is_reciprocal =
      name == "pow" && numbers[1].expr.builder->constant_value(numbers[1].expr)->integer < 0;
  for (Value& number : numbers) number = {cast(number.expr, float64), float64};
  Value real = as_number(traced(function, numbers));
  if (is_reciprocal || (real.number && std::abs(real.number->real()) >= 0x1p63)) return real;
  return {};
}

}  // namespace

Value apply_own_function(const NamedFunctions::value_type& function, const std::vector<Value>& arguments) {
  if (arguments.empty()) fail<ValueError>("{} needs an argument.", function.first);
  return traced(function.first, arguments, function.second);
}

Value number_value(ir::Builder& builder, Scalar number) {
  if (is_complex(number.dtype()))
    return {complex_of(builder.real(number.real(), float64), builder.real(number.imag(), float64)),
            complex128, true, number};
  if (is_floating(number.dtype())) return {builder.real(number.real(), float64), float64, true, number};
  return {builder.integer(number.integer(), number.dtype()), number.dtype(), false, number};
}

Value apply_function(std::string_view name, std::vector<Value> arguments, DType real) {
  const auto found = functions().find(name);
  if (found == functions().end()) fail<ValueError>("there is no function named {}.", name);
  const Function& function = found->second;
  if (arguments.size() != function.index() + 1) {
    fail<ValueError>("{} takes {} arguments, not {}.", name, function.index() + 1, arguments.size());
  }
  const bool of_numbers = std::ranges::all_of(arguments, [](const Value& v) { return v.number.has_value(); });
  if (of_numbers) {
    for (Value& argument : arguments) argument.number.reset();
    if (std::optional<Value> value = beyond_integers(name, function, arguments)) return *value;
  }
  Value result = traced(function, arguments);

  // Where no tensor has chosen the width, float32 would cost 1/3 or i/n their digits.
  const auto has_width = [](const Value& v) { return is_floating(v.dtype) && !v.weak; };
  if (real_type(result.dtype) == float32 && (of_numbers || real == float64) &&
      std::ranges::none_of(arguments, has_width)) {
    for (Value& argument : std::span(arguments).subspan(name == "where" ? 1 : 0)) {
      const DType wide = of_kind(argument.dtype, float64);
      argument = {cast(argument.expr, wide), wide};
    }
    result = traced(function, arguments);
  }
  return of_numbers ? as_number(result) : result;
}

}  // namespace weft::notation
