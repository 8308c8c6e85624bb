#include "graph_mutator.h"

#include <algorithm>

#include "base/check.h"
#include "base/types/convert.h"
#include "format/onnx/reader.h"
#include "format/onnx/writer.h"
#include "odd_values.h"
#include "ops/core/registry.h"
#include "ops/core/schema.h"
#include "target.h"

namespace lissom::fuzz {
namespace {

/// A model being changed. The default of an input is meanwhile a constant, whose edge is in `fed_`.
class Draft {
 public:
  Draft(std::string_view file, OddValues& odd) : model_(read_onnx_bytes(bytes_of(file))), odd_(odd) {
    Graph& graph = model_.graph;
    for (; !model_.input_defaults.empty(); model_.input_defaults.pop_back()) {
      graph.inputs.back()->constant = model_.input_defaults.back();
      fed_.push_back(graph.inputs.back());
      graph.inputs.pop_back();
      graph.declared_inputs.pop_back();
    }
  }

  void mutate() {
    Graph& graph = some_graph(model_.graph);
    check(!graph.nodes.empty() && !graph.edges.empty(), "nothing to change");
    Node& node = *odd_.among(graph.nodes);
    switch (odd_.below(16)) {
      case 0:
      case 1:
      case 2: return resize_everywhere();
      case 3: return retype_everywhere();
      case 4:
      case 5:
      case 6:
      case 7: return change(some_constant(graph).constant->tensor);
      case 8:
      case 9:
      case 10: return change_attribute(node);
      case 11:
      case 12: return rewire(graph, node);
      case 13: return replace_operator(node);
      case 14: return feed_or_fix(some_constant(model_.graph));
      default: return odd_.one_in(2) ? expose(odd_.among(model_.graph.edges).get()) : change_opset();
    }
  }

  void append(Draft& next) {
    Graph &graph = model_.graph, &tail = next.model_.graph;
    check(!graph.outputs.empty() && !tail.nodes.empty() && !tail.nodes[0]->inputs.empty(), "nothing to join");
    const Edge* replaced = odd_.one_in(2) ? tail.nodes[0]->inputs[0] : odd_.among(tail.nodes[0]->inputs);
    Edge* source = odd_.among(graph.outputs);
    if (odd_.one_in(2)) graph.outputs.clear(), graph.declared_outputs.clear();
    for (auto& edge : tail.edges) {
      edge->id = static_cast<uint32_t>(graph.edges.size());
      graph.edges.push_back(std::move(edge));
    }
    for (auto& node : tail.nodes) {
      std::ranges::replace(node->inputs, replaced, source);
      graph.nodes.push_back(std::move(node));
    }
    for (size_t i = 0; i < tail.inputs.size(); ++i) add_input(tail.inputs[i], tail.declared_inputs[i].type);
    for (Edge* output : tail.outputs) expose(output);
    fed_.insert(fed_.end(), next.fed_.begin(), next.fed_.end());
    model_.opsets.insert(model_.opsets.begin(), next.model_.opsets.begin(), next.model_.opsets.end());
  }

  std::string finish() {
    const size_t declaration = odd_.below(4);  // no rank, fixed sizes, free sizes, or some of each
    for (Edge* edge : fed_) {
      const Tensor& tensor = edge->constant->tensor;
      ValueType type{.kind = ValueKind::tensor, .element = tensor.type()};
      if (declaration > 0) type.shape.emplace();
      for (size_t i = 0; type.shape && i < tensor.rank(); ++i) {
        const bool fixed = declaration == 1 || (declaration == 3 && odd_.one_in(2));
        type.shape->push_back({.size = fixed ? tensor.shape()[i] : -1});
      }
      add_input(edge, type);
      model_.input_defaults.push_back(std::move(edge->constant));
    }
    for (size_t i = 0; i < model_.graph.inputs.size(); ++i) {
      model_.graph.declared_inputs[i].name = format_text("x{}", i);
    }
    for (size_t i = 0; i < model_.graph.outputs.size(); ++i) {
      model_.graph.declared_outputs[i] = {format_text("y{}", i)};
    }
    return write_onnx_bytes(model_);
  }

 private:
  Graph& some_graph(Graph& root) {
    std::vector<Graph*> inner;
    for (const auto& node : root.nodes)
      for_each_subgraph(*node, [&](Graph& each) { inner.push_back(&each); });
    return inner.empty() || odd_.one_in(2) ? root : some_graph(*odd_.among(inner));
  }

  Edge& some_constant(Graph& graph) {
    std::vector<Edge*> found;
    for (const auto& edge : graph.edges) {
      if (edge->constant) found.push_back(edge.get());
    }
    check(!found.empty(), "no constant");
    return *odd_.among(found);
  }

  void add_input(Edge* edge, const ValueType& type) {
    model_.graph.inputs.push_back(edge);
    model_.graph.declared_inputs.push_back({.type = type});
  }

  void expose(Edge* edge) {
    model_.graph.add_output(edge);
    model_.graph.declared_outputs.emplace_back();
  }

  void feed_or_fix(Edge& edge) {
    if (std::erase(fed_, &edge) == 0) fed_.push_back(&edge);
  }

  void change_opset() { odd_.among(model_.opsets).version = static_cast<int>(1 + odd_.below(29)); }

