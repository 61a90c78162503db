// A step's time is its chain of waits, so all that no carry affects is taken off that chain: slices are
// loaded two steps ahead, what follows from them alone is evaluated one step ahead, and results are stored a
// step late.
#include "backends/gpu/strategies/recurrent/recurrent.hpp"

#include <map>

#include "backends/gpu/kernel/epilogue.hpp"
#include "backends/gpu/strategies/choices.hpp"
#include "backends/gpu/strategies/recurrent/product.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

class RecurrentStrategy final : public Strategy {
 public:
  RecurrentStrategy(KernelBuilder& b, const compiler::Stage& stage, const LoopPlan& plan)
      : b_(b),
        stage_(stage),
        cell_(as_cell(*stage.operation).value()),
        plan_(plan),
        nest_(*cell_.nest->nest()),
        constant_(b, nest_, inputs_, {}) {
    for (const int source : cell_.sources) inputs_.push_back(source < 0 ? Buffer{} : b.operand(source));
    classify();
    Kernel& kernel = b.kernel();
    kernel.threads = plan.threads;
    kernel.cluster = plan.cluster;
    kernel.blocks_at_once = 1;
  }

  int64_t blocks() const override { return ceil_div(cell_.rows, plan_.rows) * plan_.cluster; }

  void build(const Value& block) override {
    b_.kernel().choices.push_back(to_string(plan_));
    const Value number = convert(Scalar::uint32, block);
    const Value first_unit = b_.let(Scalar::uint32, number % plan_.cluster * plan_.share);
    for (size_t i = 0; i < cell_.products.size(); ++i)
      products_.emplace_back(b_, cell_, plan_, i, first_unit);
    b_.barrier(plan_.cluster > 1 ? Barrier::cluster : Barrier::specialised_warps);
    const int64_t owners = round_up(int64_t{plan_.rows} * plan_.share, warp_threads);
    b_.when(
        thread() < owners, [&] { build_owner(convert(Scalar::index, number / plan_.cluster), first_unit); },
        [&] {
          if (owners < plan_.threads) for_each_step([&](const Value& count) { build_multiplier(count); });
        });
    if (plan_.cluster > 1) b_.barrier(Barrier::cluster_exit);
  }

 private:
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

  void for_each_step(const std::function<void(const Value&)>& body) {
    b_.loop(b_.size(cell_.steps), 1, body, Scalar::natural);
  }

  // Past the end, the last step is repeated.
  Value time_of(const Value& count) {
    const Value last = b_.size(cell_.steps) - 1;
    return b_.index(cell_.reverse ? last - least(count, last) : least(count, last));
  }

  Expressions at_step(const Value& count) {
    Expressions step = constant_;
    step.bind(0, {time_of(count)});
    return step;
  }

  void fetch(const Value& count) {
    const Value time = time_of(count);
    for (const ExprId id : fetched_) {
      const Strided strided = strided_address(nest_, nest_.read_at(id));
      Value address = b_.size(strided.offset) + time * b_.size(strided.strides[0]);
      for (int loop = 1; loop < nest_.rank; ++loop)
        address = address + constant_.index(loop, {}) * b_.size(strided.strides[loop]);
      b_.assign(packs_[id], KernelBuilder::load_pack(inputs_[nest_.read_at(id).input], address, 1));
    }
  }

  void prepare(const Value& count) {
    Expressions step = at_step(count);
    for (const ExprId id : fetched_) step.at(id, {}) = unpack(packs_[id], 0);
    step.write(prepared_);
    for (const ExprId id : prepared_) b_.assign(ahead_[id], step.at(id, {}));
  }

  Value place_of(const Cell::Part& part, const Value& row) const {
    return (row * part.parts + part.part) * cell_.units + unit_;
  }

  void store(const Cell::Part& part, const Value& row, const Value& value) {
    b_.store(b_.operand(stage_.outputs[part.operand]), place_of(part, row), {value});
  }

  void store_stacked(const Value& count) {
    const Value row = time_of(count) * b_.size(cell_.rows) + row_;
    for (size_t i = 0; i < cell_.stacked.size(); ++i) store(cell_.stacked[i], row, late_[i]);
  }

  void build_multiplier(const Value& count) {
    for (const OnChipProduct& product : products_) {
      b_.barrier(Barrier::specialised_warps);
      product.await(count);
      product.multiply(count);
      b_.barrier(Barrier::specialised_warps);
    }
  }

