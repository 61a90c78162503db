// A trace has plain numbers for sizes, so the function is traced at many. Most of those give drafts of one
// form, whose constants get formulas. The others, such as a size of 1, must then agree with it when they run.
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>

#include "core/check.hpp"
#include "onnx/export/probes.hpp"

namespace weft::onnx {
namespace {

/// The nodes that are spent on trying each size from 1 up, what a trace counts as, and how far it always
/// goes.
constexpr int64_t sweep_nodes = 4000, least_nodes = 16, shortest_sweep = 16;
/// A formula needs this many sizes of each axis. Of another form, this many are run.
constexpr size_t fewest_sizes = 3, most_runs = 8;

struct Form {
  Draft draft;
  std::vector<Sample> samples;
};

class Survey {
 public:
  explicit Survey(Prober& prober) : prober_(prober), example_(prober.example_sizes()), base_(example_) {
    for (const Symbol& symbol : prober.symbols) {
      const auto& [input, axis] = symbol[0];
      names_.push_back(axis == 0 && std::ranges::count(names_, "batch") == 0
                           ? "batch"
                           : fmt::format("{}_axis_{}", prober.input_names()[input], axis));
    }
  }

  /// Nothing if it must start again, because a pooling turned out to round up.
  std::optional<Model> run() {
    const size_t windows = prober_.rounding_up.size();
    const auto is_stale = [&] { return prober_.rounding_up.size() > windows && !names_.empty(); };
    visit(example_);
    check_repeatable();
    if (names_.empty()) return general(commonest());
    for (int64_t& size : base_) size = std::max<int64_t>(size, 3);
    if (!visit(base_)) base_ = example_;
    for (size_t symbol = 0; symbol < names_.size(); ++symbol) usual_.push_back(usual_sizes(symbol));
    for (size_t round = 0; round < 8 && names_.size() > 1; ++round)
      visit(mixed(0, usual_[0][round % usual_[0].size()]));
    if (is_stale()) return std::nullopt;
    // This finds a loop over a size before that size is large.
    general(commonest());
    visit(Ints(names_.size(), 1));
    for (size_t symbol = 0; symbol < names_.size(); ++symbol) sweep(symbol);
    if (is_stale()) return std::nullopt;
    return most_general();
  }

 private:
  /// The form that the function has there, or null if it refuses.
  const Form* visit(const Ints& sizes) {
    const auto [place, is_new] = visited_.try_emplace(sizes);
    if (!is_new) return place->second;
    std::optional<Prober::Probe> probe = prober_.probe(sizes);
    if (!probe) return nullptr;
    Form& form = forms_[probe->form];
    // At an odd size, a division by it is still a division.
    const auto is_odd = [](const Sample& sample) {
      return std::ranges::all_of(sample.sizes, [](int64_t size) { return size % 2 == 1; });
    };
    if (form.samples.empty() || (is_odd(probe->sample) && std::ranges::none_of(form.samples, is_odd)))
      form.draft = std::move(probe->draft);
    form.samples.push_back(std::move(probe->sample));
    return place->second = &form;
  }

  void check_repeatable() {
    const std::optional<Prober::Probe> again = prober_.probe(example_);
    const auto& [text, form] = *forms_.begin();
    if (again && again->form == text && again->sample.numbers == form.samples[0].numbers) return;
    fail<ValueError>(
        "export: the function computes something else each time that it is called. It may draw from another "
        "library's generator, or change a value that it reads. Take that value as an argument.");
  }

  /// Sizes near the example's at which the function has its usual form. Some need a multiple of a stride.
  Ints usual_sizes(size_t symbol) {
    const int64_t size = base_[symbol];
    std::map<const Form*, Ints> by_form;
    size_t found = 0;
    const Form* best = nullptr;
    for (const int64_t other : {size, size + 1, size + 2, size + 3, size - 1, size - 2, size - 3, 2 * size,
                                3 * size, size + 8, size + 32, size + 64, size / 2, 5 * size, 7 * size}) {
      Ints sizes = base_;
      sizes[symbol] = other;
      const Form* form = other > 1 && found < 6 ? visit(sizes) : nullptr;
      if (form == nullptr || std::ranges::count(by_form[form], other) > 0) continue;
      by_form[form].push_back(other);
      if (by_form[form].size() > found) std::tie(found, best) = std::pair(by_form[form].size(), form);
    }
    if (found >= fewest_sizes) return by_form[best];
    if (by_form.size() > 1) refuse_forms(symbol);
    Ints sizes = base_;
    sizes[symbol] *= 2;
    fail<ValueError>("export: {} cannot vary, because the function takes no other size. With {}: {}",
                     describe(symbol), sizes[symbol], prober_.refusal(sizes).value_or("it takes too few."));
  }

  /// The other symbols take turns among their usual sizes, so that no two stay equal by chance.
  Ints mixed(size_t symbol, int64_t size) {
    Ints sizes;
    for (const Ints& usual : usual_) sizes.push_back(usual[ir::random_bits(0, turn_++) % usual.size()]);
    sizes[symbol] = size;
    return sizes;
  }

