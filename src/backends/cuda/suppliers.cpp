#include "backends/cuda/blas.hpp"
#include "backends/cuda/runtime.hpp"

namespace weft::cuda {

std::vector<std::unique_ptr<Supplier>> make_suppliers(Runtime& runtime) {
  std::vector<std::unique_ptr<Supplier>> suppliers;
  suppliers.push_back(make_product_supplier(runtime.context));
  return suppliers;
}

}  // namespace weft::cuda
