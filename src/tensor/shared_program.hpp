// A compiled program, apart from the tensors and Variables that it runs on. Traces of the same form share it.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <span>

#include "compiler/pipeline.hpp"
#include "tensor/family.hpp"
#include "tensor/runner.hpp"
#include "weft/tensor.hpp"

namespace weft::detail {

/// All that a trace's program is made from.
struct ProgramSource {
  std::vector<int64_t> fixed;  // of the call
  ir::Graph graph;
  Device device;
  compiler::Options options;
  uint64_t shapes = 0;  // a hash of those of the arguments
  std::shared_ptr<Family> family;
};

class SharedProgram {
 public:
  using Pointer = std::shared_ptr<SharedProgram>;

  /// One of `known` that serves the source, or else a new one. A constant in which the source differs from
  /// a known program has changed, and will again, so the new program takes it as an input. So it does with
  /// those among `new_numbers`, for an earlier 0 or 1 has left no constant to compare with.
  static Pointer serving(const ProgramSource& source, std::span<const Pointer> known,
                         std::span<const double> new_numbers);

  SharedProgram(ProgramSource source, std::vector<bool> lifted);

  /// The inputs that follow those of a graph that it serves.
  Tensors tables_for(const ir::Graph& graph) const;

  /// Builds it, unless that is done; whether it was built now.
  bool build();
  /// For so many more runs. Sizes that keep coming back get kernels of their own here.
  Runner& runner(int64_t runs);
  std::string explain(const ir::Graph& traced, std::string_view stage) const;

 private:
  compiler::Options options(bool varying) const;

  ProgramSource source_;
  std::vector<bool> lifted_;  // for each of the graph's liftable constants

  bool sizes_vary_;

  std::mutex building_;
  std::optional<Runner> first_, exact_;
  std::atomic<Runner*> runner_ = nullptr;  // one of those, once it is built
  std::atomic<int64_t> recent_runs_ = 0;
  int64_t family_runs_ = 0;  // before those
};

}  // namespace weft::detail
