#include "backends/cuda/cusolver/solver.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "backends/cuda/cusolver/api.hpp"
#include "backends/cuda/driver/lazy_library.hpp"
#include "ir/matrices.hpp"

namespace weft::cuda {
namespace {

using Method = ir::calls::Factorisation::Method;

ToolkitLibrary solver_library() {
  return {.title = "cuSOLVER", .stem = "cusolver", .package = "nvidia-cusolver", .major_lag = 1};
}

struct LoadedSolver {
  explicit LoadedSolver(const std::string& path) : path(path) {
    for (const char letter : {'S', 'D', 'C', 'Z'}) types.emplace_back(path, letter);
    types[0].create(&handle);
    types[0].create_blas(&blas);
  }

  const Cusolver& of(DType dtype) const {
    return types[(is_complex(dtype) ? 2 : 0) + (real_type(dtype) == float64 ? 1 : 0)];
  }

  std::string path;
  std::deque<Cusolver> types;
  dn::Handle handle = nullptr;
  dn::BlasHandle blas = nullptr;
};

// Its addresses are those of the inputs, the outputs and the workspace.
class MatrixAfterMatrix final : public LibraryKernel {
 public:
  MatrixAfterMatrix(const LoadedSolver& library, const Job& job)
      : library_(library),
        job_(job),
        kind_(job.operation->call_to<ir::calls::Factorisation>()),
        a_(ir::matrices_of(*job.operation).value()),
        api_(library.of(a_.dtype)),
        m_(static_cast<int>(a_.rows)),
        n_(static_cast<int>(a_.columns)),
        room_(room_needed()) {
    // The status, a vector, the library's own room, and a copy of the matrix for it to destroy.
    const int64_t size = itemsize(a_.dtype);
    const bool copies = kind_ != nullptr && (kind_->method == Method::svd || !kind_->gives_vectors);
    const std::array<int64_t, 4> bytes{4, 5 * size * n_, size * room_, copies ? a_.bytes() : 0};
    for (size_t i = 0; i < bytes.size(); ++i) starts_[i + 1] = starts_[i] + round_up(bytes[i], 256);
  }

  int64_t workspace_bytes() const { return starts_.back(); }

  void launch(cu::Stream stream, std::span<std::byte* const> addresses) const override {
    kind_ != nullptr ? api_.set_stream(library_.handle, stream) : api_.set_blas_stream(library_.blas, stream);
    std::vector<std::byte*> at(addresses.begin(), addresses.end());
    for (int64_t matrix = 0; matrix < a_.count; ++matrix) {
      kind_ != nullptr ? factorise(stream, at) : substitute(stream, at);
      for (size_t slot = 0; slot + 1 < at.size(); ++slot) at[slot] += bytes_at(slot);
    }
  }

  std::string description() const override {
    return fmt::format("cuSOLVER: {} of {} matrices {} x {}", job_.operation->call()->name(), a_.count, m_,
                       n_);
  }

  // It waits for the card where it iterates, and may allocate anywhere.
  bool can_be_recorded() const override { return false; }

 private:
  int64_t bytes_at(size_t slot) const { return job_.type_at(slot).bytes() / a_.count; }
  int vectors() const { return kind_->gives_vectors ? dn::with_vectors : dn::values_only; }

  /// The library works in place.
  static std::byte* copied(std::byte* to, const std::byte* from, int64_t bytes, cu::Stream stream) {
    driver().copy(cu::address(to), cu::address(from), bytes, stream);
    return to;
  }

  int room_needed() const {
    if (kind_ == nullptr) return 0;
    const dn::Handle handle = library_.handle;
    int room = 0, more = 0;
    switch (kind_->method) {
      case Method::cholesky: api_.potrf_room(handle, dn::lower, n_, nullptr, n_, &room); break;
      case Method::lu: api_.getrf_room(handle, n_, n_, nullptr, n_, &room); break;
      case Method::qr:
        api_.geqrf_room(handle, m_, n_, nullptr, m_, &room);
        api_.orgqr_room(handle, m_, n_, n_, nullptr, m_, nullptr, &more);
        break;
      case Method::eigh:
        api_.syevd_room(handle, vectors(), dn::lower, n_, nullptr, n_, nullptr, &room);
        break;
      case Method::svd: api_.gesvd_room(handle, m_, n_, &room); break;
    }
    return std::max(room, more);
  }

