// LAPACK and BLAS, opened at run time. Without them, factorisations run as their definitions.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "core/library.hpp"
#include "weft/dtype.hpp"

namespace weft::cpu::lapack {

/// Prefers this file to the system's, if it is named before the first factorisation.
void offer(std::string file);

/// A Fortran routine. Each argument goes by its address. An int64 serves for 32-bit integers too, which are
/// its first half.
class Routine {
 public:
  explicit Routine(void* address = nullptr) : address_(address) {}

  template <class... Args>
  void operator()(const Args&... args) const {
    // The length of each string follows the last argument.
    using Function = void (*)(std::conditional_t<true, const void*, Args>..., size_t, size_t, size_t, size_t);
    reinterpret_cast<Function>(address_)(address_of(args)..., 1, 1, 1, 1);
  }

 private:
  template <class T>
  static const void* address_of(const T& argument) {
    if constexpr (std::is_pointer_v<T>) {
      return argument;
    } else {
      static_assert(std::is_same_v<T, int64_t> || std::is_same_v<T, char>);
      return &argument;
    }
  }

  void* address_;
};

/// Those for one type of element. For a complex type, orgqr is ungqr and syevd is heevd.
struct Routines {
  Routine potrf, getrf, trsm, geqrf, orgqr, syevd, gesdd;
};

struct Api {
  /// Raises DeviceError if the file is no LAPACK.
  explicit Api(const std::string& file);
  const Routines& routines(DType dtype) const;

  std::string file;
  DType integer = int32;

 private:
  std::array<Routines, 4> routines_;
};

/// Null if there is none, or if WEFT_LAPACK is 0.
const Api* find_api();

}  // namespace weft::cpu::lapack
