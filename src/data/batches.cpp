#include "core/check.hpp"
#include "weft/data.hpp"

namespace weft {
namespace {

detail::BatchPass with_form(data::Pass pass, detail::FormPointer form) {
  return [pass = std::move(pass), form = std::move(form)]() -> std::optional<detail::Batch> {
    std::optional<Tensors> tensors = pass();
    if (!tensors) return std::nullopt;
    return detail::Batch{*std::move(tensors), form};
  };
}

}  // namespace

void detail::check_batch_arity(size_t given, size_t expected) {
  if (given == expected) return;
  fail<ValueError>("Trainer: the loss takes {} tensors, but a batch has {}.", expected, given);
}

void detail::fail_batch_argument(size_t position) {
  fail<TypeError>(
      "Trainer: argument {} of the batch does not have the type of the loss's parameter. Give both the same "
      "type. A floating number arrives as a Tensor, and text as a std::string.",
      position);
}

namespace data {

Batches::Batches(const Loader& loader)
    : start_([loader] { return with_form(loader.pass(), loader.form()); }),
      size_(loader.size()),
      loader_(loader) {}

Batches::Batches(std::function<Pass()> start, std::optional<int64_t> size) : size_(size) {
  if (start) start_ = [start = std::move(start)] { return with_form(start(), nullptr); };
}

Pass Batches::pass() const {
  return [pass = open()]() -> std::optional<Tensors> {
    std::optional<detail::Batch> batch = pass();
    if (!batch) return std::nullopt;
    return std::move(batch->tensors);
  };
}

}  // namespace data
}  // namespace weft
