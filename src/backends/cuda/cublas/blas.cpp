#include "backends/cuda/cublas/blas.hpp"

#include <fmt/format.h>

#include <mutex>
#include <numeric>

#include "backends/cuda/cublas/cublaslt.hpp"
#include "backends/cuda/cublas/gemm.hpp"
#include "core/log.hpp"

namespace weft::cuda {
namespace {

// What NVIDIA recommends for its newest cards.
constexpr uint64_t most_workspace_bytes = 32 << 20;
constexpr int most_algorithms = 6;

ToolkitLibrary toolkit_library() { return {"cuBLASLt", "cublasLt", "nvidia-cublas"}; }

int element_type(DType dtype) {
  switch (dtype) {
    case float16: return lt::real16;
    case bfloat16: return lt::real_brain16;
    case float64: return lt::real64;
    default: return lt::real32;
  }
}

template <class Object>
using Owned = std::shared_ptr<std::remove_pointer_t<Object>>;

template <class Object, class... Parameters, class... Args>
Owned<Object> make(const Function<Object*, Parameters...>& create, const Function<Object>& destroy,
                   Args... args) {
  Object object = nullptr;
  create(&object, args...);
  return {object, [destroy](Object made) { destroy.status(made); }};
}

template <class Value, class Object>
void set(const CublasLt::Set<Object>& setter, const Owned<Object>& object, int attribute, Value value) {
  setter(object.get(), attribute, static_cast<const void*>(&value), sizeof value);
}

int64_t offset_bytes(const Gemm::Matrix& matrix) { return matrix.offset * itemsize(matrix.dtype); }

// Of the first element of every batch's matrix. The library itself allows for the leading dimension.
uint32_t alignment_of(const Gemm::Matrix& matrix, int of_operand) {
  const int64_t batch_bytes = matrix.batch_stride * itemsize(matrix.dtype);
  return static_cast<uint32_t>(std::gcd(std::gcd(offset_bytes(matrix), batch_bytes), of_operand));
}

struct LoadedBlas : CublasLt {
  explicit LoadedBlas(const std::string& path) : CublasLt(path) { create(&handle); }

  Function<> version = bind("cublasLtGetVersion");  // which comes in place of a status
  lt::Handle handle = nullptr;
};

// Its addresses are those of the left, right and output operands, of any bias, and of the workspace.
class Product final : public LibraryKernel {
 public:
  Product(const LoadedBlas& library, const Gemm& gemm)
      : library_(library),
        gemm_(gemm),
        operation_(make(library.create_operation, library.destroy_operation, arithmetic(),
                        is_double() ? lt::real64 : lt::real32)),
        left_(layout(gemm.left)),
        right_(layout(gemm.right)),
        out_(layout(gemm.out)) {
    set<int32_t>(library.set_operation, operation_, lt::transpose_left, gemm.left.transposed ? 1 : 0);
    set<int32_t>(library.set_operation, operation_, lt::transpose_right, gemm.right.transposed ? 1 : 0);
    if (gemm.bias) set<int32_t>(library.set_operation, operation_, lt::epilogue, lt::add_bias);
  }

  /// What the library's heuristics propose, the likeliest first.
  std::vector<lt::Heuristic> algorithms(const std::vector<int>& alignments) const {
    if (gemm_.bias && alignments[*gemm_.bias] < 16) return {};
    const auto preference = make(library_.create_preference, library_.destroy_preference);
    const auto prefer = [&](int attribute, auto value) {
      set(library_.set_preference, preference, attribute, value);
    };
    prefer(lt::max_workspace_bytes, most_workspace_bytes);
    prefer(lt::left_alignment, alignment_of(gemm_.left, alignments[gemm_.left.operand]));
    prefer(lt::right_alignment, alignment_of(gemm_.right, alignments[gemm_.right.operand]));
    prefer(lt::addend_alignment, alignment_of(gemm_.out, alignments.back()));
    prefer(lt::out_alignment, alignment_of(gemm_.out, alignments.back()));
    // Otherwise the parts of a split sum may be rounded to the half type before they are added.
    if (is_half(gemm_.out.dtype)) prefer(lt::reduction_schemes, lt::reduce_in_compute_type);

    std::vector<lt::Heuristic> found(most_algorithms);
    int count = 0;
    const int status =
        library_.suggest.status(library_.handle, operation_.get(), left_.get(), right_.get(), out_.get(),
                                out_.get(), preference.get(), most_algorithms, found.data(), &count);
    found.resize(status == 0 ? count : 0);
    std::erase_if(found, [](const lt::Heuristic& each) { return each.status != 0; });
    return found;
  }

  void use(const lt::Heuristic& algorithm) { chosen_ = algorithm; }

