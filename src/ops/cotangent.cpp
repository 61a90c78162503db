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

Tensor reach_tensor(const Cotangent& flow, const Tensor& like) {
  if (flow.defined() && !flow.is_everywhere()) return flow.is_followed ? flow.reach : flow.value;
  return reinterpreted(filled(stored_type(type_of(like)), flow.defined() ? 1 : 0, placement_of(like)),
                       type_of(like));
}

Tensor either_reach(const Tensor& a, const Tensor& b) {
  const Type parts = stored_type(type_of(a));
  return reinterpreted(maximum(abs(reinterpreted(a, parts)), abs(reinterpreted(b, parts))), type_of(a));
}

void add_to(Cotangent& total, const Cotangent& more, const Type& type, bool keeps_reach) {
  Cotangent part{reinterpreted(more.value, type), {}, keeps_reach && more.is_followed};
  if (part.is_followed && more.reach.defined()) part.reach = reinterpreted(more.reach, type);
  if (!total.defined()) {
    total = part;
  } else if (!total.is_followed && !part.is_followed) {
    total = by_its_zeros(total.value + part.value);
  } else if (total.is_everywhere() || part.is_everywhere()) {
    total = {total.value + part.value};
  } else {
    const Tensor reach = either_reach(reach_tensor(total, total.value), reach_tensor(part, part.value));
    total = {total.value + part.value, reach};
  }
}

}  // namespace weft::detail
