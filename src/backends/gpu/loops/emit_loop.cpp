// A step's time is its chain of waits, so all that no carry affects is taken off that chain: slices are
// loaded two steps ahead, what follows from them alone is evaluated one step ahead, and results are stored a
// step late.
#include "backends/gpu/loops/emit_loop.hpp"

#include <algorithm>

#include "backends/gpu/dialects/cuda.hpp"
#include "backends/gpu/dialects/cuda_primitives.hpp"
#include "backends/gpu/expressions.hpp"
#include "backends/gpu/loops/product_text.hpp"
#include "backends/gpu/team.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

class LoopWriter {
 public:
  LoopWriter(Writer& out, std::span<const compiler::Operand> operands, const Cell& cell, const LoopPlan& plan)
      : out_(out),
        operands_(operands),
        first_output_(static_cast<int>(std::ranges::count(operands, false, &compiler::Operand::written))),
        cell_(cell),
        plan_(plan),
        nest_(*cell.nest->nest()),
        constant_(out, nest_, inputs_, {}) {
    for (const int source : cell.sources) inputs_.push_back(source < 0 ? Storage{} : storage(source));
    if (cell.rows > 1) indices_.emplace_back("n");
    if (cell.units > 1) indices_.emplace_back("j");
    classify();
  }

  void write() {
    out_.line("const unsigned first_unit = blockIdx.x % team * share;");
    for (size_t i = 0; i < cell_.products.size(); ++i) declare_product(i);
    out_.line("{}();", plan_.team > 1 ? "w_meet_team" : "w_meet");
    const int owners = static_cast<int>(round_up(int64_t{plan_.rows} * plan_.share, warp_threads));
    out_.open("if (threadIdx.x < {})", owners);
    write_owner();
    out_.close();
    if (owners < plan_.threads) {
      out_.open("else");
      open_steps();
      for (size_t i = 0; i < cell_.products.size(); ++i)
        out_.line("w_meet(); held{0}.await(count); held{0}.multiply(count); w_meet();", i);
      out_.close();
      out_.close();
    }
    if (plan_.team > 1) out_.line("w_leave_team();");
  }

 private:
  Storage storage(int operand) const {
    const compiler::Operand& about = operands_[operand];
    return {fmt::format("p{}", operand), about.dtype, about.alignment};
  }
  std::string_view type(ExprId id) const { return value_type(nest_.code[id].dtype); }

  void classify() {
    const std::vector<LoopSet> free = free_loops(nest_);
    std::vector<bool> is_affected(nest_.code.size());  // by a carry or a product
    for (const Cell::Part& carry : cell_.carries) is_affected[carry.read] = true;
    for (const Cell::Product& product : cell_.products) {
      for (const ExprId sum : product.sums) is_affected[sum] = true;
    }
    std::vector<bool> is_handed_on(nest_.code.size());
    for (const ExprId result : nest_.results) is_handed_on[result] = true;
    for (ExprId id = 0; id < std::ssize(nest_.code); ++id) {
      for_each_argument(nest_, id,
                        [&](ExprId used) { is_affected[id] = is_affected[id] || is_affected[used]; });
      if (is_affected[id]) for_each_argument(nest_, id, [&](ExprId used) { is_handed_on[used] = true; });
    }
    for (ExprId id = 0; id < std::ssize(nest_.code); ++id) {
      if (is_affected[id] || (free[id] & only_loop(0)) == 0) continue;
      const Op op = nest_.code[id].op;
      if (is_handed_on[id] && op != Op::index) prepared_.push_back(id);
      if (op == Op::read && !nest_.read_at(id).padded &&
          strided_address(nest_, nest_.read_at(id)).indirect.empty())
        fetched_.push_back(id);
    }
  }

  void declare_product(size_t i) {
    const Cell::Product& product = cell_.products[i];
    const LoopPlan::Product& cut = plan_.products[i];
    const Storage weights = storage(product.weights);
    out_.line("Held<{}, {}, {}, {}, {}, {}, {}> held{};", value_type(product.dtype), product.factor.size(),
              product.sums.size(), cut.columns, cut.splits, cut.tiles, cut.kept, i);
    for (const auto& [name, start] :
         {std::pair("barriers", cut.factor), {"partials", cut.partials}, {"spilled", cut.spilled}})
      out_.line("held{0}.{1} = (decltype(held{0}.{1}))(weft_shared + {2});", i, name, start);
    out_.line("held{}.thread = threadIdx.x - {};", i, plan_.first_multiplier);
    out_.open("held{}.load(first_unit, [&](Index column, Index k)", i);
    const std::string element =
        fmt::format("((const {}*)__builtin_assume_aligned({}, {}))[{} + column * {} + k * {}]",
                    out_.dialect().pack_type(weights.dtype, 1), weights.pointer, weights.alignment,
                    product.offset, product.column_stride, product.k_stride);
    out_.line("return {};", cuda_widened(weights.dtype, element));
    out_.close();
    out_.line("); held{}.clear();", i);
  }

