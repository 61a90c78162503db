// Flash attention, for ir::calls::Attention. cuDNN knows it by the pattern of a graph, so
// these graphs have just the operations that it expects, in its order.
#include <algorithm>
#include <limits>

#include "backends/cuda/cudnn/engines.hpp"
#include "backends/cuda/cudnn/suppliers.hpp"
#include "backends/gpu/tiles/passes.hpp"
#include "core/check.hpp"
#include "ir/attention.hpp"

namespace weft::cuda::dnn {
namespace {

// A gradient with a fixed order of sums keeps the scores' gradients in its workspace, a few heads at a time.
constexpr int64_t most_table_bytes = 256 << 20;
constexpr const char* streamed_candidate = "streamed";

struct Attention {
  bool is_gradient = false, is_causal = false;
  float scale = 1;
  DType dtype = float16;
  // Slots. The first three are the query, the key and the value; a gradient's last three are their gradients.
  std::optional<int> mask;
  int result = 0, totals = 0, cotangent = 0;
  std::vector<ir::Layout> layouts;  // of each slot, as (batch, heads, rows, columns)

  int64_t batch() const { return layouts[0].shape[0]; }
  int64_t heads() const { return layouts[0].shape[1]; }
  int64_t queries() const { return layouts[0].shape[2]; }
  int64_t keys() const { return layouts[1].shape[2]; }
  int64_t table_bytes_a_head() const { return 2 * round_up(queries(), 128) * round_up(keys(), 128); }
};

ir::Layout with_four_axes(ir::Layout layout) {
  while (layout.shape.size() < 4) {
    const int64_t stride = layout.shape.empty() ? 1 : layout.shape[0] * layout.strides[0];
    layout.shape.insert(layout.shape.begin(), 1);
    layout.strides.insert(layout.strides.begin(), stride);
  }
  return layout;
}

std::optional<Attention> as_attention(const ir::Operation& operation) {
  const auto* call = operation.call_to<ir::calls::Attention>();
  if (call == nullptr) return std::nullopt;
  using Result = ir::calls::Attention::Result;
  Attention a{.is_gradient = call->result != Result::output,
              .is_causal = call->is_causal,
              .scale = static_cast<float>(call->scale),
              .dtype = operation.inputs[0].dtype};
  // cuDNN's dropout would draw another mask than ours. Nor do we ask it for the gradient of a mask.
  if (!is_half(a.dtype) || call->dropout != 0 || call->result == Result::gradients_with_mask)
    return std::nullopt;
  a.result = static_cast<int>(operation.inputs.size()) - (a.is_gradient ? 3 : 0);
  a.totals = a.result + 1;
  a.cotangent = a.result + 2;
  if (a.result > 3) a.mask = 3;
  for (size_t slot = 0; slot < operation.inputs.size() + operation.outputs.size(); ++slot) {
    a.layouts.push_back(with_four_axes(ir::layout_of(operation, slot)));
    if (a.layouts.back().shape.size() > 4 || element_count(a.layouts.back().shape) == 0) return std::nullopt;
  }
  // The gradient's engines misread a mask of one row, unless that is repeated for each query.
  if (a.mask && a.layouts[*a.mask].shape[2] == 1) {
    a.layouts[*a.mask].shape[2] = a.queries();
    a.layouts[*a.mask].strides[2] = 0;
  }
  return a;
}

bool suits_flash_attention(const Attention& a, const ir::Operation& operation) {
  for (int slot = 0; slot < 3; ++slot) {
    const Shape& shape = a.layouts[slot].shape;
    if (shape[0] != a.batch() || shape[1] != a.heads() || shape[3] % 8 != 0 || shape[3] > 256) return false;
  }
  if (a.mask) {
    const DType dtype = operation.inputs[*a.mask].dtype;
    if ((dtype != a.dtype && dtype != float32) || a.layouts[*a.mask].shape[3] != a.keys() ||
        a.keys() % 8 != 0)
      return false;
  }
  // Each plan takes a second to compile, and our kernels are quick on small tables.
  const double multiplications =
      static_cast<double>(element_count(a.layouts[0].shape)) * static_cast<double>(a.keys());
  return a.queries() > 1 && a.keys() > 1 && a.scale > 0 && multiplications >= 1 << 26;
}

class AttentionGraph {
 public:
  AttentionGraph(Graph& graph, const Attention& attention) : graph_(graph), a_(attention) {}

