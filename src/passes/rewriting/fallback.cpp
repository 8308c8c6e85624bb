#include "passes/rewriting/fallback.h"

#include <algorithm>
#include <utility>

namespace lissom {
namespace {

class Extractor {
 public:
  Extractor(std::span<Node* const> nodes, std::span<Edge* const> inputs) : nodes_(nodes) {
    for (Edge* input : inputs) {
      Edge* inner = graph_->inputs.emplace_back(graph_->add_edge());
      if (input && !input->constant) pair(input, inner);
    }
  }

  std::shared_ptr<Graph> finish() {
    Edge* result = inner_edge(nodes_[0]->outputs[0]);
    if (!result) return nullptr;
    graph_->add_output(result);
    return std::move(graph_);
  }

 private:
  Edge* pair(Edge* outer, Edge* inner) {
    inner->inferred = outer->inferred;
    outer_.push_back(outer);
    inner_.push_back(inner);
    return inner;
  }

  /// Copies the edge's producer after those of its inputs, which gives a topological order.
  Edge* inner_edge(Edge* edge) {
    const auto known = std::ranges::find(outer_, edge);
    if (known != outer_.end()) return inner_[known - outer_.begin()];
    if (edge->constant) return pair(edge, graph_->add_constant(edge->constant, edge->name));
    if (std::ranges::find(nodes_, edge->producer) == nodes_.end()) return nullptr;

    Node copy = *edge->producer;
    copy.name = edge->producer->label();
    for (Edge*& input : copy.inputs) {
      if (input && !(input = inner_edge(input))) return nullptr;
    }
    for (Edge*& output : copy.outputs) {
      if (output) output = pair(output, graph_->add_edge(output->name));
    }
    graph_->add_node(std::move(copy));
    return inner_edge(edge);
  }

  std::span<Node* const> nodes_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  SmallVector<Edge*, 32> outer_;
  SmallVector<Edge*, 32> inner_;
};

void add_inlined(Graph& graph, Node node, FallbackInliner& inliner, FunctionRef<bool(const Node&)> chosen) {
  if (node.unfused && chosen(node)) {
    for (Node& inner : inliner.nodes_of(node)) add_inlined(graph, std::move(inner), inliner, chosen);
  } else {
    graph.add_node(std::move(node));
  }
}

}  // namespace

bool is_self_contained(std::span<Node* const> nodes) {
  for (const Node* node : nodes) {
    for (const Edge* output : node->outputs) {
      if (!output || output == nodes[0]->outputs[0]) continue;
      int64_t inside = 0;
      for (const Node* reader : nodes) inside += std::ranges::count(reader->inputs, output);
      if (inside != output->uses) return false;
    }
  }
  return true;
}

int fusion_depth(const Node& node) {
  if (!node.unfused) return 0;
  int deepest = 0;
  for (const auto& inner : node.unfused->nodes) deepest = std::max(deepest, fusion_depth(*inner));
  return deepest + 1;
}

std::shared_ptr<Graph> extract_fallback(std::span<Node* const> nodes, std::span<Edge* const> inputs) {
  return Extractor(nodes, inputs).finish();
}

FallbackInliner::FallbackInliner(Graph& graph) : graph_(graph) {
  for (const auto& edge : graph.edges) {
    if (edge->constant) constants_.try_emplace(edge->constant.get(), edge.get());
  }
}

std::vector<Node> FallbackInliner::nodes_of(const Node& fused) {
  const Graph& fallback = *fused.unfused;
  std::vector<Edge*> outer(fallback.edges.size());
  for (size_t i = 0; i < fallback.inputs.size(); ++i) outer[fallback.inputs[i]->id] = fused.inputs[i];
  outer[fallback.outputs[0]->id] = fused.outputs[0];
  const auto translate = [&](Edge*& edge) {
    if (!edge) return;
    Edge*& copy = edge->constant ? constants_[edge->constant.get()] : outer[edge->id];
    if (!copy) {
      copy = graph_.add_edge(edge->name);
      copy->constant = edge->constant;
      copy->inferred = edge->inferred;
    }
    edge = copy;
  };
  std::vector<Node> nodes;
  for (const auto& inner : fallback.nodes) {
    Node& node = nodes.emplace_back(*inner);
    std::ranges::for_each(node.inputs, translate);
    std::ranges::for_each(node.outputs, translate);
  }
  return nodes;
}

void inline_fallbacks(Graph& graph, FunctionRef<bool(const Node&)> chosen) {
  bool any = false;
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [&](Graph& subgraph) { inline_fallbacks(subgraph, chosen); });
    any = any || (node->unfused && chosen(*node));
  }
  if (!any) return;
  FallbackInliner inliner(graph);
  for (const auto& node : std::exchange(graph.nodes, {}))
    add_inlined(graph, std::move(*node), inliner, chosen);
  graph.prune();
}

void inline_fallbacks(Graph& graph) {
  inline_fallbacks(graph, [](const Node&) { return true; });
}

}  // namespace lissom
