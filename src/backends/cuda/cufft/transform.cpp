#include "backends/cuda/cufft/transform.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/cufft/api.hpp"
#include "backends/cuda/driver/lazy_library.hpp"

namespace weft::cuda {
namespace {

using Form = ir::calls::Fourier::Form;

ToolkitLibrary fourier_library() {
  return {.title = "cuFFT", .stem = "cufft", .package = "nvidia-cufft", .major_lag = 1};
}

// Its addresses are those of the input, the output and the workspace.
class Transform final : public LibraryKernel {
 public:
  Transform(const Cufft& library, const ir::calls::Fourier& kind) : library_(library), kind_(kind) {
    library.create(&plan_);
  }
  Transform(const Transform&) = delete;
  Transform& operator=(const Transform&) = delete;
  ~Transform() override { library_.destroy.status(plan_); }

  /// Gives the bytes of workspace that it needs.
  int64_t plan(const Type& input, const Type& output) {
    const bool is_wide = input.dtype == float64, to_real = kind_.form == Form::to_real;
    const bool is_real = to_real || kind_.form == Form::from_real;
    const int type = to_real   ? (is_wide ? ft::to_real64 : ft::to_real32)
                     : is_real ? (is_wide ? ft::from_real64 : ft::from_real32)
                               : (is_wide ? ft::complex64 : ft::complex32);
    long long length = kind_.length;
    const long long signals = (to_real ? output : input).size() / (is_real ? length : 2 * length);
    size_t own_bytes = 0;
    library_.set_own_workspace(plan_, 0);
    library_.make_plan(plan_, 1, &length, nullptr, 1, 0, nullptr, 1, 0, type, signals, &own_bytes);
    // A transform to real numbers destroys its input.
    copied_bytes_ = to_real ? input.bytes() : 0;
    return round_up(copied_bytes_, 256) + std::max<int64_t>(static_cast<int64_t>(own_bytes), 256);
  }

  void launch(cu::Stream stream, std::span<std::byte* const> addresses) const override {
    if (copied_bytes_ > 0)
      driver().copy(cu::address(addresses[2]), cu::address(addresses[0]), copied_bytes_, stream);
    library_.set_stream(plan_, stream);
    library_.set_workspace(plan_, addresses[2] + round_up(copied_bytes_, 256));
    const bool is_forward = kind_.form == Form::forward || kind_.form == Form::from_real;
    library_.execute(plan_, addresses[copied_bytes_ > 0 ? 2 : 0], addresses[1],
                     is_forward ? -ft::backward : ft::backward);
  }

  std::string description() const override {
    return fmt::format("cuFFT: signals of length {}", kind_.length);
  }

 private:
  const Cufft& library_;
  ir::calls::Fourier kind_;
  ft::Plan plan_ = 0;
  int64_t copied_bytes_ = 0;
};

class FourierSupplier final : public Supplier {
 public:
  explicit FourierSupplier(const Context& context) : library_(context, fourier_library()) {}

  // For short signals the definition is one small product, which fuses with its neighbours.
  bool bids(const ir::Operation& operation, const compiler::Numerics& /*numerics*/) override {
    const auto* kind = operation.call_to<ir::calls::Fourier>();
    return kind != nullptr && kind->length > 16 && operation.inputs[0].size() > 0 &&
           library_.get() != nullptr;
  }

  std::string title(const Job& job) override {
    return fmt::format("{}, {}", job.operation->call()->name(), library_.get()->path);
  }
  std::vector<std::string> candidates(const Job& /*job*/) override { return {"cufft"}; }
  bool worth_timing(const Job& /*job*/) override { return false; }

  std::optional<Routine> prepare(const Job& job, const std::string& /*name*/) override {
    if (std::ranges::min(job.alignments) < 2 * itemsize(job.type_at(0).dtype)) return std::nullopt;
    try {
      const auto transform =
          std::make_shared<Transform>(*library_.get(), *job.operation->call_to<ir::calls::Fourier>());
      return library_routine(transform, {0, 1}, transform->plan(job.type_at(0), job.type_at(1)));
    } catch (const DeviceError& error) {
      write_log("cuFFT refused a transform: {}", error.what());
      return std::nullopt;
    }
  }

 private:
  LazyLibrary<Cufft> library_;
};

}  // namespace

Found find_cufft(const Card& card) {
  return find_library(fourier_library(), card,
                      [](const std::string&, int major) { return std::to_string(major); });
}

std::unique_ptr<Supplier> make_fourier_supplier(const Context& context) {
  return std::make_unique<FourierSupplier>(context);
}

}  // namespace weft::cuda
