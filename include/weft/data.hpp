// Batches of rows for training and evaluation.
#pragma once

#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "weft/batch.hpp"

namespace weft {

namespace detail {
struct LoaderState;

using BatchPass = std::function<std::optional<Batch>()>;

/// Tells a Trainer that it is given the same batches again.
struct BatchSource {
  std::shared_ptr<const void> identity = std::make_shared<char>();
  /// Whether it keeps its own place, as a generator does, so that each pass goes on from the last.
  bool is_iterator = false;
};
}  // namespace detail

namespace data {

/// One epoch: each call gives the next batch, and then nothing.
using Pass = std::function<std::optional<Tensors>()>;

struct LoaderOptions {
  int64_t batch_size = 1;
  bool shuffle = false;
  /// Whether to leave out a last batch that is short.
  bool drop_last = false;
  /// Of the shuffle. Without one, it is drawn from the random state on first use.
  std::optional<int64_t> seed;
  /// Whether a batch takes rows of similar lengths in the first Ragged, which saves padding.
  bool group_by_length = false;
};

/// Rows of different lengths. A Loader pads each batch at the end, to its own longest row.
class Ragged {
 public:
  /// The rows may differ only in their first axis.
  explicit Ragged(const Tensors& rows, double padding = 0);
  /// From the rows one after another along the first axis of `values`.
  Ragged(const Tensor& values, std::vector<int64_t> lengths, double padding = 0);

  /// Rows of bools of the same lengths, which are true in a batch wherever it is not padding.
  Ragged mask() const;
  /// int64, with one for each row.
  Tensor lengths() const;

  /// For weft's own use.
  const Tensor& values() const { return values_; }
  int64_t length(int64_t row) const { return (*starts_)[row + 1] - (*starts_)[row]; }
  Tensor padded(const std::vector<int64_t>& rows, int64_t width) const;

 private:
  Tensor values_;  // on the CPU
  std::shared_ptr<const std::vector<int64_t>> starts_;
  double padding_;
};

/// Cuts arrays into batches along their first axis. A shared handle, which counts its epochs so that each
/// has another order.
class Loader {
 public:
  class Iterator {
   public:
    explicit Iterator(Pass pass) : pass_(std::move(pass)), batch_(pass_()) {}
    const Tensors& operator*() const { return *batch_; }
    Iterator& operator++() {
      batch_ = pass_();
      return *this;
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch_; }

   private:
    Pass pass_;
    std::optional<Tensors> batch_;
  };

  explicit Loader(Tensors arrays, const LoaderOptions& options = {});
  /// A Trainer's loss gets each batch in the form of `arrays`: a TensorDict is one argument, and a tuple
  /// holds several. Iterating gives only the tensors.
  template <detail::Trees Tree>
  explicit Loader(const Tree& arrays, const LoaderOptions& options = {})
      : Loader(detail::leaves_of(arrays), options) {
    set_form(detail::batch_from_item(arrays).form);
  }

  /// For arrays of which some are Ragged: `Loader::padding({tokens, tokens.mask(), labels}, {.batch_size =
  /// 16})`.
  static Loader padding(const std::vector<std::variant<Tensor, Ragged>>& arrays,
                        const LoaderOptions& options = {});

  /// A Ragged stands here as its lengths.
  const Tensors& arrays() const;
  const LoaderOptions& options() const;
  /// The number of batches in an epoch.
  int64_t size() const;

  /// Each of these starts a new epoch.
  Pass pass() const;
  Iterator begin() const { return Iterator(pass()); }
  static std::default_sentinel_t end() { return {}; }

  /// For weft's own use.
  detail::LoaderState& state() const { return *state_; }
  const detail::FormPointer& form() const;
  void set_form(detail::FormPointer form) const;

 private:
  std::shared_ptr<detail::LoaderState> state_;
};

/// Whatever a Trainer can take batches from. A copy is the same source.
class Batches {
 public:
  /// No data, for a loss without arguments.
  Batches() = default;
  Batches(const Loader& loader);
  /// `start` begins an epoch. `size` is the number of batches in one, if that is known.
  explicit Batches(std::function<Pass()> start, std::optional<int64_t> size = std::nullopt);
  /// Any range. An item that is a tuple or Tensors holds the loss's arguments, and any other is its only one.
  template <class Range>
    requires(!std::is_same_v<Range, Loader> && requires(Range& range) { std::begin(range); })
  Batches(Range items) {
    if constexpr (requires { std::ssize(items); }) size_ = std::ssize(items);
    start_ = [range = std::make_shared<Range>(std::move(items))]() -> detail::BatchPass {
      auto next = std::make_shared<decltype(std::begin(*range))>(std::begin(*range));
      return [range, next, started = false]() mutable -> std::optional<detail::Batch> {
        if (std::exchange(started, true) && *next != std::end(*range)) ++*next;
        if (*next == std::end(*range)) return std::nullopt;
        const auto& item = **next;
        return detail::batch_from_item(item);
      };
    };
  }

  bool defined() const { return start_ != nullptr; }
  Pass pass() const;
  std::optional<int64_t> size() const { return size_; }
  const std::optional<Loader>& loader() const { return loader_; }

  /// For weft's own use.
  Batches(std::optional<int64_t> size, std::function<detail::BatchPass()> start)
      : start_(std::move(start)), size_(size) {}
  detail::BatchSource source;
  detail::BatchPass open() const { return start_(); }

 private:
  std::function<detail::BatchPass()> start_;
  std::optional<int64_t> size_;
  std::optional<Loader> loader_;
};

}  // namespace data
}  // namespace weft
