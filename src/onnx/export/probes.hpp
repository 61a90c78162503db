// The exported function, traced at chosen sizes of its varying axes.
#pragma once

#include "onnx/export/general.hpp"
#include "onnx/export/lower.hpp"
#include "tensor/context.hpp"
#include "weft/onnx.hpp"

namespace weft::onnx {

/// An axis of one of the function's tensors.
struct InputAxis {
  size_t input;
  int64_t axis;
  auto operator<=>(const InputAxis&) const = default;
};
/// Axes that vary together.
using Symbol = std::vector<InputAxis>;

class Prober {
 public:
  struct Probe {
    Draft draft;
    std::string form;
    Sample sample;
  };

  Prober(const detail::Exported& exported, const ExportOptions& options);

  /// The error that the function raises with these sizes of the symbols, if any.
  std::optional<std::string> refusal(const Ints& sizes) const;
  /// Nothing if the function refuses the sizes. At the example's own, its error is raised.
  std::optional<Probe> probe(const Ints& sizes);
  /// Whether running the function there takes no unreasonable time or memory.
  bool is_affordable(const Ints& sizes) const;
  /// Whether the model gives the function's results there, on some data.
  bool agrees(const Model& model, const Ints& sizes) const;

  Ints example_sizes() const;
  const Names& input_names() const { return input_names_; }
  const Ints& telling_sizes() const { return exported_.telling_sizes; }

  std::vector<Symbol> symbols;
  RoundingUp rounding_up;

 private:
  std::vector<Type> types_at(const Ints& sizes) const;
  detail::Traced trace_at(const Ints& sizes) const;
  Draft draft_of(const detail::Traced& traced, const detail::StandardFunctions& standard,
                 std::map<std::string, uint64_t>& identities);
  uint64_t identity_of(const Tensor& tensor);

  const detail::Exported& exported_;
  const ExportOptions& options_;
  Names input_names_;
  std::map<std::shared_ptr<Buffer>, uint64_t> identities_;  // of the tensors that the first trace captured
  bool is_first_ = true;
};

/// One graph for every size, or an error that says what stands in the way.
Model model_for_all_sizes(Prober& prober);

}  // namespace weft::onnx
