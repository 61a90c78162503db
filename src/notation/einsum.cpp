// einsum checks its subscripts in NumPy's terms, and then writes them as a formula.
#include <algorithm>
#include <map>

#include "notation/resolve.hpp"
#include "ops/arguments.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/narrowing.hpp"
#include "weft/creation.hpp"
#include "weft/formula.hpp"

namespace weft {
namespace {

using notation::Span;

constexpr size_t most_operands = 64;

struct Label {
  std::string name;  // a letter, or _1 for the last axis under an ellipsis, _2 for the one before, ...
  Span place;
};
using Labels = std::vector<Label>;

class Einsum {
 public:
  Einsum(std::string_view text, const Tensors& operands) : text_(text), operands_(operands) {
    const size_t arrow = std::min(text.find("->"), text.size());
    const size_t count = std::ranges::count(text.substr(0, arrow), ',') + 1;
    if (count != operands.size()) {
      fail_at({0, arrow},
              fmt::format("the subscripts are for {} operands, but {} were given.", count, operands.size()));
    }
    for (size_t begin = 0; inputs_.size() < count;) {
      const size_t end = std::min(text.find(',', begin), arrow);
      add_input({begin, end});
      begin = end + 1;
    }
    output_ = arrow == text.size() ? implicit_output() : explicit_output({arrow + 2, text.size()});
  }

  /// The first operand that is the same tensor with the same subscripts. As a square, "i,i" keeps a norm's
  /// gradient at 0.
  size_t first_like(size_t operand) const {
    size_t first = 0;
    while (&operands_[first].state() != &operands_[operand].state() ||
           !std::ranges::equal(inputs_[first], inputs_[operand], {}, &Label::name, &Label::name))
      ++first;
    return first;
  }

  std::string formula() const {
    std::string text = "y[";
    for (const Label& label : output_) text += label.name + ",";
    text += "] := ";
    for (size_t i = 0; i < inputs_.size(); ++i) {
      text += fmt::format("{}x{}[", i == 0 ? "" : " * ", first_like(i));
      for (size_t axis = 0; axis < inputs_[i].size(); ++axis) {
        const std::string& name = inputs_[i][axis].name;
        text += (operands_[i].shape()[axis] == uses_.at(name).size ? name : "0") + ",";
      }
      text += "]";
    }
    return text;
  }

  /// How many products of several operands are summed for each result: 0, 1, or 2 for more.
  int64_t terms() const {
    int64_t count = 1;
    for (const auto& [name, use] : uses_) {
      const auto has_it = [&](const Labels& labels) {
        return std::ranges::count(labels, name, &Label::name) > 0;
      };
      if (!has_it(output_) && std::ranges::count_if(inputs_, has_it) > 1)
        count = std::min<int64_t>(count * use.size, 2);
    }
    return count;
  }

 private:
  struct Use {
    int64_t size;
    size_t operand;  // that gave the size
    int count;
  };

  template <class Kind = ValueError>
  [[noreturn]] void fail_at(Span place, const std::string& message) const {
    fail<Kind>("einsum: {}\n{}", message, notation::pointing_at(text_, place));
  }

  // The ellipsis stands for `hidden(the number of letters)` axes.
  template <class Hidden>
  Labels labels(Span part, const Hidden& hidden) const {
    Labels found;
    std::optional<std::pair<ptrdiff_t, Span>> ellipsis;
    for (size_t at = part.begin; at < part.end; ++at) {
      const char c = text_[at];
      if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
        found.push_back({{c}, {at, at + 1}});
      } else if (!ellipsis && text_.substr(at).starts_with("...")) {
        ellipsis = {std::ssize(found), {at, at + 3}};
        at += 2;
      } else if (c != ' ') {
        fail_at({at, at + 1}, "subscripts are letters and at most one `...`.");
      }
    }
    for (int64_t axis = 1, count = ellipsis ? hidden(std::ssize(found)) : 0; axis <= count; ++axis) {
      found.insert(found.begin() + ellipsis->first, {fmt::format("_{}", axis), ellipsis->second});
    }
    return found;
  }

  void add_input(Span part) {
    const size_t operand = inputs_.size();
    const Shape& shape = operands_[operand].shape();
    const Labels& found = inputs_.emplace_back(labels(part, [&](int64_t letters) {
      broadcast_axes_ = std::max(broadcast_axes_, std::ssize(shape) - letters);
      return std::ssize(shape) - letters;
    }));
    if (found.size() != shape.size()) {
      fail_at<ShapeError>(part, fmt::format("operand {} has the shape {}, but {} subscripts.", operand,
                                            shape_text(shape), found.size()));
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto& [name, place] = found[axis];
      Use& use = uses_.try_emplace(name, Use{shape[axis], operand, 0}).first->second;
      ++use.count;
      const auto first = std::ranges::find(found, name, &Label::name) - found.begin();
      const bool broadcasts = shape[first] == shape[axis] && (use.size == 1 || shape[axis] == 1);
      if (use.size != shape[axis] && !broadcasts) {
        fail_at<ShapeError>(place, fmt::format("{} has two sizes: {} in operand {}, and {} in operand {}.",
                                               place.of(text_), use.size, use.operand, shape[axis], operand));
      }
      if (use.size == 1) use = {shape[axis], operand, use.count};
    }
  }

  Labels implicit_output() const {
    Labels found;
    for (int64_t axis = broadcast_axes_; axis > 0; --axis) found.push_back({fmt::format("_{}", axis)});
    for (const auto& [name, use] : uses_) {
      if (use.count == 1 && name[0] != '_') found.push_back({name});
    }
    return found;
  }

  Labels explicit_output(Span part) const {
    Labels found = labels(part, [&](int64_t /*letters*/) { return broadcast_axes_; });
    if (broadcast_axes_ > 0 && std::ranges::count(found, "_1", &Label::name) == 0) {
      fail_at(part, "the result needs a `...` for the axes that the operands have under theirs.");
    }
    for (const auto& [name, place] : found) {
      if (!uses_.contains(name)) fail_at(place, name + " is in the result, but in no operand.");
      if (std::ranges::count(found, name, &Label::name) > 1)
        fail_at(place, name + " is in the result twice.");
    }
    return found;
  }

  std::string_view text_;
  const Tensors& operands_;
  std::vector<Labels> inputs_;
  Labels output_;
  std::map<std::string, Use> uses_;
  int64_t broadcast_axes_ = 0;
};

}  // namespace

Tensor einsum(std::string_view subscripts, const Tensors& operands) {
  if (subscripts.size() > notation::longest_formula || operands.size() > most_operands) {
    fail<ValueError>("einsum: takes at most {} bytes of subscripts and {} operands.",
                     notation::longest_formula, most_operands);
  }
  const Einsum parsed(subscripts, operands);
  Tensors factors = operands;
  detail::narrow_batch(factors);
  for (Tensor& factor : factors) factor = detail::lowered(factor, parsed.terms());
  const DType dtype = detail::common_type(factors);
  NamedOperands named;
  for (const Tensor& operand : factors) {
    // A sum of narrower integers would be widened between the products, which would hide them.
    named.emplace_back(fmt::format("x{}", named.size()),
                       detail::converted(operand, detail::total_type(dtype)));
  }
  return detail::converted(formula(parsed.formula(), named), dtype);
}

}  // namespace weft
