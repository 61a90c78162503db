#include "onnx/export/probes.hpp"

#include <algorithm>
#include <cmath>

#include "core/check.hpp"
#include "io/file.hpp"
#include "io/text.hpp"
#include "ir/analysis.hpp"
#include "ir/composite.hpp"
#include "onnx/export/stored.hpp"
#include "onnx/import/program.hpp"
#include "ops/closure.hpp"
#include "tensor/apply.hpp"

namespace weft::onnx {
namespace {

// A captured tensor this small may be a size that the function has worked out.
constexpr int64_t most_numbers = 8;

Names names_for(const Names& given, size_t count, std::string_view kind) {
  if (!given.empty() && given.size() != count)
    fail<ValueError>("export: the function has {} {}(s), but {}_names has {}.", count, kind, kind,
                     given.size());
  Names names = given;
  for (size_t i = names.size(); i < count; ++i)
    names.push_back(i == 0 ? std::string(kind) : fmt::format("{}_{}", kind, i));
  for (const std::string& name : names) {
    if (name.empty() || name[0] == '/' || std::ranges::count(names, name) > 1)
      fail<ValueError>("export: the {} name {} is empty, starts with a slash or is used twice.", kind,
                       io::quote(name));
  }
  return names;
}

void check_pure(const detail::Traced& traced, const detail::Exported& exported) {
  if (traced.results.empty()) fail<ValueError>("export: the function must return a tensor.");
  if (traced.writes.empty()) return;
  const Variable& written = traced.writes[0];
  const auto named =
      std::ranges::find_if(exported.fixed, [&](const auto& each) { return each.second.is(written); });
  fail<ValueError>(
      "export: the function {}, which an ONNX graph cannot do. If it has dropout or batch norm, call eval() "
      "first. Otherwise take that value as an argument, and return what changes.",
      written.is(detail::random_state()) ? "draws random numbers"
      : named != exported.fixed.end()    ? "assigns " + io::quote(named->first)
                                         : "assigns a Variable");
}

/// The first trial repeats the example, with its floats raised a little, since an example is often all zeros.
/// The second has floats of either sign, and integers that are 0 or 1. Where even 1 is out of range, a third
/// has 0.
Tensor trial_input(const Tensor& example, const Type& type, int trial) {
  const HostArray given = detail::to_host(example);
  HostArray array = HostArray::zeros(type);
  const Shape strides = row_major_strides(type.shape), own = row_major_strides(example.shape());
  const int64_t count = type.size();
  for (int64_t i = 0; i < count; ++i) {
    const double noise = std::ldexp(static_cast<double>(ir::random_bits(trial, i) >> 11), -53);
    Number value = convert(real_number(is_floating(type.dtype) ? 4 * noise - 2
                                       : trial == 1            ? std::round(noise)
                                                               : 0),
                           float64, type.dtype);
    if (trial == 0 && example.size() > 0) {
      int64_t source = 0;
      for (size_t axis = 0; axis < own.size(); ++axis)
        source += i / strides[axis] % type.shape[axis] % example.shape()[axis] * own[axis];
      value = load(given.bytes.data(), example.dtype(), source);
      if (is_floating(type.dtype)) value.real += noise / 4;
    }
    store(array.bytes.data(), type.dtype, i, value);
  }
  return detail::from_host(array.bytes.data(), type, {});
}

bool are_close(const Tensor& wanted, const Tensor& found, double tolerance) {
  if (wanted.shape() != found.shape()) return false;
  if (!is_floating(wanted.dtype())) return wanted.to_vector<int64_t>() == found.to_vector<int64_t>();
  const Reals a = wanted.to_vector<double>(), b = found.to_vector<double>();
  double largest = 0;
  for (const double value : a) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return std::ranges::equal(a, b, [&](double x, double y) {
    return x == y || (std::isnan(x) && std::isnan(y)) || std::abs(x - y) <= tolerance * largest;
  });
}

}  // namespace

Prober::Prober(const detail::Exported& exported, const ExportOptions& options)
    : exported_(exported),
      options_(options),
      input_names_(names_for(options.input_names, exported.examples.size(), "input")) {}

Ints Prober::example_sizes() const {
  Ints sizes;
  for (const Symbol& symbol : symbols)
    sizes.push_back(exported_.examples[symbol[0].input].shape()[symbol[0].axis]);
  return sizes;
}

std::vector<Type> Prober::types_at(const Ints& sizes) const {
  std::vector<Type> types;
  for (const Tensor& example : exported_.examples)
    types.push_back({example.state().weak ? default_dtype() : example.dtype(), example.shape()});
  for (size_t i = 0; i < symbols.size(); ++i) {
    for (const auto& [input, axis] : symbols[i]) types[input].shape[axis] = sizes[i];
  }
  return types;
}

detail::Traced Prober::trace_at(const Ints& sizes) const {
  std::vector<detail::TensorState> arguments;
  for (const Type& type : types_at(sizes))
    arguments.push_back({type, detail::placement_of(exported_.examples[arguments.size()])});
  return detail::trace("export", arguments, [&](const Tensors& inputs) {
    Tensors results = detail::with_widths(exported_.function(inputs), inputs);
    std::ranges::transform(results, results.begin(), detail::strengthened);
    return results;
  });
}

std::optional<std::string> Prober::refusal(const Ints& sizes) const {
  try {
    trace_at(sizes);
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

uint64_t Prober::identity_of(const Tensor& tensor) {
  const std::shared_ptr<Buffer>& buffer = tensor.state().buffer;
  if (const auto found = identities_.find(buffer); found != identities_.end()) return found->second;
  const uint64_t identity = std::hash<std::string_view>()(io::as_text(detail::to_host(tensor).bytes));
  if (is_first_) identities_[buffer] = identity;
  return identity;
}

Draft Prober::draft_of(const detail::Traced& traced, const detail::StandardFunctions& standard,
                       std::map<std::string, uint64_t>& identities) {
  Draft draft;
  const bool is_named = !options_.output_names.empty() || !exported_.output_names;
  const Names outputs =
      names_for(is_named ? options_.output_names : exported_.output_names(), traced.results.size(), "output");
  const auto unused = [&](std::string name) {
    if (name[0] == '/') name.insert(0, "_");
    while (draft.types.contains(name) || std::ranges::count(outputs, name) > 0) name += '_';
    return name;
  };
  Arrays inputs;
  for (const std::string& name : input_names_) {
    const Array& input = inputs.emplace_back(
        draft.declare(traced.graph.values[traced.graph.inputs[inputs.size()]], unused(name)));
    draft.graph.inputs.push_back({input.name, input.dtype});
  }
  const auto add_weight = [&](const Tensor& value, const std::string& name, std::string_view note) {
    inputs.push_back(draft.declare(detail::type_of(value), unused(name)));
    draft.graph.initializers.push_back({inputs.back().name, value, std::string(note)});
  };
  for (const Tensor& given : traced.captures) {
    const Tensor capture = as_exportable(given);
    if (capture.size() > most_numbers || capture.size() == 0) {
      add_weight(capture, fmt::format("table_{}", draft.graph.initializers.size()), fixed_note);
      continue;
    }
    const HostArray array = detail::to_host(capture);
    std::vector<Number> numbers;
    for (int64_t i = 0; i < capture.size(); ++i)
      numbers.push_back(load(array.bytes.data(), capture.dtype(), i));
    inputs.push_back(draft.constant(numbers, array.type));
  }
  std::unordered_map<const detail::VariableState*, std::pair<std::string, std::string_view>> known;
  for (const auto& [name, variable] : exported_.trained)
    known.try_emplace(&variable.state(), name, trained_note);
  for (const auto& [name, variable] : exported_.fixed) known.try_emplace(&variable.state(), name, fixed_note);
  for (const Variable& variable : traced.reads) {
    const auto& [name, note] =
        known.try_emplace(&variable.state(), fmt::format("weight_{}", draft.graph.initializers.size()), "")
            .first->second;
    add_weight(as_exportable(variable.value()), name, note);
  }
  for (Array& input : inputs) input = to_stored(draft, input);
  const Arrays results =
      Lowering{draft, standard, rounding_up}.graph(ir::with_stored_types(traced.graph), inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    const Type& type = traced.results[i].type;
    const Array result = from_stored(draft, results[i], type);
    draft.graph.nodes.push_back({"Identity", {result.name}, {draft.declare(type, outputs[i]).name}});
    draft.graph.outputs.push_back({outputs[i], type.dtype});
  }
  tidy(draft);
  for (const Initializer& each : draft.graph.initializers) identities[each.name] = identity_of(each.value);
  is_first_ = false;
  return draft;
}

std::optional<Prober::Probe> Prober::probe(const Ints& sizes) {
  const detail::StandardFunctions standard;
  detail::Traced traced;
  try {
    traced = trace_at(sizes);
  } catch (const Error&) {
    if (sizes == example_sizes()) throw;
    return std::nullopt;
  }
  check_pure(traced, exported_);
  std::map<std::string, uint64_t> identities;
  Probe found{draft_of(traced, standard, identities), "", {sizes}};
  found.form = form_of(found.draft, identities, found.sample);
  return found;
}

bool Prober::is_affordable(const Ints& sizes) const {
  const auto cost = [&](const Ints& at) {
    const ir::Graph graph = trace_at(at).graph;
    double work = 0, bytes = 0;
    for (const ir::Node& node : graph.nodes) work += ir::work(*node.operation);
    for (const Type& type : graph.values) bytes = std::max(bytes, static_cast<double>(type.bytes()));
    return std::pair(work, bytes);
  };
  const auto [work, bytes] = cost(sizes);
  const auto [usual_work, usual_bytes] = cost(example_sizes());
  return work <= std::max(4 * usual_work, 1e11) && bytes <= std::max(4 * usual_bytes, 2.5e8);
}

bool Prober::agrees(const Model& model, const Ints& sizes) const {
  const detail::Traced traced = trace_at(sizes);
  const std::vector<Type> types = types_at(sizes);
  Tensors weights;
  const Program program(model, "export", weights);
  const bool is_coarse = std::ranges::any_of(traced.graph.values, is_half, &Type::dtype);
  int runs = 0;
  for (int trial = 0; trial < 2 || (trial == 2 && runs == 0); ++trial) {
    Tensors inputs, wanted;
    for (size_t i = 0; i < types.size(); ++i)
      inputs.push_back(trial_input(exported_.examples[i], types[i], trial));
    try {
      wanted =
          detail::replay(traced.graph, detail::closed_inputs(traced, inputs), detail::placement_of(traced));
      synchronize();
    } catch (const IndexError&) {
      continue;
    }
    try {
      const auto is_close = [&](const Tensor& a, const Tensor& b) {
        return are_close(a, b, is_coarse ? 3e-2 : 1e-4);
      };
      if (!std::ranges::equal(wanted, program.run(inputs, weights), is_close)) return false;
    } catch (const ValueError&) {
      return false;
    } catch (const IndexError&) {
      return false;
    }
    ++runs;
  }
  return runs > 0;
}

}  // namespace weft::onnx