  void sweep(size_t symbol) {
    const int64_t nodes = std::ssize(commonest().draft.types), own = base_[symbol];
    const int64_t end = std::max(sweep_nodes / (nodes + least_nodes), shortest_sweep);
    std::set<int64_t> sizes{33, 48, 100, 192, 257, 1000, 4099};
    for (int64_t size = 8192; size <= 1 << 20; size *= 2) sizes.insert(size + 1);
    for (int64_t size = 32; size <= 4096; size *= 2) sizes.insert(size);
    for (const int64_t size : prober_.telling_sizes()) sizes.insert(std::min<int64_t>(size, 1 << 22));
    for (int64_t size = 1; size <= end; ++size) sizes.insert(size);
    for (const int64_t factor : {3, 7, 17, 33, 65, 129}) sizes.insert(own * factor);
    int refusals = 0;
    std::clock_t usual = 0;
    for (const int64_t size : sizes) {
      const std::clock_t start = std::clock();
      const bool is_taken = visit(mixed(symbol, size)) != nullptr;
      const std::clock_t spent = std::clock() - start;
      if (size <= end && is_taken) usual = (3 * usual + spent) / 4;
      // Tracing takes no longer for a large size, unless the function makes arrays of it on the host, such as
      // a mask. The next ones could then take all memory.
      if (size >= 1000 && spent > 4 * usual + CLOCKS_PER_SEC / 50) break;
      if (size > end && size % own == 0) refusals = is_taken ? 0 : refusals + 1;
      if (refusals == 2) break;
    }
  }

  const Form& commonest() const {
    return std::ranges::max_element(forms_, {}, [](const auto& each) { return each.second.samples.size(); })
        ->second;
  }

  /// The commonest form may be a special case, as when most of the sizes need no padding.
  Model most_general() const {
    std::vector<const Form*> forms;
    for (const auto& [text, form] : forms_) forms.push_back(&form);
    std::ranges::stable_sort(forms, std::greater(), [](const Form* form) { return form->samples.size(); });
    std::exception_ptr first;
    for (size_t attempt = 0; attempt < 2 * std::min<size_t>(forms.size(), 3); ++attempt) {
      const Form* chosen = forms[attempt / 2];
      try {
        Model model = general(*chosen, attempt % 2 == 1);
        for (const Form* other : forms) {
          if (other != chosen) check_agreement(model, *chosen, *other);
        }
        return model;
      } catch (const ValueError&) {
        if (!first) first = std::current_exception();
      }
    }
    std::rethrow_exception(first);
  }

  Model general(const Form& form, bool rounds_up = false) const {
    for (size_t symbol = 0; symbol < names_.size(); ++symbol) {
      std::set<int64_t> sizes;
      for (const Sample& sample : form.samples) sizes.insert(sample.sizes[symbol]);
      if (sizes.size() < fewest_sizes) refuse_forms(symbol);
    }
    std::string obstacle;
    if (std::optional<Model> model = generalize(form.draft, form.samples, names_, rounds_up, obstacle))
      return std::move(*model);
    fail<ValueError>(
        "export: the function has a number that follows the size of {} by no formula that weft finds. It is "
        "{}. "
        "Compute it with tensors, pass it as an argument, or keep that size fixed.",
        describe_all(), obstacle);
  }

  void check_agreement(const Model& model, const Form& chosen, const Form& form) const {
    std::vector<Ints> all;
    for (const Sample& sample : form.samples) all.push_back(sample.sizes);
    std::ranges::stable_sort(all, {}, [](const Ints& sizes) { return element_count(sizes); });
    const size_t runs = std::min(all.size(), most_runs);
    for (size_t run = 0; run < runs; ++run) {
      const Ints& sizes = all[run * (all.size() - 1) / std::max<size_t>(runs - 1, 1)];
      const bool is_affordable = prober_.is_affordable(sizes);
      // A table of positions is read whole at one size, which is mostly a power of two. A threshold shows at
      // others too.
      const bool is_excused = run >= fewest_sizes || std::ranges::any_of(sizes, [](int64_t size) {
                                return size >= 128 && (size & (size - 1)) == 0;
                              });
      if (is_affordable ? prober_.agrees(model, sizes) : is_excused) continue;
      fail<ValueError>(
          "export: where the size of {} is {}, the function does something else than at {}{}. One graph "
          "cannot do "
          "both. Use where() in place of a branch on the size, raise an error for sizes that are not needed, "
          "or keep "
          "that size fixed.",
          describe_all(), fmt::join(sizes, " by "), fmt::join(chosen.samples[0].sizes, " by "),
          is_affordable ? "" : ", and is too large there to compare the two");
    }
  }

  [[noreturn]] void refuse_forms(size_t symbol) const {
    fail<ValueError>(
        "export: the function's operations change with the size of {}. It may loop over that size, give a "
        "layer "
        "a setting that follows it, or use an array of that size that was made outside weft. Use scan and "
        "weft's own functions, or keep the size "
        "fixed.",
        describe(symbol));
  }

  std::string describe(size_t symbol) const {
    const auto& [input, axis] = prober_.symbols[symbol][0];
    return fmt::format("axis {} of \"{}\"", axis, prober_.input_names()[input]);
  }
  std::string describe_all() const {
    Names parts;
    for (size_t symbol = 0; symbol < names_.size(); ++symbol) parts.push_back(describe(symbol));
    return fmt::format("{}", fmt::join(parts, " by "));
  }

  Prober& prober_;
  Ints example_, base_;
  Names names_;
  std::vector<Ints> usual_;
  std::map<std::string, Form> forms_;
  std::map<Ints, const Form*> visited_;
  uint64_t turn_ = 0;
};

}  // namespace

Model model_for_all_sizes(Prober& prober) {
  while (true) {
    if (std::optional<Model> model = Survey(prober).run()) return std::move(*model);
  }
}

}  // namespace weft::onnx