  void build_product(Expressions& now, size_t i, const Value& count) {
    const Cell::Product& product = cell_.products[i];
    now.write(product.factor);
    Values parts;
    for (const ExprId part : product.factor) parts.push_back(now.at(part, {}));
    b_.when(has_unit_, [&] { products_[i].publish(count, own_row_, unit_, parts); });
    b_.barrier(Barrier::specialised_warps);
    if (i == 0) {
      // This fills the factor's journey. The branch keeps the assembler from moving it ahead of the factor.
      b_.when(is_real_, [&] {
        b_.when(0 < count, [&] { store_stacked(count - 1); });
        prepare(count + 1);
      });
      // In one branch, a load would go to a new register, and the copy from there would wait for it.
      b_.when(count + 2 < b_.size(cell_.steps), [&] { fetch(count + 2); });
    }
    products_[i].await(count);
    if (plan_.first_multiplier == 0) products_[i].multiply(count);
    b_.barrier(Barrier::specialised_warps);
    for (int part = 0; part < std::ssize(product.sums); ++part)
      now.at(product.sums[part], {}) = products_[i].sum(own_row_, part * plan_.share + seat_);
  }

  void build_step(const Value& count) {
    Expressions now = at_step(count);
    for (const ExprId id : prepared_) now.at(id, {}) = b_.let(ahead_[id]);
    for (size_t i = 0; i < carries_.size(); ++i) now.at(cell_.carries[i].read, {}) = b_.let(carries_[i]);
    for (size_t i = 0; i < products_.size(); ++i) build_product(now, i, count);
    const auto keep = [&](const std::vector<Cell::Part>& parts, const Values& variables) {
      for (size_t i = 0; i < parts.size(); ++i) {
        now.write({parts[i].result});
        b_.assign(variables[i], now.at(parts[i].result, {}));
      }
    };
    keep(cell_.carries, carries_);
    keep(cell_.stacked, late_);
  }

  // A thread past the last row or unit reads that one's elements, and stores nothing.
  void build_owner(const Value& cluster, const Value& first_unit) {
    const Value own = convert(Scalar::uint32, thread());
    own_row_ = b_.let(Scalar::int32, least(own / plan_.share, plan_.rows - 1));
    seat_ = b_.let(Scalar::int32, own % plan_.share);
    const Value wanted = b_.index(cluster * plan_.rows + own_row_);
    has_unit_ = b_.let(own < plan_.rows * plan_.share && first_unit + seat_ < cell_.units);
    is_real_ = b_.let(has_unit_ && wanted < b_.size(cell_.rows));
    row_ = b_.index(least(wanted, b_.size(cell_.rows) - 1));
    unit_ = b_.index(least(first_unit + seat_, cell_.units - 1));
    if (cell_.rows > 1) constant_.bind(1, {row_});
    if (cell_.units > 1) constant_.bind(nest_.rank - 1, {unit_});
    constant_.write(nest_.results);

    const auto type = [&](ExprId id) { return scalar_of(nest_.code[id].dtype); };
    for (const Cell::Part& carry : cell_.carries) {
      const Value first =
          KernelBuilder::element(b_.operand(stage_.inputs[carry.operand]), place_of(carry, row_));
      carries_.push_back(b_.variable(type(carry.read), first, "carry"));
    }
    for (const ExprId id : fetched_)
      packs_[id] = b_.pack_variable({inputs_[nest_.read_at(id).input].dtype(), 1}, "fetched");
    for (const ExprId id : prepared_) ahead_[id] = b_.variable(type(id), 0, "prepared");
    for (const Cell::Part& part : cell_.stacked) late_.push_back(b_.variable(type(part.result), 0, "late"));
    fetch(0);
    prepare(0);
    fetch(1);
    for_each_step([&](const Value& count) { build_step(count); });
    b_.when(is_real_, [&] {
      store_stacked(b_.size(cell_.steps));
      for (size_t i = 0; i < carries_.size(); ++i) store(cell_.carries[i], row_, carries_[i]);
    });
  }

  KernelBuilder& b_;
  const compiler::Stage& stage_;
  Cell cell_;
  const LoopPlan& plan_;
  const Nest& nest_;
  std::vector<Buffer> inputs_;
  Expressions constant_;  // what is the same in every step
  std::vector<ExprId> fetched_, prepared_;
  std::vector<OnChipProduct> products_;

  // Of a thread that owns a unit: its places in the block and in the arrays, and its variables.
  Value own_row_, seat_, row_, unit_, has_unit_, is_real_;
  std::map<ExprId, Value> packs_, ahead_;
  Values carries_, late_;
};

}  // namespace

std::unique_ptr<Strategy> plan_recurrent(KernelBuilder& b, const compiler::Task& task, const LoopPlan& plan) {
  return std::make_unique<RecurrentStrategy>(b, task.stages[0], plan);
}

}  // namespace weft::gpu
