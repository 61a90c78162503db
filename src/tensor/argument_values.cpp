#include "tensor/argument_values.hpp"

#include <algorithm>
#include <utility>

#include "core/check.hpp"

namespace weft::detail {
namespace {

thread_local ArgumentValues* current_arguments = nullptr;

}  // namespace

bool have_same_elements(const ReadArguments& read, const Tensors& arguments) {
  return std::ranges::all_of(read, [&](const auto& each) {
    return !is_traced(arguments[each.first]) && to_host(arguments[each.first]).bytes == each.second.bytes;
  });
}

ArgumentValues::ArgumentValues(const Tensors& stand_ins, const Tensors& given, ReadArguments& read)
    : stand_ins_(stand_ins), given_(given), read_(read), outer_(std::exchange(current_arguments, this)) {}

ArgumentValues::~ArgumentValues() { current_arguments = outer_; }

size_t ArgumentValues::position_of(const Tensor& stand_in) const {
  const auto is_it = [&](const Tensor& each) { return &each.state() == &stand_in.state(); };
  return std::ranges::find_if(stand_ins_, is_it) - stand_ins_.begin();
}

bool ArgumentValues::has(const Tensor& stand_in) {
  if (current_arguments == nullptr) return false;
  const size_t position = current_arguments->position_of(stand_in);
  return position < current_arguments->given_.size() && !is_traced(current_arguments->given_[position]);
}

Tensor ArgumentValues::read(const Tensor& stand_in) {
  expect(has(stand_in), "only an argument's elements are read");
  const size_t position = current_arguments->position_of(stand_in);
  const HostArray& array =
      current_arguments->read_.emplace_back(position, to_host(current_arguments->given_[position])).second;
  return from_host(array.bytes.data(), array.type, {});
}

}  // namespace weft::detail
