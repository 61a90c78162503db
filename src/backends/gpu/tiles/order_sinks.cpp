#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/gpu/tiles/pairs.hpp"
#include "backends/gpu/tiles/table.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

Expr unrounded(Expr value) {
  const Instruction& instruction = value.builder->draft().code[value.id];
  const bool rounds = instruction.op == Op::round_bfloat16 || instruction.op == Op::round_float16;
  return rounds ? unrounded({value.builder, instruction.args[0]}) : value;
}

void add_factors(Expr value, Factors& found) {
  value = unrounded(value);
  const Nest& draft = value.builder->draft();
  const auto [op, dtype, args, payload] = draft.code[value.id];
  const auto argument = [&, ids = args](int i) { return Expr{value.builder, ids[i]}; };
  const auto is_zero = [&](int i) {
    return draft.code[argument(i).id] == Instruction{Op::constant, value.dtype()};
  };
  if (op == Op::mul || op == Op::scale || op == Op::chain) {
    found.zero_wins |= op != Op::mul;
    add_factors(argument(0), found);
    add_factors(argument(1), found);
  } else if (op == Op::div) {
    add_factors(argument(0), found);
    found.items.push_back({Factors::over, argument(1)});
  } else if (op == Op::select && (is_zero(1) || is_zero(2))) {
    add_factors(argument(is_zero(2) ? 1 : 2), found);
    found.items.push_back({is_zero(2) ? Factors::where : Factors::unless, argument(0)});
  } else {
    found.items.push_back({Factors::times, value});
  }
}

class SinkOrder {
 public:
  SinkOrder(Table& table, const Graph& graph) : table_(table), graph_(graph), after_(graph.values.size()) {}

  std::vector<Node> run() {
    std::vector<TableSink> given = std::exchange(table_.sinks, {});
    for (const Node& node : graph_.nodes) {
      int latest = 0;
      for (const ValueId input : node.inputs) latest = std::max(latest, after_[input]);
      for (const ValueId output : node.outputs) after_[output] = latest;
      const auto sink = std::ranges::find(given, node.outputs[0], &TableSink::value);
      if (sink == given.end() || restate_by_result(*sink)) continue;
      terms_.push_back(sink->term);
      is_plain_.push_back(sink->result.id == table_.total.id && !table_.has_other_sums(*sink));
      sink->generation = generation_of(*sink);
      for (int peak = 0; peak < std::ssize(table_.sinks) && sink->peak < 0; ++peak)
        try_to_follow(*sink, peak);
      after_[sink->value] = sink->generation + 1;
      table_.sinks.push_back(*sink);
    }
    return std::move(restated_);
  }

 private:
  // `known` are reads that need no waiting.
  int generation_of(const Exprs& roots, const Exprs& known = {}) const {
    const Nest& draft = table_.builder.draft();
    std::vector<ExprId> ids;
    for (const Expr root : roots) {
      if (root.empty()) continue;
      ids.push_back(root.id);
      for (const TableProduct& product : table_.products) {
        if (table_.depends_on(root, product.value))
          ids.insert(ids.end(), {product.factors[0].id, product.factors[1].id});
      }
    }
    const std::vector<bool> is_used = used_by(draft, ids);
    int latest = 0;
    for (ExprId id = 0; id < std::ssize(is_used); ++id) {
      if (!is_used[id] || draft.code[id].op != Op::read || std::ranges::count(known, id, &Expr::id) > 0)
        continue;
      const ValueId value = table_.builder.sources()[draft.read_at(id).input].value;
      if (value >= 0) latest = std::max(latest, after_[value]);
    }
    return latest;
  }
  int generation_of(const TableSink& sink) const {
    return generation_of({sink.term, sink.factor, sink.result});
  }

  // exp(score - peak), perhaps with a score of infinity taken as the peak.
  bool is_weight(Expr value, Expr score, Expr peak) const {
    const auto& code = table_.builder.draft().code;
    const auto plain = [&](ExprId id) { return unrounded({value.builder, id}).id; };
    if (code[value.id].op != Op::exp) return false;
    Instruction shift = code[plain(code[value.id].args[0])];
    if (shift.op == Op::select) {
      const Instruction &test = code[shift.args[0]], &given = code[shift.args[1]];
      if (test.op != Op::eq || test.args[0] != score.id || code[test.args[1]].op != Op::constant ||
          code[test.args[1]].number().real != HUGE_VAL || given != Instruction{Op::constant, float32})
        return false;
      shift = code[plain(shift.args[2])];
    }
    return shift.op == Op::sub && shift.args[0] == score.id && shift.args[1] == peak.id;
  }

