#include "notation/ranges.hpp"

#include <algorithm>
#include <bit>

#include "notation/bounds.hpp"

namespace weft::notation {
namespace {

using Kind = Term::Kind;

constexpr int64_t longest_range = int64_t{1} << 48;

// One subscript of an axis whose size is known.
struct Access {
  const Term* element;
  Term* subscript;
  size_t axis;
  int64_t size;

  std::string axis_name() const { return fmt::format("axis {} of {}", axis, element->name); }
};

class Inference {
 public:
  Inference(std::string_view text, Resolved& resolved, const Symbols& symbols)
      : text_(text), statement_(resolved.statement), indices_(resolved.indices), symbols_(symbols) {}

  Shape run() {
    for (const RangeClause& clause : statement_.ranges) apply(clause);
    const uint64_t given = known();
    Term& target = statement_.target;
    std::vector<std::optional<int64_t>> sizes = given_sizes();
    for (Term& subscript : target.arguments) collect(subscript);
    collect(statement_.value);
    for (const size_t axis : statement_.rebased) rebased_ |= target.arguments[axis].uses;
    const uint64_t shifted = shifted_indices();
    const auto add_target = [&](bool of_rebased) {
      for (size_t axis = 0; axis < sizes.size(); ++axis) {
        if (sizes[axis] && is_rebased(axis) == of_rebased)
          accesses_.push_back({&target, &target.arguments[axis], axis, *sizes[axis]});
      }
    };
    add_target(false);
    for (const Access& access : accesses_) {
      if (access.subscript->kind == Kind::index && (access.subscript->uses & (given | shifted)) == 0)
        take_size(access);
    }
    while (infer_from_shifts()) {
    }
    for (const LoopIndex& index : indices_) {
      if (index.count) continue;
      fail_at(
          text_, index.place,
          "nothing tells the range of {0}. Add `where {0} in 0:n`, or pass {0} if it is meant as a number.",
          index.name);
    }
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      Term& subscript = target.arguments[axis];
      if (subscript.kind != Kind::index || indices_[subscript.index].first == 0) continue;
      const LoopIndex& index = indices_[subscript.index];
      if (is_rebased(axis)) {
        subscript = {.kind = Kind::call,
                     .name = "subtract",
                     .place = subscript.place,
                     .arguments = {subscript, {.number = index.first}},
                     .uses = subscript.uses};
      } else if (!sizes[axis] && (subscript.uses & given) == 0) {
        fail_at<IndexError>(
            text_, subscript.place,
            "a subscript is out of range until {0} is {1}. Write {2}[{0} + _] to start the result there, "
            "or give size({2}) to leave zeros. To read beyond the ends, write pad(…), clamp(…) or mod(…).",
            index.name, index.first, target.name);
      }
    }
    add_target(true);
    for (const Access& access : accesses_) check(access);
    Shape shape;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      shape.push_back(sizes[axis] ? *sizes[axis] : reach(target.arguments[axis], axis));
    }
    return shape;
  }

 private:
  uint64_t known() const {
    uint64_t bits = 0;
    for (size_t i = 0; i < indices_.size(); ++i) bits |= indices_[i].count ? uint64_t{1} << i : 0;
    return bits;
  }

  bool is_rebased(size_t axis) const { return std::ranges::count(statement_.rebased, axis) > 0; }

  // In x[i + k] * w[k], it is the index on the left that gives way.
  uint64_t shifted_indices() const {
    uint64_t shifted = 0;
    for (const Access& access : accesses_) {
      const Term& subscript = *access.subscript;
      if (!(subscript.is_call("add") || subscript.is_call("subtract")) || !bounds(subscript, indices_))
        continue;
      shifted |=
          std::has_single_bit(subscript.uses) ? subscript.uses : subscript.uses & statement_.target.uses;
    }
    return shifted;
  }

  int64_t integer(const Term& term) const {
    const std::optional<ir::Range> value = bounds(term, indices_);
    if (!value || std::abs(value->low) > longest_range) {
      fail_at(text_, term.place, "this must be an integer below 2^48, made of numbers that are not tensors.");
    }
    return value->low;
  }

