// If, Loop and Scan.
#include <algorithm>

#include "onnx/import/scope.hpp"
#include "tensor/context.hpp"
#include "weft/control.hpp"
#include "weft/loops.hpp"

namespace weft::onnx {
namespace {

// A traced loop that is no scan is written out.
constexpr int64_t most_traced_steps = 4096;

const Graph& body_of(const Step& s, std::string_view name = "body") { return *s.attribute<GraphPtr>(name); }

template <class List>
List part_of(const List& list, int64_t first, int64_t end) {
  require(first >= 0 && first <= end && end <= std::ssize(list), "it has too few inputs or outputs.");
  return {list.begin() + first, list.begin() + end};
}

Values branched(const Step& s, const Values& inputs, const Scope& scope) {
  const Tensor condition = reshape(s[0], {});
  if (inputs[0].is_known())
    return scope.call(body_of(s, s.integer_at(0) != 0 ? "then_branch" : "else_branch"), {});
  const auto branch = [&](const char* name) {
    return [&, name](const Tensors& /*operands*/) { return tensors_of(scope.call(body_of(s, name), {})); };
  };
  return values_of(detail::cond(condition, branch("then_branch"), branch("else_branch"), {}));
}

/// Whether the body hands on the condition that it is given.
bool keeps_condition(const Graph& body) {
  const std::string& given = body.inputs.at(1).name;
  return body.outputs.at(0).name == given || std::ranges::any_of(body.nodes, [&](const Node& node) {
           return node.op == "Identity" && node.inputs == Names{given} &&
                  node.outputs[0] == body.outputs[0].name;
         });
}

/// The steps from `first` on, when the data decides how many there are.
template <class Advance>
Values while_it_holds(const Advance& advance, const Tensor& condition, int64_t first, int64_t most,
                      const Values& state) {
  Tensors carry = tensors_of(state);
  carry.insert(carry.begin(), {table({first}, {}), reshape(condition, {})});
  const auto body = [&](const Tensors& now) {
    Tensors next = tensors_of(advance(now[0], values_of(part_of(now, 2, std::ssize(now)))));
    next.at(0) = reshape(next.at(0), {});
    next.insert(next.begin(), now[0] + 1);
    return next;
  };
  const WhileOptions options{most <= INT32_MAX ? std::optional(most - first) : std::nullopt};
  carry =
      detail::while_loop([&](const Tensors& now) { return now[1] & (now[0] < most); }, body, carry, options);
  return values_of(part_of(carry, 2, std::ssize(carry)));
}

/// The body maps (step, condition, carries) to (condition, carries, slices).
Values looped(const Step& s, const Values& inputs, const Scope& scope) {
  const Graph& body = body_of(s);
  const int64_t most = s.has(0) ? s.integer_at(0) : INT64_MAX, carries = std::ssize(inputs) - 2;
  const Value yes{table({1}, {}, bool_)};
  const auto holds = [](const Value& condition) {
    require(condition.elements().defined(),
            "when it ends depends on data, which is unknown while a function is traced. Call the model "
            "outside compile.");
    return condition.elements().item<bool>();
  };
  const auto advance = [&](const Tensor& step, const Values& state) {
    Values arguments{{step}, yes};
    arguments.insert(arguments.end(), state.begin(), state.end());
    return scope.call(body, arguments);
  };
  Values state = part_of(inputs, 2, std::ssize(inputs));
  std::vector<Tensors> slices(part_of(body.outputs, 1 + carries, std::ssize(body.outputs)).size());
  const bool is_counted = s.has(0) && (!s.has(1) || keeps_condition(body));
  Value condition = s.has(1) ? inputs[1] : yes;
  for (int64_t step = 0; step < most; ++step) {
    if (!condition.is_known() && slices.empty())
      return while_it_holds(advance, condition.tensor, step, most, state);
    if (!holds(condition)) break;
    require(step < most_traced_steps || !detail::is_tracing(),
            "it takes over 4096 steps whose shapes or condition change, which is the limit for tracing. Call "
            "the model outside compile.");
    const Values results = advance(table({step}, {}), state), next = part_of(results, 1, 1 + carries);
    const auto type = [](const Value& value) { return detail::type_of(value.tensor); };
    const bool is_steady = std::ranges::equal(state, next, {}, type, type);
    for (size_t i = 0; i < slices.size(); ++i)
      slices[i].push_back(expand_dims(results[1 + carries + i].tensor));
    state = next;
    if (s.has(1) && !is_counted) condition = results[0];
    constexpr int64_t least_scanned_steps = 16;
    if (!is_counted || !is_steady || step > 0 || most < least_scanned_steps) continue;
    try {
      const auto rest = [&](const detail::Scanned& now) -> detail::Scanned {
        const Tensors found = tensors_of(advance(now.slices[0], values_of(now.carry)));
        return {part_of(found, 1, 1 + carries), part_of(found, 1 + carries, std::ssize(found))};
      };
      const detail::Scanned end = detail::scan(rest, {tensors_of(state), {arange(1, most)}}, {});
      for (size_t i = 0; i < slices.size(); ++i) slices[i].push_back(end.slices[i]);
      state = values_of(end.carry);
      break;
    } catch (const ValueError&) {  // NOLINT(bugprone-empty-catch): a shape follows the step, so they run one
                                   // by one
    }
  }
  for (size_t i = 0; i < slices.size(); ++i) {
    const Port& port = body.outputs[1 + carries + i];
    Shape empty{0};
    for (const Dimension& each : port.shape.value_or(std::vector<Dimension>()))
      empty.push_back(std::max<int64_t>(each.size, 0));
    state.push_back({slices[i].empty() ? zeros(empty, {port.dtype}) : concat(slices[i])});
  }
  return state;
}

Values scanned(const Step& s, const Values& /*inputs*/, const Scope& scope) {
  require(s.opset > 8,
          "weft lacks the Scan of version 8, which has a batch axis. Convert the file to a later one.");
  const Tensors inputs = s.all_inputs();
  const int64_t carries = std::ssize(inputs) - s.count("num_scan_inputs");
  const auto setting = [&](const char* name, size_t i) { return s.has(name) ? s.integers(name).at(i) : 0; };
  Tensors slices = part_of(inputs, carries, std::ssize(inputs));
  const Ints directions = s.integers("scan_input_directions");
  const bool reverse = std::ranges::count(directions, 1) == std::ssize(slices);
  const auto turned = [&](const Tensor& x, int64_t direction) {
    return (direction != 0) != reverse ? flip(x, {0}) : x;
  };
  for (size_t i = 0; i < slices.size(); ++i)
    slices[i] =
        turned(moveaxis(slices[i], setting("scan_input_axes", i), 0), setting("scan_input_directions", i));
  const auto body = [&](const detail::Scanned& now) -> detail::Scanned {
    Tensors arguments = now.carry;
    arguments.insert(arguments.end(), now.slices.begin(), now.slices.end());
    const Tensors found = tensors_of(scope.call(body_of(s), values_of(arguments)));
    return {part_of(found, 0, carries), part_of(found, carries, std::ssize(found))};
  };
  const detail::Scanned end = detail::scan(body, {part_of(inputs, 0, carries), slices}, {.reverse = reverse});
  Values results = values_of(end.carry);
  for (size_t i = 0; i < end.slices.size(); ++i)
    results.push_back({moveaxis(turned(end.slices[i], setting("scan_output_directions", i)), 0,
                                setting("scan_output_axes", i))});
  return results;
}

constexpr auto control_operators = std::to_array<ControlOperator>({
    {"If", "else_branch then_branch", branched},
    {"Loop", "body", looped},
    {"Scan",
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
     scanned},
});

}  // namespace

const ControlOperator* find_control_operator(std::string_view name) {
  const auto found = std::ranges::find(control_operators, name, &ControlOperator::name);
  return found == control_operators.end() ? nullptr : &*found;
}

}  // namespace weft::onnx
