#include "graph/graph.h"

#include <algorithm>
#include <utility>

namespace lissom {

Graph::Graph() = default;
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

Edge* Graph::add_edge(std::string_view edge_name) {
  auto edge = std::make_unique<Edge>();
  edge->name = edge_name;
  edge->id = static_cast<uint32_t>(edges.size());
  return edges.emplace_back(std::move(edge)).get();
}

Edge* Graph::add_constant(std::shared_ptr<Constant> constant, std::string_view edge_name) {
  Edge* edge = add_edge(edge_name);
  make_constant(*edge, std::move(constant));
  return edge;
}

Edge* Graph::add_constant(Tensor tensor) { return add_constant(Constant::of(std::move(tensor))); }

Node* Graph::add_node(Node node) {
  Node* added = nodes.emplace_back(std::make_unique<Node>(std::move(node))).get();
  for (Edge* input : added->inputs) {
    if (input) ++input->uses;
  }
  for (Edge* output : added->outputs) {
    if (output) output->producer = added;
  }
  return added;
}

void Graph::add_output(Edge* edge) {
  outputs.push_back(edge);
  ++edge->uses;
}

void Graph::prune() {
  for (const auto& edge : edges) {
    edge->uses = 0;
    edge->producer = nullptr;
  }
  for (Edge* output : outputs) ++output->uses;
  for (size_t i = nodes.size(); i-- > 0;) {
    Node* node = nodes[i].get();
    if (!node) continue;
    if (std::ranges::none_of(node->outputs, [](const Edge* edge) { return edge && edge->uses; })) {
      nodes[i].reset();
      continue;
    }
    for (Edge* input : node->inputs) {
      if (input) ++input->uses;
    }
    for (Edge* output : node->outputs) {
      if (output) output->producer = node;
    }
  }
  std::erase(nodes, nullptr);

  std::vector<bool> is_input(edges.size());
  for (const Edge* input : inputs) is_input[input->id] = true;
  std::erase_if(edges,
                [&](const auto& edge) { return !edge->uses && !edge->producer && !is_input[edge->id]; });
  for (size_t i = 0; i < edges.size(); ++i) edges[i]->id = static_cast<uint32_t>(i);
}

void make_constant(Edge& edge, std::shared_ptr<Constant> constant) {
  const LazyTensor& tensor = constant->tensor;
  edge.inferred = {.kind = ValueKind::tensor, .type = tensor.type(), .dims = to_dims(tensor.shape())};
  edge.producer = nullptr;
  edge.constant = std::move(constant);
}

void for_each_subgraph(const Node& node, FunctionRef<void(Graph&)> visit) {
  for (const Attribute& attribute : node.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<Graph>>(&attribute.content)) visit(**graph);
  }
}

}  // namespace lissom
