// One launch of a program, in the form that a stream or a graph takes.
#pragma once

#include <memory>
#include <span>

#include "backends/cuda/driver/kernels.hpp"
#include "core/pool.hpp"

namespace weft::cuda {

using Slots = std::span<std::byte* const>;

/// The slot of scratch memory, which all steps of all programs share. It keeps nothing between Routines.
inline constexpr int workspace_slot = -2;

/// Work that a library queues, or any other that is not one kernel with our parameters.
class LibraryKernel {
 public:
  virtual ~LibraryKernel() = default;
  /// Takes the addresses of its step's places. The stream may be recording a graph, so this must neither wait
  /// nor allocate. Launches take turns.
  virtual void launch(cu::Stream stream, std::span<std::byte* const> addresses) const = 0;
  virtual std::string description() const = 0;
  /// Otherwise `launch` may do both, and its program runs without a graph.
  virtual bool can_be_recorded() const { return true; }
};

/// A library would not launch its kernel.
struct Refusal : DeviceError {
  Refusal(const std::string& reason, size_t refused) : DeviceError(reason), candidate(refused) {}
  size_t candidate;
};

/// A kernel with the parameters of a gpu::Source, or a library's, or in a graph only a mark of the time.
struct Step {
  std::shared_ptr<const LoadedKernel> kernel;
  std::shared_ptr<const LibraryKernel> library;
  std::vector<compiler::Place> places;
  /// The kernel was built with `dependent_launch`, so a graph starts it while the one before it still runs.
  bool starts_early = false;
  int64_t repeats = 1;                // of a persistent kernel, in each run of the program
  bool backwards = false;             // for a reversible kernel
  std::shared_ptr<Buffer> workspace;  // set when the step joins a Schedule
  cu::Event mark = nullptr;
  size_t candidate = 0;  // of a library's kernel: a hash of its job and its name

  std::byte* address(const compiler::Place& place, Slots slots) const;
  void launch(cu::Stream stream, Slots slots, cu::Address fault, int64_t repeats = 1) const;
};

/// Steps that together run an operation, or a program. An operation's slots are its inputs, then its outputs.
struct Routine {
  std::vector<Step> steps;
  int64_t workspace_bytes = 0;
  std::vector<size_t> launch_ends;  // of a program: where in `steps` each of its launches ends
};

/// A library's kernel that takes the addresses of some slots, and then that of its workspace.
Routine library_routine(std::shared_ptr<const LibraryKernel> kernel, const std::vector<int>& slots,
                        int64_t workspace_bytes);

/// A kernel step's parameters, laid out for the driver without allocating.
class KernelCall {
 public:
  /// The 4 KB that every card takes.
  static constexpr size_t most_parameters = 512;

  KernelCall(const Step& step, Slots slots, cu::Address fault, int64_t repeats = 1);
  KernelCall(const KernelCall&) = delete;
  KernelCall& operator=(const KernelCall&) = delete;

  const cu::KernelNode* node() const { return &node_; }

 private:
  std::array<uint64_t, most_parameters> values_;
  std::array<void*, most_parameters> pointers_;
  cu::KernelNode node_;
  std::array<cu::TensorMap, 2> maps_;
};

}  // namespace weft::cuda
