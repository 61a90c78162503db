#include "backends/cuda/run/graph.hpp"

#include <algorithm>

#include "core/counters.hpp"

namespace weft::cuda {

StepGraph::StepGraph(Queue& queue, std::span<const Step> steps, int runs)
    : queue_(queue),
      steps_(steps),
      runs_(runs),
      can_be_recorded_(std::ranges::all_of(
          steps, [](const Step& step) { return !step.library || step.library->can_be_recorded(); })) {}

void StepGraph::launch_unrecorded(Slots slots) const {
  const cu::Stream stream = queue_.context().stream();
  try {
    for (int run = 0; run < runs_; ++run) {
      for (const Step& step : steps_)
        step.mark != nullptr ? driver().record_event(step.mark, stream)
                             : step.launch(stream, slots, queue_.fault());
    }
  } catch (const Refusal& refusal) {
    throw DeviceError(refusal.what());  // earlier steps have run, so the program must not start again
  }
  counters().launches += runs_ * std::ssize(steps_);
}

// A library does not say what it launches, so its launches are recorded.
StepGraph::OwnedGraph StepGraph::capture(const Step& step, Slots slots) const {
  const cu::Stream stream = queue_.context().capture_stream();
  cu::Graph recorded = nullptr;
  driver().begin_capture(stream, cu::relaxed_capture);
  try {
    step.launch(stream, slots, queue_.fault());
  } catch (...) {
    driver().end_capture.status(stream, &recorded);
    const OwnedGraph discarded(recorded);
    throw;
  }
  driver().end_capture(stream, &recorded);
  return OwnedGraph(recorded);
}

cu::Node StepGraph::append(const Step& step, Slots slots, bool follows_kernel) {
  const cu::Node* previous = nodes_.empty() ? nullptr : &nodes_.back();
  const size_t waits_for = previous != nullptr ? 1 : 0;
  cu::Node node = nullptr;
  if (step.mark != nullptr) {
    driver().add_event_node(&node, graph_.get(), previous, waits_for, step.mark);
    return node;
  }
  if (step.library) {
    driver().add_child_node(&node, graph_.get(), previous, waits_for, capture(step, slots).get());
    return node;
  }
  const KernelCall call(step, slots, queue_.fault());
  if (step.starts_early && follows_kernel) {
    driver().add_kernel_node(&node, graph_.get(), nullptr, 0, call.node());
    (*driver().add_edges)(graph_.get(), previous, &node, &cu::programmatic_edge, 1);
  } else {
    driver().add_kernel_node(&node, graph_.get(), previous, waits_for, call.node());
  }
  return node;
}

void StepGraph::build(Slots slots) {
  instance_.reset();
  nodes_.clear();
  cu::Graph graph = nullptr;
  driver().create_graph(&graph, 0);
  graph_.reset(graph);
  bool follows_kernel = false;
  for (int run = 0; run < runs_; ++run) {
    for (const Step& step : steps_) {
      nodes_.push_back(append(step, slots, follows_kernel));
      follows_kernel = step.kernel != nullptr;
    }
  }
  cu::GraphExec instance = nullptr;
  driver().instantiate(&instance, graph, 0);
  instance_.reset(instance);
  ++counters().graphs_built;
}

// False if the driver refuses, as it may when a library launches other kernels for the new addresses.
bool StepGraph::patch(size_t step, Slots slots) {
  const auto in_every_run = [&](const auto& patch_node, auto content) {
    for (size_t at = step; at < nodes_.size(); at += steps_.size()) {
      if (patch_node.status(instance_.get(), nodes_[at], content) != 0) return false;
    }
    return true;
  };
  if (steps_[step].library)
    return in_every_run(driver().patch_child_node, capture(steps_[step], slots).get());
  return in_every_run(driver().patch_kernel_node, KernelCall(steps_[step], slots, queue_.fault()).node());
}

bool StepGraph::patch_moved(Slots slots) {
  const auto has_moved = [&](const compiler::Place& place) {
    return place.slot != workspace_slot && slots[place.slot] != slots_[place.slot];
  };
  for (size_t step = 0; step < steps_.size(); ++step) {
    if (std::ranges::any_of(steps_[step].places, has_moved) && !patch(step, slots)) return false;
  }
  return true;
}

void StepGraph::launch(Slots slots) {
  if (!can_be_recorded_) return launch_unrecorded(slots);
  if (!instance_ || !std::ranges::equal(slots, slots_)) {
    try {
      if (!instance_ || !patch_moved(slots)) build(slots);
    } catch (...) {
      instance_.reset();  // it may be half patched
      throw;
    }
    slots_.assign(slots.begin(), slots.end());
  }
  driver().launch_graph(instance_.get(), queue_.context().stream());
  ++counters().launches;
}

}  // namespace weft::cuda
