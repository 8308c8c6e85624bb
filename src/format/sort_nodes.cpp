#include "format/sort_nodes.h"

#include "base/check.h"

namespace lissom {

void sort_nodes(Graph& graph) {
  std::vector<std::unique_ptr<Node>> waiting = std::move(graph.nodes);
  graph.nodes.clear();
  graph.nodes.reserve(waiting.size());
  std::vector<size_t> producer_of(graph.edges.size());
  for (size_t i = 0; i < waiting.size(); ++i) {
    for (const Edge* output : waiting[i]->outputs) {
      if (output) producer_of[output->id] = i;
    }
  }

  // A depth-first search without recursion. A node is on the path once any of its inputs has been seen.
  std::vector<size_t> inputs_seen(waiting.size());
  SmallVector<size_t, 16> path;
  for (size_t root = 0; root < waiting.size(); ++root) {
    if (waiting[root]) path.push_back(root);
    while (!path.empty()) {
      const size_t index = path.back();
      const Node& node = *waiting[index];
      if (inputs_seen[index] == node.inputs.size()) {
        graph.nodes.push_back(std::move(waiting[index]));
        path.pop_back();
        continue;
      }
      const Edge* input = node.inputs[inputs_seen[index]++];
      if (!input || !input->producer || !waiting[producer_of[input->id]]) continue;
      if (inputs_seen[producer_of[input->id]]) {
        fail(ErrorCode::invalid_graph, "the graph has a cycle: the value '{}' depends on itself",
             input->name);
      }
      path.push_back(producer_of[input->id]);
    }
  }
}

}  // namespace lissom