  void add_forward() {
    const Array query = operand(0), key = transposed_operand(1);
    const Array scores = causal(scores_of(query, key, graph_.number(a_.scale)));
    const Array largest = graph_.reduce(reduce_tensor_max, scores);
    const Array powers =
        graph_.pointwise(pointwise_exp, {graph_.pointwise(pointwise_sub, {scores, largest})});
    const Array total = graph_.reduce(reduce_tensor_add, powers);
    const Array logarithm = graph_.pointwise(pointwise_log, {total});
    graph_.pointwise(pointwise_add, {largest, logarithm}, operand(a_.totals));
    const Array weights = graph_.pointwise(pointwise_div, {powers, total},
                                           graph_.intermediate(scores.layout, data_type(a_.dtype)));
    const Array value = operand(2);
    graph_.matmul(weights, value, operand(a_.result));
  }

  void add_backward(bool in_any_order) {
    const Array query = operand(0), key = transposed_operand(1), value = transposed_operand(2);
    const Array result = operand(a_.result), totals = operand(a_.totals), cotangent = operand(a_.cotangent);
    const Array scale = graph_.number(a_.scale), one = graph_.number(1);
    const int gradients = a_.cotangent + 1;
    const DataType half = data_type(a_.dtype);

    const Array row_sums =
        graph_.reduce(reduce_tensor_add, graph_.pointwise(pointwise_mul, {cotangent, result}));
    const Array overlap =
        graph_.pointwise(pointwise_mul, {row_sums, one}, graph_.scratch(totals.layout.shape));
    const Array shifted = graph_.pointwise(pointwise_sub, {scores_of(query, key, scale), totals});
    const Array weights = graph_.pointwise(pointwise_exp, {causal(shifted)});
    const Array turned_weights = graph_.transpose(weights, half);
    graph_.matmul(turned_weights, cotangent, operand(gradients + 2));

    Array flow = graph_.pointwise(pointwise_sub, {graph_.matmul(cotangent, value), overlap});
    flow = graph_.pointwise(pointwise_mul, {flow, weights});
    flow = graph_.pointwise(pointwise_mul, {flow, scale});
    const Array turned_flow = graph_.transpose(flow, half);
    graph_.matmul(turned_flow, query, operand(gradients + 1));

    const Array upright_key = graph_.transpose(key, data_float);
    if (in_any_order) {
      const Array sums = graph_.matmul(flow, upright_key, graph_.scratch(query.layout.shape));
      graph_.pointwise(pointwise_identity, {sums}, operand(gradients));
    } else {
      graph_.matmul(flow, upright_key, operand(gradients));
    }
  }

 private:
  Array operand(int slot) { return graph_.operand(slot, a_.layouts[slot]); }
  Array transposed_operand(int slot) { return graph_.operand(slot, transposed(a_.layouts[slot])); }

  Array causal(const Array& scores) {
    if (!a_.is_causal) return scores;
    const Array hidden = graph_.number(-std::numeric_limits<float>::infinity());
    return graph_.pointwise(pointwise_binary_select, {scores, hidden, graph_.lower_triangle(scores)});
  }

  Array scores_of(const Array& query, const Array& key, const Array& scale) {
    Array scores = graph_.pointwise(pointwise_mul, {graph_.matmul(query, key), scale});
    return a_.mask ? graph_.pointwise(pointwise_add, {scores, operand(*a_.mask)}) : scores;
  }

  Graph& graph_;
  const Attention& a_;
};

bool sums_in_any_order(const Job& job) { return job.numerics.mode == MathMode::fast; }

int64_t largest_divisor(int64_t number, int64_t most) {
  int64_t divisor = std::clamp<int64_t>(most, 1, number);
  while (number % divisor != 0) --divisor;
  return divisor;
}

// As many samples and heads as one run of the plan takes.
Attention first_part(Attention a, const Job& job) {
  if (!a.is_gradient || sums_in_any_order(job)) return a;
  const int64_t room = most_table_bytes / a.table_bytes_a_head();
  const int64_t heads = largest_divisor(a.heads(), room),
                batch = largest_divisor(a.batch(), room / a.heads());
  for (ir::Layout& layout : a.layouts) {
    layout.shape[0] = std::min(layout.shape[0], batch);
    layout.shape[1] = std::min(layout.shape[1], heads);
  }
  a.layouts[a.totals] = row_major(a.layouts[a.totals].shape);
  return a;
}

Routine for_every_part(const Routine& first, const Attention& whole, const Attention& part, const Job& job) {
  Routine routine{.workspace_bytes = first.workspace_bytes};
  for (int64_t sample = 0; sample < whole.batch(); sample += part.batch()) {
    for (int64_t head = 0; head < whole.heads(); head += part.heads()) {
      for (compiler::Place& place : routine.steps.emplace_back(first.steps[0]).places) {
        if (place.slot == workspace_slot) continue;
        const auto& [shape, strides, offset] = whole.layouts[place.slot];
        const int64_t start = sample % shape[0] * strides[0] + head % shape[1] * strides[1];
        place.offset += start * itemsize(job.type_at(place.slot).dtype);
      }
    }
  }
  return routine;
}

class AttentionSupplier final : public Supplier {
 public:
  AttentionSupplier(std::shared_ptr<LazySession> session, const Card& card,
                    std::function<gpu::Target()> target)
      : session_(std::move(session)), architecture_(card.architecture), target_(std::move(target)) {}

