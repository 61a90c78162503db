#include "backends/cuda/cudnn/suppliers.hpp"
#include "backends/cuda/cublas/blas.hpp"
#include "backends/cuda/cufft/transform.hpp"
#include "backends/cuda/cusolver/solver.hpp"
#include "backends/cuda/run/loops.hpp"
#include "backends/cuda/run/runtime.hpp"
#include "backends/cuda/run/tiles.hpp"

namespace weft::cuda {

std::vector<std::unique_ptr<Supplier>> make_suppliers(Runtime& runtime) {
  std::vector<std::unique_ptr<Supplier>> suppliers;
  Supplier& products = *suppliers.emplace_back(make_product_supplier(runtime.context));
  const auto cudnn = std::make_shared<dnn::LazySession>(runtime.context);
  suppliers.push_back(dnn::make_convolution_supplier(cudnn, products));
  suppliers.push_back(dnn::make_epilogue_supplier(cudnn));
  suppliers.push_back(
      dnn::make_attention_supplier(cudnn, runtime.context.card(), [&] { return runtime.target(); }));
  Supplier& loops = *suppliers.emplace_back(make_loop_supplier(runtime));
  suppliers.push_back(dnn::make_recurrent_supplier(cudnn, loops));
  suppliers.push_back(make_tile_supplier(runtime));
  suppliers.push_back(make_matrix_supplier(runtime.context));
  suppliers.push_back(make_fourier_supplier(runtime.context));
  return suppliers;
}

}  // namespace weft::cuda
