// What a back end implements. Every method may be called from several threads at once.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "compiler/pipeline.hpp"
#include "core/pool.hpp"
#include "runtime/staging.hpp"

namespace weft::runtime {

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

  virtual compiler::Pipeline pipeline(const compiler::Numerics& numerics) const = 0;
  /// For reading: the kernels that would run, before they become source.
  virtual std::string kernels(const compiler::Program& program) const = 0;

  /// 0 on a CPU.
  virtual int multiprocessors() const { return 0; }
  virtual Pool& pool() = 0;
  virtual std::unique_ptr<Executable> load(compiler::Program program) = 0;

  /// Queued; `host` may be reused as soon as this returns.
  virtual void upload(std::byte* to, const void* host, int64_t bytes) = 0;
  /// Waits, as `synchronize` does.
  virtual void download(void* host, const std::byte* from, int64_t bytes) = 0;
  /// Queued, within the device.
  virtual void copy(std::byte* to, const std::byte* from, int64_t bytes) = 0;

  /// Null for a device that has none.
  virtual std::unique_ptr<StagingBuffer> make_staging_buffer() { return nullptr; }

  /// Waits for all queued work. If an IndexFault was raised, clears it and throws.
  virtual void synchronize() = 0;
  /// Whether work that can raise an IndexFault was queued since the last wait.
  virtual bool has_unseen_checks() const = 0;
};

}  // namespace weft::runtime
