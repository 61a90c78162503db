#include "backends/gpu/strategies/recurrent/cell.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "backends/gpu/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/contraction.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

// A thread keeps all the parts of a value in registers.
constexpr int64_t most_parts = 16;
constexpr size_t most_products = 4;
constexpr size_t most_expressions = 2000;

// The body's nests evaluate each other at symbolic positions. One that leaves its row or unit is a misfit.
class CellReader {
 public:
  CellReader(const Operation& operation, const Graph& body, Cell& cell)
      : operation_(operation),
        loop_(*operation.loop()),
        body_(body),
        producer_(compiler::producers(body)),
        cell_(cell),
        step_(builder_.loop(cell.steps)),
        row_(builder_.loop(cell.rows)),
        unit_(builder_.loop(cell.units)) {}

  bool read() {
    for (int i = 0; i < std::ssize(body_.outputs); ++i) {
      const int parts = parts_of(body_.outputs[i]);
      for (int part = 0; part < parts; ++part) {
        const Expr value = element(body_.outputs[i], (row_ * parts + part) * cell_.units + unit_);
        (i < loop_.carries ? cell_.carries : cell_.stacked)
            .push_back(
                {i, part, parts, value.id, i < loop_.carries ? held(body_.inputs[i], part).id : no_expr});
      }
    }
    if (fits_) finish();
    return fits_ && !cell_.products.empty();
  }

 private:
  int parts_of(ValueId value) const {
    return static_cast<int>(body_.values[value].size() / (cell_.rows * cell_.units));
  }

  Expr misfit(DType dtype) {
    fits_ = false;
    return builder_.integer(0, dtype);
  }

  // Stands for a part of a carry or of a product's sums, which the kernel has in a register.
  Expr held(ValueId value, int part, std::optional<DType> dtype = {}) {
    const auto source = static_cast<ValueId>(std::ssize(body_.inputs) + value * most_parts + part);
    const Type type{dtype.value_or(body_.values[value].dtype), {cell_.steps, cell_.rows, cell_.units}};
    return builder_.read(source, type, {step_, row_, unit_});
  }

  std::optional<int> own_part(ValueId value, Expr address) {
    Affine rest = builder_.to_affine(address);
    rest.add(builder_.to_affine(row_ * (parts_of(value) * cell_.units) + unit_), -1);
    const bool is_own = rest.terms.empty() && rest.constant % cell_.units == 0 && rest.constant >= 0 &&
                        rest.constant < parts_of(value) * cell_.units;
    return is_own ? std::optional(static_cast<int>(rest.constant / cell_.units)) : std::nullopt;
  }

  int input_of(ValueId value) const {
    return static_cast<int>(std::ranges::find(body_.inputs, value) - body_.inputs.begin());
  }

  Expr element(ValueId value, Expr address) {
    return element(value, {.view = {body_.values[value].size()}}, {address});
  }

  Expr element(ValueId value, const Read& read, Exprs subscripts) {
    const DType dtype = body_.values[value].dtype;
    if (!fits_ || builder_.draft().code.size() > most_expressions) return misfit(dtype);
    const int input = input_of(value);
    const bool is_computed = producer_[value] != compiler::no_node;
    if (!is_computed && input >= loop_.carries) {
      Shape view = read.view;
      if (input < loop_.carries + loop_.sliced_inputs) {
        view.insert(view.begin(), cell_.steps);
        subscripts.insert(subscripts.begin(), step_);
      }
      return builder_.read(input, operation_.inputs[input], subscripts, {view, read.padded});
    }
    Expr address = builder_.integer(0);
    bool is_inside = true;
    for (size_t axis = 0; axis < subscripts.size(); ++axis) {
      address = address * read.view[axis] + subscripts[axis];
      if (!read.padded) continue;
      const std::optional<Range> range = range_of(builder_.draft(), builder_.to_affine(subscripts[axis]));
      if (range && (range->high < 0 || range->low >= read.view[axis])) return builder_.integer(0, dtype);
      is_inside &= range && range->low >= 0 && range->high < read.view[axis];
    }
    if (!is_inside) return misfit(dtype);
    if (!is_computed) {
      const std::optional<int> part = own_part(value, address);
      return part ? held(value, *part) : misfit(dtype);
    }
    address = builder_.from_affine(builder_.to_affine(address));
    Expr& known = known_[{value, address.id}];
    if (known.empty()) known = computed(value, read.view, subscripts, address);
    return known;
  }