  void open_steps() {
    out_.line("#pragma unroll 1");
    out_.open("for (Natural count = 0; count < {}; ++count)", out_.size(cell_.steps));
  }

  // Past the end, the last step is repeated.
  std::string time_of(const std::string& count) {
    const std::string last = out_.size(cell_.steps) + " - 1";
    return out_.let("Index", fmt::format("{}least({}, {})", cell_.reverse ? last + " - " : "", count, last));
  }

  Expressions at_step(const std::string& count) {
    Expressions step = constant_;
    step.bind(0, {time_of(count)});
    return step;
  }

  void fetch(const std::string& count) {
    const std::string time = time_of(count);
    for (const ExprId id : fetched_) {
      const Strided address = strided_address(nest_, nest_.read_at(id));
      std::string text =
          fmt::format("{} + {} * {}", out_.size(address.offset), time, out_.size(address.strides[0]));
      for (size_t i = 0; i < indices_.size(); ++i)
        text += fmt::format(" + {} * {}", indices_[i], out_.size(address.strides[i + 1]));
      out_.line("fetched{} = {}[{}];", id, inputs_[nest_.read_at(id).input].pointer, text);
    }
  }

  void prepare(const std::string& count) {
    Expressions step = at_step(count);
    for (const ExprId id : fetched_)
      step.at(id, {}) = cuda_widened(inputs_[nest_.read_at(id).input].dtype, fmt::format("fetched{}", id));
    step.write(prepared_);
    for (const ExprId id : prepared_) out_.line("prepared{} = {};", id, step.at(id, {}));
  }

  std::string place_of(const Cell::Part& part, const std::string& row) const {
    return fmt::format("[({} * {} + {}) * units + j]", row, part.parts, part.part);
  }

  void store(const Cell::Part& part, const std::string& row, const std::string& value) {
    const Storage to = storage(first_output_ + part.operand);
    out_.line("{}{} = {};", to.pointer, place_of(part, row), cuda_narrowed(to.dtype, value));
  }

  void store_stacked(const std::string& count) {
    const std::string row = fmt::format("({} * {} + n)", time_of(count), out_.size(cell_.rows));
    for (size_t i = 0; i < cell_.stacked.size(); ++i) store(cell_.stacked[i], row, fmt::format("late{}", i));
  }

  void write_product(Expressions& now, int i) {
    const Cell::Product& product = cell_.products[i];
    now.write(product.factor);
    std::string parts;
    for (const ExprId part : product.factor) parts += now.at(part, {}) + ", ";
    out_.line("if (has_unit) held{}.publish(count, row, j, {{{}}});", i, parts);
    out_.line("w_meet();");
    if (i == 0) {
      // This fills the factor's journey. The branch keeps the assembler from moving it ahead of the factor.
      out_.open("if (is_real)");
      out_.open("if (count > 0)");
      store_stacked("count - 1");
      out_.close();
      prepare("count + 1");
      out_.close();
      // In one branch, a load would go to a new register, and the copy from there would wait for it.
      out_.open("if (count + 2 < {})", out_.size(cell_.steps));
      fetch("count + 2");
      out_.close();
    }
    out_.line("held{}.await(count);", i);
    if (plan_.first_multiplier == 0) out_.line("held{}.multiply(count);", i);
    out_.line("w_meet();");
    for (size_t part = 0; part < product.sums.size(); ++part) {
      now.at(product.sums[part], {}) =
          out_.let(value_type(product.dtype), fmt::format("held{}.sum(row, {} * share + seat)", i, part));
    }
  }

