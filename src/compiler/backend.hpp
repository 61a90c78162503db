// What a back end implements. Every method may be called from several threads at once.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "compiler/program.hpp"
#include "core/pool.hpp"

namespace weft::compiler {

/// How a back end's kernel wants an operand of a named call.
struct Demand {
  std::vector<int> order;  // of the axes in memory, outermost first; empty for row-major
  /// An input may instead be any view whose innermost axis is contiguous and whose other strides and offset
  /// are multiples of 16 bytes.
  bool takes_views = false;
};

/// How a named call's operands divide into rows, if its kernel can take any block of them alone.
struct CallRows {
  int64_t count = 0;         // 0 if it cannot
  size_t shared_inputs = 0;  // how many of the last inputs every row reads whole
};

/// What the passes need to know about a device.
struct Target {
  /// How many blocks of threads run at once; 0 on a CPU. With blocks, launches are dear: rows and siblings
  /// are fused, long reductions are split and scatter-adds are sorted.
  int blocks = 0;
  int64_t shared_bytes = 0;  // that a block can have
  int largest_team = 1;      // of blocks that can reach each other's shared memory
  int vector_lanes = 0;      // of float32 on a CPU
  /// On a CPU: about how long a nest takes on one thread.
  std::function<double(const ir::OperationPtr&)> cycles;
  /// On a CPU, for a call that it bids for.
  std::function<CallRows(const ir::Operation&)> call_rows;

  /// Whether the back end has its own kernel for a named call or a loop, or a library's for a nest. Such an
  /// operation reaches it as it is. A call that it does not bid for is replaced by its definition.
  bool bids(const ir::Operation& operation) const { return bidder && bidder(operation, numerics); }
  std::function<bool(const ir::Operation&, const Numerics&)> bidder;
  /// For a call that it bids for: its inputs, then its outputs. With none, all are row-major. The kernel must
  /// work with the layouts that it then finds in `ir::layout_of`, row-major ones included.
  std::vector<Demand> demands(const ir::Operation& call) const {
    return demander ? demander(call, numerics) : std::vector<Demand>{};
  }
  std::function<std::vector<Demand>(const ir::Operation&, const Numerics&)> demander;

  Numerics numerics;  // of the program that is being compiled
};

/// A Program made ready for one device.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Queues `repeats` runs. Slots start on multiples of 16 bytes and may differ from call to call; nothing
  /// past a slot's elements may be touched. Threads that run at once on a CPU bring their own arenas.
  /// A CPU raises IndexError here, before any later launch; a GPU raises it at the next wait.
  virtual void run(std::span<std::byte* const> slots, int64_t repeats) = 0;

  /// Runs once and waits. Gives the seconds that each of the program's launches took.
  virtual std::vector<double> run_timed(std::span<std::byte* const> slots) = 0;

  /// What will run, for reading: generated source, or the kernels chosen.
  virtual std::string source() const = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const Target& target() const = 0;
  virtual Pool& pool() = 0;
  virtual std::unique_ptr<Executable> load(Program program) = 0;

  /// Queued; `host` may be reused as soon as this returns.
  virtual void upload(std::byte* to, const void* host, int64_t bytes) = 0;
  /// Waits, as `synchronize` does.
  virtual void download(void* host, const std::byte* from, int64_t bytes) = 0;
  /// Queued, within the device.
  virtual void copy(std::byte* to, const std::byte* from, int64_t bytes) = 0;

  /// Waits for all queued work. If an IndexFault was raised, clears it and throws.
  virtual void synchronize() = 0;
  /// Whether work that can raise an IndexFault was queued since the last wait.
  virtual bool has_unseen_checks() const = 0;
};

}  // namespace weft::compiler