  Expr computed(ValueId value, const Shape& view, const Exprs& subscripts, Expr address) {
    const Node& node = body_.nodes[producer_[value]];
    const DType dtype = body_.values[value].dtype;
    const std::optional<compiler::Located> located = compiler::locate(builder_, node, view, subscripts);
    if (!located) return misfit(dtype);
    const Nest& nest = *located->node.operation->nest();
    const auto operand = [&](const Read& read, const Exprs& at) {
      return element(located->node.inputs[read.input], read, at);
    };
    const auto product = [&](ExprId id) {
      if (nest.code[id].op != Op::reduce) return Expr{};
      const std::optional<int> part = own_part(value, address);
      if (!part) return misfit(nest.code[id].dtype);
      if (std::ranges::count(multiplied_, &node) == 0) add_product(node);
      return held(node.outputs[0], *part, nest.code[id].dtype);
    };
    Copier copy(builder_, nest, located->indices, operand, product);
    const auto output = std::ranges::find(node.outputs, value) - node.outputs.begin();
    return builder_.cast(copy(nest.results[output]), dtype);
  }

  void add_product(const Node& node) {
    const Nest& nest = *node.operation->nest();
    const Contraction match = *match_contraction(nest);
    Cell::Product product{.weights = input_of(node.inputs[match.b_input]),
                          .offset = match.b_offset,
                          .column_stride = match.n.b,
                          .k_stride = match.k.b,
                          .dtype = nest.code[match.sum].dtype};
    for (int64_t first = 0; first < match.k.extent; first += cell_.units) {
      const Expr address = row_ * match.m.a + (unit_ + first) * match.k.a + match.a_offset;
      product.factor.push_back(element(node.inputs[match.a_input], address).id);
    }
    for (int part = 0; part < parts_of(node.outputs[0]); ++part)
      product.sums.push_back(held(node.outputs[0], part, product.dtype).id);
    cell_.products.push_back(std::move(product));
    multiplied_.push_back(&node);
  }

  // The builder numbers the expressions anew, so each that the cell names becomes a result.
  void finish() {
    std::vector<ExprId*> named;
    for (Cell::Product& product : cell_.products) {
      for (ExprId& id : product.factor) named.push_back(&id);
      for (ExprId& id : product.sums) named.push_back(&id);
    }
    for (Cell::Part& part : cell_.carries) named.insert(named.end(), {&part.result, &part.read});
    for (Cell::Part& part : cell_.stacked) named.push_back(&part.result);
    Exprs results;
    std::vector<Type> types;
    for (const ExprId* id : named) {
      results.push_back({&builder_, *id});
      types.push_back({results.back().dtype(), {cell_.steps, cell_.rows, cell_.units}});
    }
    const Node node = builder_.finish({step_, row_, unit_}, results, std::move(types));
    for (size_t i = 0; i < named.size(); ++i) *named[i] = node.operation->nest()->results[i];
    cell_.nest = node.operation;
    for (const ValueId source : node.inputs)
      cell_.sources.push_back(source < std::ssize(body_.inputs) ? source : -1);
  }

  const Operation& operation_;
  const Loop& loop_;
  const Graph& body_;
  std::vector<int> producer_;
  Cell& cell_;
  ir::Builder builder_;
  Expr step_, row_, unit_;
  std::map<std::pair<ValueId, ExprId>, Expr> known_;
  std::vector<const Node*> multiplied_;
  bool fits_ = true;
};

// Finds the most units that divide every value's rows. False unless each reduction is a product of the rows
// with an invariant.
bool measure(const Loop& loop, const Graph& body, Cell& cell) {
  const auto invariants = std::span(body.inputs).subspan(loop.carries + loop.sliced_inputs);
  Shape widths;
  for (const Node& node : body.nodes) {
    const Nest* nest = node.operation->nest();
    if (nest == nullptr) return false;
    if (nest->reductions.empty()) continue;
    const std::optional<Contraction> match = match_contraction(*nest);
    if (!match || !match->batches.empty() || !match->outer_k.empty()) return false;
    if (std::ranges::count(invariants, node.inputs[match->b_input]) == 0) return false;
    if (cell.rows != 0 && cell.rows != match->m.extent) return false;
    cell.rows = match->m.extent;
    widths.insert(widths.end(), {match->n.extent, match->k.extent});
  }
  if (widths.empty() || widths.size() > 2 * most_products) return false;
  for (const ValueId output : body.outputs) {
    const int64_t size = body.values[output].size();
    if (size == 0 || size % cell.rows != 0) return false;
    widths.push_back(size / cell.rows);
  }
  for (const int64_t width : widths) cell.units = std::gcd(cell.units, width);
  return std::ranges::max(widths) <= most_parts * cell.units;
}

}  // namespace

std::optional<Cell> as_cell(const Operation& operation) {
  const Loop* loop = operation.loop();
  if (loop == nullptr || loop->length < 2 || loop->is_dynamic || has_checks(operation)) return std::nullopt;
  const Graph body = plain_body(*loop);
  Cell cell{.steps = loop->length, .reverse = loop->reverse};
  if (!measure(*loop, body, cell) || !CellReader(operation, body, cell).read()) return std::nullopt;
  return cell;
}

}  // namespace weft::gpu