  void launch(cu::Stream stream, std::span<std::byte* const> addresses) const override {
    if (gemm_.bias) set(library_.set_operation, operation_, lt::bias_pointer, addresses[3]);
    static constexpr std::array<double, 2> doubles{0, 1};
    static constexpr std::array<float, 2> floats{0, 1};
    const auto number = [&](int value) -> const void* {
      if (is_double()) return &doubles[value];
      return &floats[value];
    };
    library_.matmul(library_.handle, operation_.get(), number(1), addresses[0] + offset_bytes(gemm_.left),
                    left_.get(), addresses[1] + offset_bytes(gemm_.right), right_.get(), number(0),
                    addresses[2], out_.get(), addresses[2], out_.get(), &chosen_.algorithm, addresses.back(),
                    chosen_.workspace_bytes, stream);
  }

  std::string description() const override { return "cuBLASLt: " + to_string(gemm_); }

 private:
  bool is_double() const { return gemm_.out.dtype == float64; }
  int arithmetic() const {
    if (is_double()) return lt::compute64;
    return gemm_.tf32 ? lt::compute_tf32 : lt::compute32;
  }

  Owned<lt::Layout> layout(const Gemm::Matrix& matrix) const {
    auto made = make(library_.create_layout, library_.destroy_layout, element_type(matrix.dtype), matrix.rows,
                     matrix.columns, matrix.leading);
    if (gemm_.batches > 1) {
      set(library_.set_layout, made, lt::batch_count, static_cast<int32_t>(gemm_.batches));
      set(library_.set_layout, made, lt::batch_stride, matrix.batch_stride);
    }
    return made;
  }

  const LoadedBlas& library_;
  Gemm gemm_;
  Owned<lt::Operation> operation_;
  Owned<lt::Layout> left_, right_, out_;
  lt::Heuristic chosen_;
};

class ProductSupplier final : public Supplier {
 public:
  explicit ProductSupplier(const Context& context) : context_(context) {}

  bool bids(const ir::Operation& operation, const compiler::Numerics& numerics) override {
    return as_large_gemm(operation, numerics).has_value() && library() != nullptr;
  }

  std::string title(const Job& job) override {
    return fmt::format("{}, cuBLASLt {}", to_string(gemm_of(job)), library()->version.status());
  }

  std::vector<std::string> candidates(const Job& job) override {
    const Gemm gemm = gemm_of(job);
    std::vector<std::string> names(propose(gemm, job).second.size());
    for (size_t i = 0; i < names.size(); ++i) names[i] = name_of(i);
    if (!job.eager && is_near_threshold(gemm)) names.emplace_back(generated_candidate);
    return names;
  }

  // A short eager product may never come again in the same shape.
  bool worth_timing(const Job& job) override {
    return !job.eager || gemm_of(job).multiplications() >= 1 << 29;
  }

  std::optional<Routine> prepare(const Job& job, const std::string& name) override {
    const Gemm gemm = gemm_of(job);
    std::vector slots{gemm.left.operand, gemm.right.operand, static_cast<int>(job.operation->inputs.size())};
    if (gemm.bias) slots.push_back(*gemm.bias);
    const auto [product, algorithms] = propose(gemm, job);
    for (size_t i = 0; i < algorithms.size(); ++i) {
      if (name != name_of(i)) continue;
      product->use(algorithms[i]);
      return library_routine(product, slots, static_cast<int64_t>(algorithms[i].workspace_bytes));
    }
    return std::nullopt;
  }

 private:
  static std::string name_of(size_t algorithm) { return fmt::format("cublaslt {}", algorithm); }
  static Gemm gemm_of(const Job& job) { return as_large_gemm(*job.operation, job.numerics).value_or(Gemm{}); }

  // No algorithms if the library does not know the types or the attributes.
  std::pair<std::shared_ptr<Product>, std::vector<lt::Heuristic>> propose(const Gemm& gemm, const Job& job) {
    try {
      const auto product = std::make_shared<Product>(*library(), gemm);
      return {product, product->algorithms(job.alignments)};
    } catch (const DeviceError& error) {
      write_log("cuBLASLt refused a {}: {}", to_string(gemm), error.what());
      return {};
    }
  }

  const LoadedBlas* library() {
    std::call_once(sought_, [&] {
      const Context::Scope scope(context_);
      find_library(toolkit_library(), context_.card(), [&](const std::string& path, int major) {
        library_ = std::make_unique<LoadedBlas>(path);
        return std::to_string(major);
      });
    });
    return library_.get();
  }

  const Context& context_;
  std::once_flag sought_;
  std::unique_ptr<LoadedBlas> library_;
};

}  // namespace

Found find_cublaslt(const Card& card) {
  return find_library(toolkit_library(), card,
                      [](const std::string&, int major) { return std::to_string(major); });
}

std::unique_ptr<Supplier> make_product_supplier(const Context& context) {
  return std::make_unique<ProductSupplier>(context);
}

}  // namespace weft::cuda
