// The stand-in driver: graphs, as far as they are chains.
#include <deque>

#include "device.hpp"

struct weft::cuda::cu::NodeObject {
  weft_emulator::Work work;
  bool is_kernel = false;
  size_t position = 0;
  std::vector<Node> dependencies;
};

struct weft::cuda::cu::GraphObject {
  std::deque<NodeObject> nodes;
};

struct weft::cuda::cu::GraphExecObject {
  std::vector<weft_emulator::Work> works;
};

namespace weft_emulator {
namespace {

cu::Node add_node(cu::Graph graph, Work work, bool is_kernel, std::vector<cu::Node> dependencies) {
  graph->nodes.push_back({std::move(work), is_kernel, graph->nodes.size(), std::move(dependencies)});
  return &graph->nodes.back();
}

std::vector<Work> works_of(cu::Graph graph) {
  std::vector<Work> works;
  std::vector<cu::Node> previous;
  for (cu::NodeObject& node : graph->nodes) {
    require(node.dependencies == previous, "a graph's node does not wait for just the one before it");
    works.push_back(node.work);
    previous = {&node};
  }
  return works;
}

Work in_order(std::vector<Work> works) {
  return [works = std::move(works)] {
    for (const Work& work : works) work();
  };
}

}  // namespace

cu::Graph make_chain(std::vector<Work> works) {
  auto* graph = new cu::GraphObject;
  std::vector<cu::Node> previous;
  for (Work& work : works) previous = {add_node(graph, std::move(work), true, previous)};
  return graph;
}

extern "C" {

int cuGraphCreate(cu::Graph* graph, unsigned) {
  return call([&] { *graph = make_chain({}); });
}

int cuGraphDestroy(cu::Graph graph) {
  return call([&] { delete graph; });
}

int cuGraphAddKernelNode_v2(cu::Node* node, cu::Graph graph, const cu::Node* after, size_t count,
                            const cu::KernelNode* launch) {
  return call_in_context(
      [&] { *node = add_node(graph, kernel_work(*launch), true, {after, after + count}); });
}

int cuGraphAddChildGraphNode(cu::Node* node, cu::Graph graph, const cu::Node* after, size_t count,
                             cu::Graph child) {
  return call([&] { *node = add_node(graph, in_order(works_of(child)), false, {after, after + count}); });
}

int cuGraphAddEventRecordNode(cu::Node* node, cu::Graph graph, const cu::Node* after, size_t count,
                              cu::Event event) {
  return call([&] { *node = add_node(graph, marking(event), false, {after, after + count}); });
}

int cuGraphAddDependencies_v2(cu::Graph, const cu::Node* from, const cu::Node* to, const cu::Edge* edges,
                              size_t count) {
  return call([&] {
    for (size_t i = 0; i < count; ++i) {
      const bool programmatic = edges != nullptr && edges[i].type == cu::programmatic_edge.type;
      require(!programmatic || (from[i]->is_kernel && to[i]->is_kernel),
              "a programmatic edge must join two kernels");
      to[i]->dependencies.push_back(from[i]);
    }
  });
}

int cuGraphInstantiateWithFlags(cu::GraphExec* instance, cu::Graph graph, unsigned long long) {
  return call_in_context([&] { *instance = new cu::GraphExecObject{works_of(graph)}; });
}

int cuGraphExecDestroy(cu::GraphExec instance) {
  return call([&] { delete instance; });
}

int cuGraphExecKernelNodeSetParams_v2(cu::GraphExec instance, cu::Node node, const cu::KernelNode* launch) {
  return call_in_context([&] {
    require(node->is_kernel, "the node is not a kernel");
    instance->works.at(node->position) = kernel_work(*launch);
  });
}

int cuGraphExecChildGraphNodeSetParams(cu::GraphExec instance, cu::Node node, cu::Graph child) {
  return call_in_context([&] {
    require(!node->is_kernel, "the node is not a child graph");
    instance->works.at(node->position) = in_order(works_of(child));
  });
}

int cuGraphLaunch(cu::GraphExec instance, cu::Stream stream) {
  return call_in_context([&] { enqueue(stream, in_order(instance->works)); });
}

}  // extern "C"
}  // namespace weft_emulator