  void apply(const RangeClause& clause) {
    const Term& name = clause.index;
    if (std::ranges::count(indices_, name.name, &LoopIndex::name) == 0) {
      fail_at(text_, name.place, "{} is not an index of this statement.", name.name);
    }
    for (LoopIndex& index : indices_) {
      if (index.name != name.name) continue;
      if (index.count) fail_at(text_, name.place, "{} has a range already.", name.name);
      index.first = integer(clause.first);
      index.count = std::max<int64_t>(integer(clause.last) - index.first, 0);
      index.origin = "its where clause";
    }
  }

  std::vector<std::optional<int64_t>> given_sizes() const {
    const Term& target = statement_.target;
    const auto rank = std::ssize(target.arguments);
    std::vector<std::optional<int64_t>> sizes(rank);
    for (const SizeClause& clause : statement_.sizes) {
      int64_t axis = clause.axis ? integer(*clause.axis) : 0;
      if (clause.axis ? axis < 0 || axis >= rank || clause.sizes.size() != 1
                      : std::ssize(clause.sizes) != rank) {
        fail_at<ShapeError>(
            text_, clause.place,
            "{0} has {1} axes. Give each a size, as in size({0}) = (m, n), or one of them, as in "
            "size({0}, 0) = m.",
            target.name, rank);
      }
      for (const Term& size : clause.sizes) {
        if (sizes[axis]) fail_at(text_, size.place, "axis {} of {} has a size already.", axis, target.name);
        if (integer(size) < 0)
          fail_at<ShapeError>(text_, size.place, "the size {} is negative.", integer(size));
        sizes[axis++] = integer(size);
      }
    }
    return sizes;
  }

  void collect(Term& term) {
    for (size_t axis = 0; axis < term.arguments.size(); ++axis) {
      Term& argument = term.arguments[axis];
      if (term.kind == Kind::element) {
        accesses_.push_back({&term, &argument, axis, symbols_.at(term.name).type.shape[axis]});
      }
      collect(argument);
    }
  }

  void take_size(const Access& access) {
    LoopIndex& index = indices_[access.subscript->index];
    if (!index.count) {
      index.count = access.size;
      index.origin = access.axis_name();
    } else if (*index.count != access.size) {
      fail_at<ShapeError>(text_, access.subscript->place, "{} has two sizes: {} along {}, and {} along {}.",
                          index.name, *index.count, index.origin, access.size, access.axis_name());
    }
  }

  // The first value of `index` at which the access has come in, if its subscript moves evenly.
  std::optional<int64_t> entry_of(const Access& access, int index) const {
    std::vector<LoopIndex> trial = indices_;
    const auto at = [&](int64_t value) {
      trial[index].first = value;
      return bounds(*access.subscript, trial);
    };
    constexpr int64_t far = 1 << 20;
    const std::optional<ir::Range> start = at(0), next = at(1), before = at(-far), after = at(far);
    if (!start || !next || !before || !after) return std::nullopt;
    const int64_t slope = next->low - start->low;
    if (slope == 0 || std::abs(slope) > far || after->low != start->low + slope * far ||
        before->low != start->low - slope * far)
      return std::nullopt;
    const int64_t outside = slope > 0 ? -start->low : start->high - (access.size - 1);
    return std::clamp(outside > 0 ? ceil_div(outside, std::abs(slope)) : outside / std::abs(slope),
                      -longest_range, longest_range);
  }

  // For how many steps of `index` the access stays inside; nothing if it never leaves.
  std::optional<int64_t> steps_inside(const Access& access, int index, int64_t start) const {
    std::vector<LoopIndex> trial = indices_;
    trial[index].first = start;
    const auto within = [&](int64_t steps) {
      trial[index].count = steps;
      return bounds(*access.subscript, trial);
    };
    const auto fits = [&](int64_t steps) {
      const std::optional<ir::Range> range = within(steps);
      return range && range->low >= 0 && range->high < access.size;
    };
    const std::optional<ir::Range> first = within(1);
    const std::optional<ir::Range> all = within(longest_range);
    if (!first || fits(longest_range)) return std::nullopt;
    // A window that is longer than its axis has no places. One that starts outside and would come in later is
    // a mistake, which `check` reports.
    if (!fits(1))
      return access.size == 0 || entry_of(access, index) || (first->low >= 0 && (!all || all->low >= 0)) ? 0
                                                                                                         : 1;
    int64_t inside = 1;
    while (fits(2 * inside)) inside *= 2;
    for (int64_t more = inside / 2; more > 0; more /= 2) inside += fits(inside + more) ? more : 0;
    return inside;
  }

