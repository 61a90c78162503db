#include "backends/cpu/lapack/kernels.hpp"

#include <cmath>
#include <cstring>

#include "backends/cpu/lapack/api.hpp"
#include "backends/cpu/run/threads.hpp"
#include "core/check.hpp"
#include "core/number.hpp"
#include "ir/matrices.hpp"

namespace weft::cpu::lapack {
namespace {

using Method = ir::calls::Factorisation::Method;

/// A larger matrix is left to the library's own threads.
constexpr int64_t most_rows_on_one_thread = 64;

/// Consecutive arrays in a thread's scratch memory.
template <size_t Count>
std::array<std::byte*, Count> scratch_arrays(const int64_t (&bytes)[Count]) {
  int64_t total = 0;
  for (const int64_t each : bytes) total += round_up(each, 64);
  std::byte* next = scratch_memory(Scratch::own, total);
  std::array<std::byte*, Count> arrays;
  for (size_t i = 0; i < Count; next += round_up(bytes[i++], 64)) arrays[i] = next;
  return arrays;
}

class MatrixByMatrix final : public cpu::Routine {
 public:
  MatrixByMatrix(const PlacedNest& placed, Resources& resources)
      : placed_(placed),
        a_(ir::matrices_of(*placed.operation).value()),
        routines_(find_api()->routines(a_.dtype)) {
    const double cycles =
        static_cast<double>(a_.count) * (1000 + static_cast<double>(a_.bytes() * a_.columns));
    parts_ =
        resources.plan_parts(cycles, a_.rows > most_rows_on_one_thread
                                         ? 1
                                         : static_cast<int>(std::min<int64_t>(a_.count, resources.threads)));
  }

  void run(Table table) const override {
    run_parts(parts_, [&](int part) {
      for (int64_t i = part_start(a_.count, parts_, part); i < part_start(a_.count, parts_, part + 1); ++i)
        run_one({*this, table, i});
    });
  }

  std::string describe() const override {
    return fmt::format("{}: {}, {} thread(s)", placed_.operation->call()->name(), find_api()->file, parts_);
  }

 private:
  /// The operands of one matrix.
  struct Operands {
    int64_t input_bytes(size_t i) const {
      return owner.placed_.operation->inputs[i].bytes() / owner.a_.count;
    }
    const std::byte* input(size_t i) const {
      return owner.placed_.inputs[i].as<std::byte>(table) + matrix * input_bytes(i);
    }
    std::byte* output(size_t i) const {
      return owner.placed_.outputs[i].as<std::byte>(table) +
             matrix * (owner.placed_.operation->outputs[i].bytes() / owner.a_.count);
    }
    /// The library works in place.
    std::byte* copy_to(std::byte* place, size_t i = 0) const {
      return static_cast<std::byte*>(std::memcpy(place, input(i), input_bytes(i)));
    }

    const MatrixByMatrix& owner;
    Table table;
    int64_t matrix;
  };

  void run_one(const Operands& at) const {
    const auto* kind = placed_.operation->call_to<ir::calls::Factorisation>();
    if (kind == nullptr) return substitute(*placed_.operation->call_to<ir::calls::TriangularSolve>(), at);
    const int64_t m = a_.rows, n = a_.columns, size = itemsize(a_.dtype);
    int64_t info = 0;
    if (kind->method == Method::cholesky) {
      routines_.potrf('L', n, at.copy_to(at.output(0)), n, &info);
      store(at.output(1), int32, 0, integer_number(info));
    } else if (kind->method == Method::lu) {
      const auto [swaps] = scratch_arrays({8 * n});
      routines_.getrf(n, n, at.copy_to(at.output(0)), n, swaps, &info);
      convert_elements(swaps, find_api()->integer, at.output(1), int32, n);
    } else if (kind->method == Method::qr) {
      const int64_t room = block * n;
      const auto [scales, work] = scratch_arrays({n * size, room * size});
      routines_.geqrf(m, n, at.copy_to(at.output(1)), m, scales, work, room, &info);
      std::memcpy(at.output(0), at.output(1), a_.bytes());
      routines_.orgqr(m, n, n, at.output(0), m, scales, work, room, &info);
    } else if (!iterate(*kind, at)) {
      for (int64_t i = 0; i < n; ++i) store(at.output(0), real_type(a_.dtype), i, real_number(std::nan("")));
    }
  }

  void substitute(const ir::calls::TriangularSolve& kind, const Operands& at) const {
    static constexpr std::array<float, 2> narrow_one{1, 0};
    static constexpr std::array<double, 2> wide_one{1, 0};
    const void* one =
        real_type(a_.dtype) == float32 ? static_cast<const void*>(narrow_one.data()) : wide_one.data();
    const int64_t n = a_.rows, columns = at.input_bytes(1) / (n * itemsize(a_.dtype));
    routines_.trsm('L', kind.upper ? 'U' : 'L', kind.adjoint ? 'C' : 'N', kind.unit_diagonal ? 'U' : 'N', n,
                   columns, one, at.input(0), n, at.copy_to(at.output(0), 1), n);
  }

  /// Whether it converged. The workspaces are the least that LAPACK's manual allows, and room for blocks.
  bool iterate(const ir::calls::Factorisation& kind, const Operands& at) const {
    const int64_t m = a_.rows, n = a_.columns, size = itemsize(a_.dtype);
    const bool is_svd = kind.method == Method::svd, vectors = kind.gives_vectors;
    const int64_t room = (vectors ? (is_svd ? 4 : 2) * n * n : 0) + block * (m + 2 * n);
    const int64_t real_room = !kind.is_complex ? 0
                                               : 8 * n + (!vectors ? 0
                                                          : is_svd ? 5 * n * n + 2 * m * n
                                                                   : 2 * n * n);
    const int64_t integer_room = 8 * n;
    const auto [copy, work, reals, integers] =
        scratch_arrays({a_.bytes(), room * size, real_room * size / 2, 8 * integer_room});
    std::byte* values = at.output(0);
    std::byte* first = vectors ? at.output(1) : copy;
    int64_t info = 0;
    if (is_svd) {
      std::byte* second = vectors ? at.output(2) : copy;
      const auto run = [&](auto... last) {
        routines_.gesdd(vectors ? 'S' : 'N', m, n, at.copy_to(copy), m, values, first, m, second, n, last...,
                        &info);
      };
      kind.is_complex ? run(work, room, reals, integers) : run(work, room, integers);
    } else {
      const auto run = [&](auto... last) {
        routines_.syevd(vectors ? 'V' : 'N', 'L', n, at.copy_to(first), n, values, last..., &info);
      };
      kind.is_complex ? run(work, room, reals, real_room, integers, integer_room)
                      : run(work, room, integers, integer_room);
    }
    return info == 0;
  }

  static constexpr int64_t block = 64;

  PlacedNest placed_;
  ir::Matrices a_;
  const Routines& routines_;
  int parts_;
};

}  // namespace

bool bids_for(const ir::Operation& operation) {
  // The workspaces must be counted in 32 bits.
  const ir::Matrices a = ir::matrices_of(operation).value();
  const auto* kind = operation.call_to<ir::calls::Factorisation>();
  const bool iterates = kind != nullptr && (kind->method == Method::eigh || kind->method == Method::svd);
  return find_api() != nullptr &&
         (find_api()->integer == int64 || (iterates ? 8 * a.columns + 64 : 1) * a.rows < INT32_MAX);
}

RoutinePtr make_routine(const PlacedNest& placed, Resources& resources) {
  return std::make_unique<MatrixByMatrix>(placed, resources);
}

}  // namespace weft::cpu::lapack