  void try_to_follow(TableSink& sink, int place) {
    TableSink& peak = table_.sinks[place];
    if (peak.combine != Op::max || !is_plain_[place] || sink.kind == TableSink::Kind::store ||
        sink.combine != Op::add || sink.along != peak.along || table_.has_other_sums(sink))
      return;
    Exprs siblings{table_.read_of(peak, graph_)};
    int64_t width = sink.width ? round_up(table_.extent_of(sink.width), 16) : 0;
    for (const TableSink& other : table_.sinks) {
      if (other.peak != place) continue;
      width += other.width ? round_up(table_.extent_of(other.width), 16) : 0;
      if (other.width.empty()) siblings.push_back(table_.read_of(other, graph_));
    }
    const Factors all(sink.term);
    Factors inside{}, outside{};
    inside.zero_wins = outside.zero_wins = all.zero_wins;
    Exprs weights;
    for (const Factors::Item& item : all.items) {
      if (item.use == Factors::times && is_weight(item.value, peak.term, siblings[0])) {
        weights.push_back(item.value);
      } else {
        (generation_of({item.value}) > peak.generation ? outside : inside).items.push_back(item);
      }
    }
    const Expr total = outside.applied_to(table_.total);
    if (weights.size() != 1 || width > widest_totals || table_.depends_on(total, table_.axes[sink.along]) ||
        std::max(generation_of({sink.factor}), generation_of({total, sink.result}, siblings)) >
            peak.generation ||
        (!outside.items.empty() && sink.result.id != table_.total.id))
      return;
    sink.term = inside.applied_to(weights[0]);
    if (!outside.items.empty()) sink.result = total;
    sink.generation = peak.generation;
    sink.peak = peak.peak = place;
  }

  bool restate_by_result(const TableSink& sink) {
    if (sink.kind != TableSink::Kind::reduction || sink.combine != Op::add || table_.has_other_sums(sink))
      return false;
    const int side = sink.along == table_.last_axis() ? 1 : 0;
    for (size_t i = 0; i < table_.sinks.size(); ++i) {
      const TableSink& known = table_.sinks[i];
      for (const TableProduct& product : table_.products) {
        if (!is_plain_[i] || known.factor.id != product.factors[side].id) continue;
        Factors rest(sink.term), wanted(terms_[i]);
        wanted.items.push_back({Factors::times, product.value});
        const auto cancels = [&](const Factors::Item& item) {
          const auto found = std::ranges::find(rest.items, item);
          return found != rest.items.end() && (rest.items.erase(found), true);
        };
        if (!std::ranges::all_of(wanted.items, cancels) ||
            table_.depends_on(rest.applied_to(table_.total), table_.axes[sink.along]))
          continue;
        add_restated(sink, rest, product.factors[1 - side] * table_.read_of(known, graph_), product.depth);
        after_[sink.value] = std::max(after_[sink.value], after_[known.value]);
        return true;
      }
    }
    return false;
  }

  void add_restated(const TableSink& sink, const Factors& rest, Expr term, Expr depth) {
    const Expr total = rest.applied_to(table_.total);
    SinkNest copy(table_, sink);
    Builder& b = copy.builder;
    const Expr sum = b.reduce(Op::add, {copy(depth)}, copy(term));
    restated_.push_back(copy.finish(copy.with_total(sink.result, copy.with_total(total, sum)), graph_));
  }

  Table& table_;
  const Graph& graph_;
  std::vector<int> after_;  // for each value, how many generations it waits for
  Exprs terms_;             // of the sinks, as they were given
  std::vector<bool> is_plain_;
  std::vector<Node> restated_;
};

}  // namespace

Factors::Factors(Expr product) { add_factors(product, *this); }

Expr Factors::applied_to(Expr start) const {
  for (const auto& [use, value] : items) {
    if (use == times) start = apply(zero_wins ? Op::scale : Op::mul, start, value);
    if (use == over) start = start / value;
  }
  for (const auto& [use, value] : items) {
    if (use == where) start = select(value, start, 0.0);
    if (use == unless) start = select(value, 0.0, start);
  }
  return start;
}

std::vector<Node> order_sinks(Table& table, const Graph& graph) { return SinkOrder(table, graph).run(); }

}  // namespace weft::gpu