  /// Sizes that are equal usually have to be, so the model is likely to stay valid.
  void resize_everywhere() {
    const Shape before = some_constant(model_.graph).constant->tensor.shape(), after = odd_.shape(before);
    for (const auto& edge : model_.graph.edges) {
      if (!edge->constant) continue;
      LazyTensor& tensor = edge->constant->tensor;
      Shape shape = tensor.shape() == before ? after : tensor.shape();
      for (size_t i = 0; before.size() == after.size() && i < before.size(); ++i) {
        if (before[i] != 1) std::ranges::replace(shape, before[i], after[i]);
      }
      tensor = repeated(tensor, shape);
    }
  }

  void retype_everywhere() {
    const ElementType before = some_constant(model_.graph).constant->tensor.type(), after = odd_.type();
    for (const auto& edge : model_.graph.edges) {
      if (!edge->constant || edge->constant->tensor.type() != before) continue;
      LazyTensor& tensor = edge->constant->tensor;
      const bool numbers = types::numbers.contains(before) && types::numbers.contains(after);
      tensor = numbers ? converted(tensor, after) : odd_.tensor(after, tensor.shape());
    }
  }

  void change(Tensor& tensor) {
    tensor = odd_.one_in(16)  ? odd_.tensor(odd_.type(), tensor.shape())
             : odd_.one_in(3) ? repeated(tensor, odd_.shape(tensor.shape()))
                              : odd_.with_odd_element(tensor);
  }
  void change(LazyTensor& constant) {
    Tensor tensor = constant;
    change(tensor);
    constant = tensor;
  }
  void change(int64_t& number) { number = odd_.integer(number); }
  void change(float& number) { number = odd_.real(); }
  void change(std::shared_ptr<Graph>&) {}
  void change(ValueType& type) { type.element = odd_.type(); }
  void change(std::string& text) {
    if (text.empty() || odd_.one_in(4)) {
      text = odd_.text();
    } else {
      text[odd_.below(text.size())] = odd_.one_in(2) ? odd_.among(text) : static_cast<char>(odd_.below(128));
    }
  }
  template <class T>
  void change(std::vector<T>& list) {
    if (list.empty() || odd_.one_in(6)) {
      list.push_back(list.empty() ? T() : T(odd_.among(list)));
    } else if (odd_.one_in(6)) {
      list.erase(list.begin() + static_cast<ptrdiff_t>(odd_.below(list.size())));
    } else {
      change(odd_.among(list));
    }
  }

  void change_attribute(Node& node) {
    if (node.attributes.empty() || odd_.one_in(3)) add_attribute(node);
    check(!node.attributes.empty(), "no attribute");
    Attribute& attribute = odd_.among(node.attributes);
    if (odd_.one_in(12) && attribute.kind() != AttributeKind::graph) {
      attribute.is_default = true;  // so it is not written
    } else {
      std::visit([&](auto& content) { change(content); }, attribute.content);
    }
  }

  void add_attribute(Node& node) {
    const Operator* op = find_operator(node.domain, node.type);
    check(op && !schema_of(*op, node.opset).attributes.empty(), "no attribute to add");
    const AttributeRule& rule = odd_.among(schema_of(*op, node.opset).attributes);
    const size_t length = 1 + odd_.below(4);
    if (node.has(rule.name)) return;
    switch (rule.kind) {
      case AttributeKind::integer: return node.set({rule.name, odd_.integer()});
      case AttributeKind::real: return node.set({rule.name, odd_.real()});
      case AttributeKind::integers: return node.set({rule.name, Shape(length, odd_.integer())});
      case AttributeKind::reals: return node.set({rule.name, std::vector<float>(length, odd_.real())});
      case AttributeKind::texts: return node.set({rule.name, std::vector<std::string>(length, odd_.text())});
      case AttributeKind::tensor: return node.set({rule.name, odd_.tensor(odd_.type(), {1})});
      default: return;
    }
  }

  void rewire(Graph& graph, Node& node) {
    const size_t own = node.inputs.size() - node.capture_count;
    if (odd_.one_in(5)) {
      node.outputs.push_back(graph.add_edge());
      if (odd_.one_in(4)) std::ranges::reverse(node.outputs);
      if (&graph == &model_.graph) expose(graph.edges.back().get());
      return;
    }
    Edge* edge = odd_.one_in(6)   ? nullptr
                 : odd_.one_in(2) ? odd_.among(graph.edges).get()
                                  : graph.add_constant(odd_.tensor(odd_.type(), odd_.shape({})));
    if (own > 0 && (node.capture_count > 0 || !odd_.one_in(3))) {
      node.inputs[odd_.below(own)] = edge;
    } else if (node.capture_count == 0) {
      node.inputs.push_back(edge);
    }
  }

  /// Keeps the attributes that the new operator knows.
  void replace_operator(Node& node) {
    const auto operators = all_operators();
    const Operator& op = *odd_.among(operators);
    check(node.capture_count == 0, "it has subgraphs");
    node.type = op.name;
    node.domain = op.domain;
    const Schema& schema = schema_of(op, node.opset);
    std::erase_if(node.attributes, [&](const Attribute& attribute) {
      return std::ranges::count(schema.attributes, attribute.name, &AttributeRule::name) == 0;
    });
  }

  Model model_;
  OddValues& odd_;
  std::vector<Edge*> fed_;
};

}  // namespace

std::string mutated(std::string_view model, uint32_t seed) {
  OddValues odd(seed);
  Draft draft(model, odd);
  do succeeds([&] { draft.mutate(); });
  while (odd.one_in(2));
  return draft.finish();
}

std::string chained(std::string_view first, std::string_view second, uint32_t seed) {
  OddValues odd(seed);
  Draft draft(first, odd), next(second, odd);
  draft.append(next);
  return draft.finish();
}

}  // namespace lissom::fuzz