  void factorise(cu::Stream stream, std::span<std::byte* const> at) const {
    const dn::Handle handle = library_.handle;
    std::byte *status = at.back(), *vector = status + starts_[1], *work = status + starts_[2],
              *copy = status + starts_[3];
    const auto input_in = [&](std::byte* place) { return copied(place, at[0], a_.bytes(), stream); };
    const bool both = kind_->gives_vectors;
    switch (kind_->method) {
      case Method::cholesky:
        return api_.potrf(handle, dn::lower, n_, input_in(at[1]), n_, work, room_, at[2]);
      case Method::lu: return api_.getrf(handle, n_, n_, input_in(at[1]), n_, work, at[2], status);
      case Method::qr:
        api_.geqrf(handle, m_, n_, input_in(at[2]), m_, vector, work, room_, status);
        return api_.orgqr(handle, m_, n_, n_, copied(at[1], at[2], a_.bytes(), stream), m_, vector, work,
                          room_, status);
      case Method::eigh:
        api_.syevd(handle, vectors(), dn::lower, n_, input_in(both ? at[2] : copy), n_, at[1], work, room_,
                   status);
        break;
      case Method::svd:
        api_.gesvd(handle, both ? 'S' : 'N', both ? 'S' : 'N', m_, n_, input_in(copy), m_, at[1],
                   both ? at[2] : nullptr, m_, both ? at[3] : nullptr, n_, work, room_, vector, status);
        break;
    }
    int unconverged = 0;
    driver().download(&unconverged, cu::address(status), sizeof unconverged, stream);
    driver().wait_for_stream(stream);
    if (unconverged != 0) driver().fill(cu::address(at[1]), 0xff, bytes_at(1), stream);  // NaN
  }

  void substitute(cu::Stream stream, std::span<std::byte* const> at) const {
    static constexpr std::array<float, 2> narrow_one{1, 0};
    alignas(16) static constexpr std::array<double, 2> wide_one{1, 0};
    const void* one =
        real_type(a_.dtype) == float32 ? static_cast<const void*>(narrow_one.data()) : wide_one.data();
    const auto& kind = *job_.operation->call_to<ir::calls::TriangularSolve>();
    const auto columns = static_cast<int>(bytes_at(1) / (n_ * itemsize(a_.dtype)));
    api_.trsm(library_.blas, dn::on_the_left, kind.upper ? dn::upper : dn::lower,
              kind.adjoint ? dn::adjoint : dn::as_it_is,
              kind.unit_diagonal ? dn::unit_diagonal : dn::own_diagonal, n_, columns, one, at[0], n_,
              copied(at[2], at[1], bytes_at(1), stream), n_);
  }

  const LoadedSolver& library_;
  Job job_;
  const ir::calls::Factorisation* kind_;  // null for a solve
  ir::Matrices a_;
  const Cusolver& api_;
  int m_, n_, room_;
  std::array<int64_t, 5> starts_{};  // in the workspace
};

class MatrixSupplier final : public Supplier {
 public:
  explicit MatrixSupplier(const Context& context) : library_(context, solver_library()) {}

  bool bids(const ir::Operation& operation, const compiler::Numerics& /*numerics*/) override {
    const std::optional<ir::Matrices> a = ir::matrices_of(operation);
    if (!a || a->columns < 16 || operation.inputs.back().size() == 0) return false;
    if (std::max(a->rows * a->columns, operation.inputs.back().size() / a->count) > INT32_MAX / 8)
      return false;
    // In microseconds. The definition takes one step for each column, but of all matrices at once.
    const auto count = static_cast<double>(a->count), steps = static_cast<double>(a->columns);
    const double definition = steps * (10 + 1.5e-6 * static_cast<double>(operation.inputs.back().bytes()));
    return count * (20 + steps) < definition && library_.get() != nullptr;
  }

  std::string title(const Job& job) override {
    return fmt::format("{}, {}", job.operation->call()->name(), library_.get()->path);
  }
  std::vector<std::string> candidates(const Job& /*job*/) override { return {"cusolver"}; }
  bool worth_timing(const Job& /*job*/) override { return false; }

  std::optional<Routine> prepare(const Job& job, const std::string& /*name*/) override {
    const int64_t pair_bytes = itemsize(ir::matrices_of(*job.operation).value().dtype);
    std::vector<int> slots(job.alignments.size());
    std::iota(slots.begin(), slots.end(), 0);
    for (const int slot : slots) {
      if (is_floating(job.type_at(slot).dtype) && job.alignments[slot] < pair_bytes) return std::nullopt;
    }
    try {
      const auto kernel = std::make_shared<MatrixAfterMatrix>(*library_.get(), job);
      return library_routine(kernel, slots, kernel->workspace_bytes());
    } catch (const DeviceError& error) {
      write_log("cuSOLVER refused {}: {}", job.operation->call()->name(), error.what());
      return std::nullopt;
    }
  }

 private:
  LazyLibrary<LoadedSolver> library_;
};

}  // namespace

Found find_cusolver(const Card& card) {
  return find_library(solver_library(), card,
                      [](const std::string&, int major) { return std::to_string(major); });
}

std::unique_ptr<Supplier> make_matrix_supplier(const Context& context) {
  return std::make_unique<MatrixSupplier>(context);
}

}  // namespace weft::cuda
