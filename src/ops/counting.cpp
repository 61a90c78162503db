#include "ops/counting.hpp"

#include "ir/analysis.hpp"
#include "tensor/context.hpp"

namespace weft::detail {
namespace {

class Counting final : public Recipe {
 public:
  Tensor restate(const ir::OperationPtr& reader, std::span<const Tensor> inputs,
                 Placement placement) const override {
    return ir::is_reshape(*reader) ? noted_as_counting(Context::apply(reader, inputs, placement, false)[0])
                                   : Tensor();
  }
};

}  // namespace

Tensor noted_as_counting(Tensor numbers) {
  if (is_traced(numbers) && numbers.dtype() == int64) numbers.state().recipe = std::make_shared<Counting>();
  return numbers;
}

bool is_counting(const Tensor& tensor) {
  return dynamic_cast<const Counting*>(tensor.state().recipe.get()) != nullptr;
}

}  // namespace weft::detail