  // A thread past the last row or unit reads that one's elements, and stores nothing.
  void write_owner() {
    out_.line("const int row = least(threadIdx.x / share, rows - 1), seat = threadIdx.x % share;");
    out_.line("const Index wanted = (Index)(blockIdx.x / team) * rows + row;");
    out_.line("const bool has_unit = threadIdx.x < rows * share && first_unit + seat < units;");
    out_.line("const bool is_real = has_unit && wanted < {};", out_.size(cell_.rows));
    out_.line("const Index n = least(wanted, {} - 1), j = least(first_unit + seat, units - 1);",
              out_.size(cell_.rows));
    for (int i = 0; i < std::ssize(indices_); ++i) constant_.bind(i + 1, {indices_[i]});
    constant_.write(nest_.results);
    for (const Cell::Part& carry : cell_.carries) {
      const Storage from = storage(carry.operand);
      out_.line("{} carry{} = {};", type(carry.read), carry.read,
                cuda_widened(from.dtype, from.pointer + place_of(carry, "n")));
    }
    for (const ExprId id : fetched_)
      out_.line("{} fetched{};", out_.dialect().pack_type(inputs_[nest_.read_at(id).input].dtype, 1), id);
    for (const ExprId id : prepared_) out_.line("{} prepared{};", type(id), id);
    for (size_t i = 0; i < cell_.stacked.size(); ++i)
      out_.line("{} late{} = 0;", type(cell_.stacked[i].result), i);
    fetch("0");
    prepare("0");
    fetch("1");

    open_steps();
    Expressions now = at_step("count");
    for (const ExprId id : prepared_) now.at(id, {}) = out_.let(type(id), fmt::format("prepared{}", id));
    for (const Cell::Part& carry : cell_.carries)
      now.at(carry.read, {}) = out_.let(type(carry.read), fmt::format("carry{}", carry.read));
    for (int i = 0; i < std::ssize(cell_.products); ++i) write_product(now, i);
    for (const Cell::Part& carry : cell_.carries) {
      now.write({carry.result});
      out_.line("carry{} = {};", carry.read, now.at(carry.result, {}));
    }
    for (size_t i = 0; i < cell_.stacked.size(); ++i) {
      now.write({cell_.stacked[i].result});
      out_.line("late{} = {};", i, now.at(cell_.stacked[i].result, {}));
    }
    out_.close();
    out_.open("if (is_real)");
    store_stacked(out_.size(cell_.steps));
    for (const Cell::Part& carry : cell_.carries) store(carry, "n", fmt::format("carry{}", carry.read));
    out_.close();
  }

  Writer& out_;
  std::span<const compiler::Operand> operands_;
  int first_output_;
  const Cell& cell_;
  const LoopPlan& plan_;
  const Nest& nest_;
  std::vector<Storage> inputs_;
  std::vector<std::string> indices_;  // of the nest's loops after the first
  Expressions constant_;              // what is the same in every step
  std::vector<ExprId> fetched_, prepared_;
};

}  // namespace

Source emit_loop(const Operation& loop, std::span<const int> alignments, const Cell& cell,
                 const LoopPlan& plan, const EmitOptions& options) {
  Source source{.blocks = (cell.rows + plan.rows - 1) / plan.rows * plan.team,
                .threads = plan.threads,
                .shared_bytes = static_cast<int>(plan.shared_bytes),
                .cluster = plan.team};
  std::vector<compiler::Operand> operands;
  int64_t largest = 0;
  for (const auto* types : {&loop.inputs, &loop.outputs}) {
    for (const Type& type : *types) {
      source.operands.push_back(static_cast<int>(operands.size()));
      operands.push_back({type.dtype, type.size(), alignments[operands.size()], types == &loop.outputs});
      largest = std::max(largest, type.size());
    }
  }
  Writer out(cuda_dialect(), options.sizes_as_arguments);
  LoopWriter(out, operands, cell, plan).write();
  source.scalars = out.arguments();
  const std::string definitions = fmt::format(
      "#define TEAM {}\nconstexpr int team = TEAM, rows = {}, share = {}, units = {}, threads = {};\n{}{}",
      plan.team, plan.rows, plan.share, cell.units, plan.threads, plan.team > 1 ? team_text : "", held_text);
  source.text = cuda_dialect().kernel({.operands = operands,
                                       .scalars = static_cast<int>(source.scalars.size()),
                                       .threads = plan.threads,
                                       .wide_indices = largest >= int64_t{1} << 30,
                                       .overlapping_blocks = options.dependent_launch ? 1 : 0,
                                       .cluster = plan.team,
                                       .definitions = definitions},
                                      out.text());
  return source;
}

}  // namespace weft::gpu
