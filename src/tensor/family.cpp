#include "tensor/family.hpp"

namespace weft::detail {
namespace {

// A full batch and an epoch's last one.
constexpr size_t most_exact_shapes = 2;
// Sizes may also come from integers or from Python's state.
constexpr int64_t most_exact_programs = 8;

}  // namespace

bool Family::admit(uint64_t shapes) {
  const std::lock_guard lock(mutex_);
  if (shapes_.size() <= most_exact_shapes) shapes_.insert(shapes);
  return ++programs_ > most_exact_programs || shapes_.size() > most_exact_shapes;
}

bool Family::varies(const compiler::Fusion& fusion, bool in_varying_program) {
  const std::lock_guard lock(mutex_);
  if (!in_varying_program) exact_fusions_.insert(hash_of(fusion));
  return !exact_fusions_.contains(hash_of(fusion));
}

}  // namespace weft::detail
