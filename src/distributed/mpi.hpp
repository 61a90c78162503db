// The part of MPI that we use. It is opened at run time, so that one build runs with or without it.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "core/library.hpp"

namespace weft::group {

/// Open MPI's handles are addresses and those of MPICH's family are ints. Either fits the low end of this.
using Handle = uintptr_t;

struct Mpi : dynamic::Functions {
  explicit Mpi(const std::string& file);

  /// Room for an MPI_Status.
  using Status = std::array<int64_t, 8>;
  static constexpr int thread_serialized = 2, thread_multiple = 3;

  template <class... Args>
  using Function = dynamic::Function<Args...>;

  Function<int*> initialized = bind("MPI_Initialized");
  Function<int*> finalized = bind("MPI_Finalized");
  Function<int*, char***, int, int*> init = bind("MPI_Init_thread");
  Function<int*> thread_level = bind("MPI_Query_thread");
  Function<> finalize = bind("MPI_Finalize");
  Function<Handle, Handle*> duplicate = bind("MPI_Comm_dup");
  Function<Handle, int*> rank = bind("MPI_Comm_rank");
  Function<Handle, int*> size = bind("MPI_Comm_size");

  /// These start an operation, and their last argument receives its request.
  Function<const void*, void*, int, Handle, Handle, Handle, Handle*> all_reduce = bind("MPI_Iallreduce");
  Function<const void*, int, Handle, void*, int, Handle, Handle, Handle*> all_gather = bind("MPI_Iallgather");
  Function<void*, int, Handle, int, Handle, Handle*> broadcast = bind("MPI_Ibcast");

  Function<Handle*, int*, Status*> test = bind("MPI_Test");
  bool has_finished(Handle& request) const;

  Handle world = constant("ompi_mpi_comm_world", 0x44000000);
  Handle byte = constant("ompi_mpi_byte", 0x4c00010d);
  Handle float32 = constant("ompi_mpi_float", 0x4c00040a);
  Handle float64 = constant("ompi_mpi_double", 0x4c00080b);
  Handle sum = constant("ompi_mpi_op_sum", 0x58000003);
  const void* in_place = nullptr;

 private:
  Handle constant(const char* open_mpi, Handle mpich) const;
};

/// Loads the launcher's MPI on first use. Raises DeviceError with the cause and the remedy.
const Mpi& mpi();

}  // namespace weft::group
