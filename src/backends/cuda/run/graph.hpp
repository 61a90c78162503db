#pragma once

#include "backends/cuda/driver/handles.hpp"
#include "backends/cuda/driver/queue.hpp"
#include "backends/cuda/run/step.hpp"

namespace weft::cuda {

/// Some runs of a program's steps, chained into one CUDA graph.
class StepGraph {
 public:
  StepGraph(Queue& queue, std::span<const Step> steps, int runs);

  int runs() const { return runs_; }
  /// The first call builds the graph. Later ones patch the nodes whose slots have moved. Needs a Queue::Turn.
  void launch(Slots slots);

 private:
  // The driver lets launches in flight finish.
  using OwnedGraph = std::unique_ptr<cu::GraphObject, ReleaseHandle>;

  void launch_unrecorded(Slots slots) const;
  void build(Slots slots);
  cu::Node append(const Step& step, Slots slots, bool follows_kernel);
  bool patch(size_t step, Slots slots);
  bool patch_moved(Slots slots);
  OwnedGraph capture(const Step& step, Slots slots) const;

  Queue& queue_;
  std::span<const Step> steps_;
  int runs_;
  bool can_be_recorded_;

  OwnedGraph graph_;  // an instance's nodes are named by those of its graph
  std::unique_ptr<cu::GraphExecObject, ReleaseHandle> instance_;
  std::vector<cu::Node> nodes_;    // run after run
  std::vector<std::byte*> slots_;  // those that the instance holds
};

}  // namespace weft::cuda