  bool bids(const ir::Operation& operation, const compiler::Numerics& numerics) override {
    const std::optional<Attention> a = as_attention(operation);
    if (architecture_ < 80 || !a || !suits_flash_attention(*a, operation)) return false;
    if (a->is_gradient && numerics.mode != MathMode::fast && a->table_bytes_a_head() > most_table_bytes)
      return false;
    // Only Hopper's engines are known to differentiate wider heads. The rest is asked of the library.
    if (a->is_gradient && architecture_ != 90 &&
        std::max(a->layouts[0].shape[3], a->layouts[2].shape[3]) > 128)
      return false;
    // Earlier versions have known faults, or have not been tried on rows that are all masked.
    int oldest = a->mask ? 91400 : 91002;
    if (a->is_gradient && a->keys() % 128 != 0) oldest = 91600;
    return session_->get() != nullptr && session_->get()->version.status() >= oldest;
  }

  // This is the order in which projections give the heads and take them back.
  std::vector<compiler::LayoutConstraint> layout_constraints(
      const ir::Operation& operation, const compiler::Numerics& /*numerics*/) override {
    const Attention a = attention_of(operation);
    std::vector<compiler::LayoutConstraint> wanted(a.layouts.size());
    for (int slot = 0; slot < std::ssize(wanted); ++slot) {
      if (slot == a.mask || slot == a.totals) continue;
      if (ir::layout_of(operation, slot).shape.size() == 4) wanted[slot].order = {0, 2, 1, 3};
      wanted[slot].takes_views = slot < std::ssize(operation.inputs);
    }
    return wanted;
  }

  std::string title(const Job& job) override {
    const Attention a = attention_of(*job.operation);
    return fmt::format("{} {}{} of {} to {} keys, {}", to_string(a.dtype), a.is_causal ? "causal " : "",
                       job.operation->call()->name(), shape_text(a.layouts[0].shape), a.keys(),
                       session_->get()->name);
  }

  std::vector<std::string> candidates(const Job& job) override {
    // Here the graph decides the order of the sums, whatever the engine's notes say.
    Job unfiltered = job;
    unfiltered.numerics.mode = MathMode::fast;
    std::vector<std::string> names = engines_for(*session_->get(), unfiltered, builder(job), {.most = 3});
    if (!gpu::can_stream(*job.operation, target_(), job.numerics)) return names;
    // These engines take a second each to compile, so only the first is timed.
    names.resize(std::min<size_t>(names.size(), 1));
    names.emplace_back(streamed_candidate);
    return names;
  }

  bool worth_timing(const Job& job) override {
    return !job.eager && gpu::can_stream(*job.operation, target_(), job.numerics);
  }

  std::optional<ir::Graph> restated(const Job& job, const std::string& name) override {
    return name == streamed_candidate ? std::optional(ir::whole_attention(*job.operation)) : std::nullopt;
  }

  std::optional<Routine> prepare(const Job& job, const std::string& name) override {
    const std::optional<Routine> first =
        prepare_engine(*session_->get(), job, builder(job), name, title(job));
    if (!first) return std::nullopt;
    const Attention whole = attention_of(*job.operation);
    return for_every_part(*first, whole, first_part(whole, job), job);
  }

 private:
  static Attention attention_of(const ir::Operation& operation) {
    return as_attention(operation).value_or(Attention{});
  }

  static Build builder(const Job& job) {
    return [part = first_part(attention_of(*job.operation), job),
            any_order = sums_in_any_order(job)](Graph& graph) {
      AttentionGraph attention(graph, part);
      part.is_gradient ? attention.add_backward(any_order) : attention.add_forward();
    };
  }

  std::shared_ptr<LazySession> session_;
  int architecture_;
  std::function<gpu::Target()> target_;
};

}  // namespace

std::unique_ptr<Supplier> make_attention_supplier(std::shared_ptr<LazySession> session, const Card& card,
                                                  std::function<gpu::Target()> target) {
  return std::make_unique<AttentionSupplier>(std::move(session), card, std::move(target));
}

}  // namespace weft::cuda::dnn
