#pragma once

#include "backends/cuda/cudnn/session.hpp"
#include "backends/cuda/run/supplier.hpp"

namespace weft::cuda::dnn {

/// For large convolutions and their gradients. `products` competes for those that are matrix products.
std::unique_ptr<Supplier> make_convolution_supplier(std::shared_ptr<LazySession> session, Supplier& products);

/// For a convolution with its bias, a residual and relu.
std::unique_ptr<Supplier> make_epilogue_supplier(std::shared_ptr<LazySession> session);

/// For scaled dot-product attention and its gradient, in half types.
std::unique_ptr<Supplier> make_attention_supplier(std::shared_ptr<LazySession> session, const Card& card,
                                                  std::function<gpu::Target()> target);

/// For a recurrent layer that no gradient passes through, unless `loops` can hold it in one kernel.
std::unique_ptr<Supplier> make_recurrent_supplier(std::shared_ptr<LazySession> session, Supplier& loops);

}  // namespace weft::cuda::dnn