  bool infer_from_shifts() {
    const uint64_t before = known();
    std::vector<LoopIndex> inferred = indices_;
    std::vector<std::pair<Access, int>> limits;
    for (const Access& access : accesses_) {
      const uint64_t unknown = access.subscript->uses & ~before;
      if (std::has_single_bit(unknown) && !is_boundary_rule(*access.subscript))
        limits.emplace_back(access, std::countr_zero(unknown));
    }
    uint64_t may_go_back = rebased_;
    for (const auto& [access, which] : limits) {
      const std::optional<int64_t> entry = entry_of(access, which);
      // A subscript that does not move evenly is followed from 0.
      if (!entry && !steps_inside(access, which, 0)) continue;
      int64_t& first = inferred[which].first;
      first = (may_go_back >> which & 1) != 0 ? entry.value_or(0) : std::max(first, entry.value_or(0));
      may_go_back &= ~(uint64_t{1} << which);
    }
    for (const auto& [access, which] : limits) {
      const std::optional<int64_t> steps = steps_inside(access, which, inferred[which].first);
      LoopIndex& index = inferred[which];
      if (!steps || (index.count && *index.count <= *steps)) continue;
      index.count = steps;
      index.origin = access.subscript->kind == Kind::index
                         ? access.axis_name()
                         : fmt::format("{} along {}", access.subscript->place.of(text_), access.axis_name());
    }
    indices_ = std::move(inferred);
    return known() != before;
  }

  void check(const Access& access) const {
    if (point_count(access.element->uses, indices_) == 0) return;
    Term& subscript = *access.subscript;
    if (is_boundary_rule(subscript) && (access.size > 0 || subscript.name == "pad")) return;
    if (access.size == 0) {
      fail_at<IndexError>(text_, subscript.place, "{} is empty, so this is out of range.",
                          access.axis_name());
    }
    const std::optional<ir::Range> range = bounds(subscript, indices_);
    if (!range || (range->low >= 0 && range->high < access.size)) return;
    if (subscript.uses == 0 && range->low < 0 && range->low >= -access.size) {
      subscript = {.place = subscript.place, .number = range->low + access.size};
      return;
    }
    fail_at<IndexError>(
        text_, subscript.place,
        "this subscript reaches {}, out of range for {}, which has size {}. Write pad({}) for "
        "zeros outside, or clamp(…) or mod(…).",
        range->low < 0 ? range->low : range->high, access.axis_name(), access.size,
        subscript.place.of(text_));
  }

  // The size of an axis of the result that no clause gives.
  int64_t reach(const Term& subscript, size_t axis) const {
    const std::string& name = statement_.target.name;
    const std::optional<ir::Range> range = bounds(subscript, indices_);
    if (!range) {
      fail_at<ShapeError>(text_, subscript.place,
                          "nothing tells the size of this axis. Add `where size({}{}) = n`.", name,
                          statement_.target.arguments.size() > 1 ? fmt::format(", {}", axis) : "");
    }
    if (point_count(subscript.uses, indices_) == 0) return 0;
    if (range->low < 0) {
      fail_at<IndexError>(
          text_, subscript.place,
          "this subscript reaches {}, before the start of {}. Shift it, or write pad(…) and give "
          "the size.",
          range->low, name);
    }
    return range->high + 1;
  }

  std::string_view text_;
  Statement& statement_;
  std::vector<LoopIndex>& indices_;
  const Symbols& symbols_;
  std::vector<Access> accesses_;
  uint64_t rebased_ = 0;
};

}  // namespace

void infer_ranges(std::string_view text, Resolved& resolved, const Symbols& symbols) {
  resolved.shape = Inference(text, resolved, symbols).run();
}

}  // namespace weft::notation
