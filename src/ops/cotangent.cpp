#include "ops/cotangent.hpp"

#include "tensor/apply.hpp"
#include "weft/elementwise.hpp"

namespace weft::detail {

Cotangents as_given(const Tensors& cotangents) {
  if (cotangents.size() == 1 && cotangents[0].defined() && cotangents[0].ndim() == 0)
    return {{cotangents[0]}};
  Cotangents given;
  for (const Tensor& value : cotangents) given.push_back({value, value});
  return given;
}

Tensors values_of(const Cotangents& cotangents) {
  Tensors values;
  for (const Cotangent& cotangent : cotangents) values.push_back(cotangent.value);
  return values;
}

void add_to(Cotangent& total, const Cotangent& more, const Shape& shape, bool keeps_reach) {
  const auto is_by_zeros = [](const Cotangent& flow) {
    return flow.reach.defined() && &flow.reach.state() == &flow.value.state();
  };
  const Tensor value = with_shape(more.value, shape);
  Tensor reach;
  if (keeps_reach && more.reach.defined()) reach = is_by_zeros(more) ? value : with_shape(more.reach, shape);
  if (!total.defined()) {
    total = {value, reach, more.is_exact};
  } else if (!reach.defined() || !total.reach.defined()) {
    total = {total.value + value};
  } else if (total.is_exact || more.is_exact) {
    total = {total.value + value, abs(total.reach) + abs(reach), total.is_exact && more.is_exact};
  } else {
    total = by_its_zeros(total.value + value);
  }
}

}  // namespace weft::detail
