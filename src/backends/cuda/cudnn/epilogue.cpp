// act(alpha * conv(x, w) + beta * z + b) in one of cuDNN's engines, where act is relu or nothing. It competes
// with the call's definition, which is the convolution and then one generated kernel.
#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/cudnn/convolution.hpp"
#include "backends/cuda/cudnn/engines.hpp"
#include "backends/cuda/cudnn/suppliers.hpp"
#include "ir/analysis.hpp"

namespace weft::cuda::dnn {
namespace {

using ir::Op;

struct Epilogue {
  Convolution convolution;
  double alpha = 0, beta = 0;
  std::optional<int> residual, bias;  // slots
  bool has_relu = false;
};

// Reads a joined call's nest as a sum of terms.
class EpilogueReader {
 public:
  EpilogueReader(const ir::Graph& definition, const Convolution& convolution)
      : definition_(definition),
        node_(definition.nodes[1]),
        nest_(*node_.operation->nest()),
        found_{convolution} {}

  std::optional<Epilogue> read() {
    ir::ExprId root = nest_.results[0];
    found_.has_relu = nest_.code[root].op == Op::relu;
    if (found_.has_relu) root = nest_.code[root].args[0];
    // The engines scale only in the addition of the residual.
    const bool suits = add_terms(root, 1) && found_.bias && (found_.residual || found_.alpha == 1) &&
                       node_.operation->outputs[0].dtype == found_.convolution.dtype;
    return suits ? std::optional(found_) : std::nullopt;
  }

 private:
  bool add_terms(ir::ExprId id, double factor) {
    const auto& [op, dtype, args, payload] = nest_.code[id];
    switch (op) {
      case Op::add: return add_terms(args[0], factor) && add_terms(args[1], factor);
      case Op::sub: return add_terms(args[0], factor) && add_terms(args[1], -factor);
      case Op::mul:
        return nest_.code[args[1]].op == Op::constant &&
               add_terms(args[0], factor * nest_.code[args[1]].number().real);
      case Op::round_float16: return found_.convolution.dtype == float16 && add_terms(args[0], factor);
      case Op::round_bfloat16: return found_.convolution.dtype == bfloat16 && add_terms(args[0], factor);
      case Op::read: return add_read(nest_.read_at(id), factor);
      default: return false;
    }
  }

  bool add_read(const ir::Read& read, double factor) {
    const ir::ValueId value = node_.inputs[read.input];
    const int slot =
        static_cast<int>(std::ranges::find(definition_.inputs, value) - definition_.inputs.begin());
    if (read.padded || definition_.values[value].dtype != found_.convolution.dtype) return false;
    if (!is_aligned(nest_, read)) {
      if (found_.bias || factor != 1 || !runs_over_channels(read)) return false;
      found_.bias = slot;
    } else if (value == definition_.nodes[0].outputs[0]) {
      found_.alpha += factor;
    } else {
      if (found_.residual) return false;
      found_.residual = slot;
      found_.beta = factor;
    }
    return true;
  }

  bool runs_over_channels(const ir::Read& read) const {
    const ir::Layout& y = found_.convolution.layouts[2];
    const Shape stored = row_major_strides(nest_.domain());
    Shape along(nest_.rank);
    for (int loop = 0; loop < nest_.rank; ++loop)
      along[loop] = nest_.extents[loop] == y.shape[1] && stored[loop] == y.strides[1] ? 1 : 0;
    const ir::Strided address = strided_address(nest_, read);
    return address.offset == 0 && address.indirect.empty() && address.strides == along &&
           along != Shape(nest_.rank);
  }

  const ir::Graph& definition_;
  const ir::Node& node_;
  const ir::Nest& nest_;
  Epilogue found_;
};

std::optional<Epilogue> as_epilogue(const ir::Operation& operation) {
  if (operation.call_to<ir::calls::WithEpilogue>() == nullptr) return std::nullopt;
  const ir::Call* call = operation.call();
  const std::optional<Convolution> convolution = as_convolution(*call->definition->nodes[0].operation);
  if (!convolution || convolution->direction->result != ir::calls::Convolution::Result::output ||
      convolution->dtype == float64)
    return std::nullopt;
  return EpilogueReader(*call->definition, *convolution).read();
}

void add_epilogue(Graph& graph, const Epilogue& epilogue, int output) {
  const ir::Layout& y = epilogue.convolution.layouts[2];
  Array sum = graph.intermediate(y);
  add_convolution(graph, epilogue.convolution, sum);
  if (epilogue.residual) {
    const Array residual = graph.operand(*epilogue.residual, y);
    const std::array factors{static_cast<float>(epilogue.alpha), static_cast<float>(epilogue.beta)};
    sum = graph.add_scaled({sum, residual}, factors, graph.intermediate(y));
  }
  Shape channels(y.shape.size(), 1);
  channels[1] = y.shape[1];
  const Array bias =
      graph.operand(*epilogue.bias, y.strides[1] == 1 ? with_channels_last(channels) : row_major(channels));
  const Array out = graph.operand(output, y);
  sum = graph.pointwise(pointwise_add, {sum, bias}, epilogue.has_relu ? graph.intermediate(y) : out);
  if (epilogue.has_relu) graph.pointwise(pointwise_relu_fwd, {sum}, out);
}

class EpilogueSupplier final : public Supplier {
 public:
  explicit EpilogueSupplier(std::shared_ptr<LazySession> session) : session_(std::move(session)) {}

  // Only a convolution that cuDNN has bid for is joined to an epilogue.
  bool bids(const ir::Operation& operation, const compiler::Numerics& numerics) override {
    return numerics.mode != MathMode::pedantic && as_epilogue(operation) && session_->get() != nullptr;
  }

  std::string title(const Job& job) override {
    const Epilogue e = epilogue_of(job);
    return fmt::format("{}, times {}{}, plus input {}{}, {}", to_string(e.convolution), e.alpha,
                       e.residual ? fmt::format(", plus {} times input {}", e.beta, *e.residual) : "",
                       e.bias.value_or(0), e.has_relu ? ", relu" : "", session_->get()->name);
  }

  std::vector<std::string> candidates(const Job& job) override {
    std::vector<std::string> names =
        engines_for(*session_->get(), job, builder(job), {.most = 4, .may_compile = false});
    names.emplace_back(generated_candidate);
    return names;
  }

  std::optional<Routine> prepare(const Job& job, const std::string& name) override {
    return prepare_engine(*session_->get(), job, builder(job), name, title(job));
  }

 private:
  static Epilogue epilogue_of(const Job& job) { return as_epilogue(*job.operation).value_or(Epilogue{}); }

  static Build builder(const Job& job) {
    return [epilogue = epilogue_of(job), output = static_cast<int>(job.operation->inputs.size())](
               Graph& graph) { add_epilogue(graph, epilogue, output); };
  }

  std::shared_ptr<LazySession> session_;
};

}  // namespace

std::unique_ptr<Supplier> make_epilogue_supplier(std::shared_ptr<LazySession> session) {
  return std::make_unique<EpilogueSupplier>(std::move(session));
}

}  // namespace weft::cuda::dnn
