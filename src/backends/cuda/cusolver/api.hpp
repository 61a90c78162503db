// The part of cuSOLVER's interface that we use, and of cuBLAS, which it links.
#pragma once

#include <deque>
#include <string>

#include "backends/cuda/driver/driver.hpp"

namespace weft::cuda {

/// The libraries' own types and constants.
namespace dn {

using Handle = struct SolverObject*;
using BlasHandle = struct BlasObject*;

inline constexpr int lower = 0, upper = 1, on_the_left = 0, as_it_is = 0, adjoint = 2;
inline constexpr int own_diagonal = 0, unit_diagonal = 1, values_only = 0, with_vectors = 1;

}  // namespace dn

/// For one type of element. A matrix is followed by its leading dimension, and a workspace by its length.
struct Cusolver : Functions {
  /// `letter` is the type's: S, D, C or Z.
  Cusolver(const std::string& path, char letter) : Functions(path, describe), letter(letter) {}

  static std::string describe(const Library& /*library*/, int status) {
    return "status " + std::to_string(status);
  }

  /// Binds the name with the letter in place of "?". Complex types may have a name of their own.
  Binding typed(const char* real, const char* complex = nullptr) {
    std::string& name =
        names.emplace_back(complex != nullptr && (letter == 'C' || letter == 'Z') ? complex : real);
    name[name.find('?')] = letter;
    return bind(name.c_str());
  }

  char letter;
  std::deque<std::string> names;

  Function<dn::Handle*> create = bind("cusolverDnCreate");
  Function<dn::Handle, cu::Stream> set_stream = bind("cusolverDnSetStream");
  Function<dn::BlasHandle*> create_blas = bind("cublasCreate_v2");
  Function<dn::BlasHandle, cu::Stream> set_blas_stream = bind("cublasSetStream_v2");

  Function<dn::Handle, int, int, void*, int, int*> potrf_room = typed("cusolverDn?potrf_bufferSize");
  Function<dn::Handle, int, int, void*, int, void*, int, void*> potrf = typed("cusolverDn?potrf");
  Function<dn::Handle, int, int, void*, int, int*> getrf_room = typed("cusolverDn?getrf_bufferSize");
  Function<dn::Handle, int, int, void*, int, void*, void*, void*> getrf = typed("cusolverDn?getrf");
  Function<dn::Handle, int, int, void*, int, int*> geqrf_room = typed("cusolverDn?geqrf_bufferSize");
  Function<dn::Handle, int, int, void*, int, void*, void*, int, void*> geqrf = typed("cusolverDn?geqrf");
  Function<dn::Handle, int, int, int, const void*, int, const void*, int*> orgqr_room =
      typed("cusolverDn?orgqr_bufferSize", "cusolverDn?ungqr_bufferSize");
  Function<dn::Handle, int, int, int, void*, int, const void*, void*, int, void*> orgqr =
      typed("cusolverDn?orgqr", "cusolverDn?ungqr");
  Function<dn::Handle, int, int, int, const void*, int, const void*, int*> syevd_room =
      typed("cusolverDn?syevd_bufferSize", "cusolverDn?heevd_bufferSize");
  Function<dn::Handle, int, int, int, void*, int, void*, void*, int, void*> syevd =
      typed("cusolverDn?syevd", "cusolverDn?heevd");
  Function<dn::Handle, int, int, int*> gesvd_room = typed("cusolverDn?gesvd_bufferSize");
  Function<dn::Handle, signed char, signed char, int, int, void*, int, void*, void*, int, void*, int, void*,
           int, void*, void*>
      gesvd = typed("cusolverDn?gesvd");
  Function<dn::BlasHandle, int, int, int, int, int, int, const void*, const void*, int, void*, int> trsm =
      typed("cublas?trsm_v2");
};

}  // namespace weft::cuda
