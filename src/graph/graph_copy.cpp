#include "graph/graph_copy.h"

#include "base/text.h"

namespace lissom {

Edge* GraphCopy::operator()(const Edge* edge) {
  if (!edge) return nullptr;
  Edge*& copy = copies_[edge];
  if (!copy) {
    copy = target_.add_edge(edge->name);
    copy->constant = edge->constant;
    copy->inferred = edge->inferred;
  }
  return copy;
}

Node GraphCopy::translated(const Node& node) {
  Node copy = node;
  for (Edge*& input : copy.inputs) input = (*this)(input);
  for (Edge*& output : copy.outputs) output = (*this)(output);
  for (Attribute& attribute : copy.attributes) {
    if (auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute.content))
      *body = std::make_shared<Graph>(copy_of(**body));
  }
  return copy;
}

void GraphCopy::begin(const Graph& source) {
  target_.name = source.name;
  target_.declared_inputs = source.declared_inputs;
  target_.declared_outputs = source.declared_outputs;
  for (const Edge* input : source.inputs) target_.inputs.push_back((*this)(input));
}

void GraphCopy::end(const Graph& source) {
  for (const Edge* output : source.outputs) target_.add_output((*this)(output));
  target_.prune();
}

Graph copy_of(const Graph& graph) {
  Graph result;
  result.declared_types = graph.declared_types;
  GraphCopy copy(result);
  copy.begin(graph);
  for (const auto& node : graph.nodes) result.add_node(copy.translated(*node));
  copy.end(graph);
  return result;
}

bool is_one_of(const Node& node, std::string_view types) {
  return node.domain.empty() && has_word(types, node.type);
}

}  // namespace lissom
