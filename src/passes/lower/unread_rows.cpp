#include "passes/lower/unread_rows.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/types/convert.h"
#include "ops/core/inference.h"
#include "ops/core/schema.h"
#include "passes/lower/row_demand.h"
#include "passes/rewriting/rules.h"

namespace lissom {
namespace {

/// The rows that a Gather or a Slice keeps along one axis.
struct Selection {
  Node* node = nullptr;
  int32_t axis = 0;
  Dim count;
  Shape numbers;        // a Gather's indices, or a Slice's start, end and step
  size_t position = 0;  // in a Slice's lists
  bool saves_products = false;
};

Shape integers_of(const Edge* constant) {
  return converted(constant->constant->tensor, ElementType::i64).values<const int64_t>();
}

/// A Slice's axes or steps may be omitted.
Shape list_of(const Node& node, size_t input) {
  return input < node.inputs.size() && node.inputs[input] ? integers_of(node.inputs[input]) : Shape();
}

/// Has no node unless the rows are likely to be few: selecting most of them would only add copies.
Selection selection_of(Node& node) {
  const bool gathers = node.type == "Gather";
  if ((!gathers && node.type != "Slice") || !node.domain.empty() || node.inputs.size() < 2) return {};
  const std::optional<Dims>&input = node.inputs[0]->inferred.dims, &result = node.outputs[0]->inferred.dims;
  const auto is_computed = [](const Edge* edge) { return edge && !edge->constant; };
  if (!input || !result || !node.inputs[0]->producer || std::ranges::any_of(node.inputs.from(1), is_computed))
    return {};
  const auto rank = static_cast<int64_t>(input->size());
  const auto is_few = [&](int64_t axis, Dim count, bool is_bounded) {
    const Dim length = (*input)[axis];
    return length.known() ? count.known() && count != 0 && count.value() <= length.value() / 2 : is_bounded;
  };
  const Shape first = integers_of(node.inputs[1]);
  if (gathers) {
    const auto axis = static_cast<int32_t>((node.integer("axis") + rank) % rank);
    if (!is_few(axis, std::ssize(first), first.size() == 1)) return {};
    return {&node, axis, std::ssize(first), first};
  }
  const Shape ends = list_of(node, 2), axes = list_of(node, 3), steps = list_of(node, 4);
  for (size_t i = 0; i < first.size(); ++i) {
    const auto axis = static_cast<int32_t>(axes.empty() ? static_cast<int64_t>(i) : (axes[i] + rank) % rank);
    const int64_t step = steps.empty() ? 1 : steps[i];
    if (step > 0 && is_few(axis, (*result)[axis], first[i] < 0 || (ends[i] >= 0 && ends[i] < INT32_MAX)))
      return {&node, axis, (*result)[axis], {first[i], ends[i], step}, i};
  }
  return {};
}

void forget_shapes(const Graph& fallback) {
  for (const auto& edge : fallback.edges) {
    if (!edge->constant) edge->inferred.dims.reset();
  }
  for (const auto& node : fallback.nodes) {
    if (node->unfused) forget_shapes(*node->unfused);
  }
}

/// Rebuilds a graph, with nodes that compute only the selected rows.
class Narrower {
 public:
  explicit Narrower(Graph& graph) : graph_(graph), is_narrow_(graph.edges.size()) {}

  void narrow(Node& node, const RowAxes& axes, const Selection& selection, int32_t axis) {
    Edge* const first = node.inputs[0];
    for (size_t i = 0; i < axes.size(); ++i) {
      Edge*& input = node.inputs[i];
      if (axes[i] == flattened_input) {
        input = flattened_rows(input, first, selection, axis);
      } else if (axes[i] != whole_input && !is_narrow_[input->id]) {
        input = rows(input, selection, axes[i]);
      }
    }
    if (node.type == "Reshape") {
      Shape target(axis + 1, 0);
      for (const Dim size : node.outputs[0]->inferred.dims->from(axis + 1)) target.push_back(size.value());
      node.inputs[1] = list(target);
      if (node.has("allowzero")) node.set({"allowzero", 0});
    }
    if (node.unfused) forget_shapes(*node.unfused);
    node.name = node.label();
    for (Edge* output : node.outputs) {
      if (!output) continue;
      is_narrow_[output->id] = true;
      output->name.clear();  // it is no longer the model's value of that name
      output->inferred.values.reset();
      (*output->inferred.dims)[axis] = selection.count;
    }
  }

  /// Makes the selecting node keep all the rows that now reach it.
  void keep_all(const Selection& selection) {
    Edges& inputs = selection.node->inputs;
    if (selection.node->type == "Gather") {
      Shape indices(selection.numbers.size());
      std::iota(indices.begin(), indices.end(), 0);
      inputs[1] = graph_.add_constant(Tensor::of<int64_t>(inputs[1]->constant->tensor.shape(), indices));
      return;
    }
    const int64_t neutral[] = {0, 0, INT64_MAX, 0, 1};
    for (const size_t input : {1, 2, 4}) {
      Shape numbers = list_of(*selection.node, input);
      if (numbers.empty()) continue;
      numbers[selection.position] = neutral[input];
      inputs[input] = list(numbers);
    }
  }

 private:
  Edge* list(const Shape& numbers) {
    return graph_.add_constant(Tensor::of<int64_t>({std::ssize(numbers)}, numbers));
  }

  Edge* add(const Selection& selection, std::string_view type, const Edges& inputs,
            const Attributes& attributes = {}) {
    Edge* output = graph_.add_edge();
    output->inferred = {.kind = ValueKind::tensor, .type = inputs[0]->inferred.type};
    Node* node = graph_.add_node(make_node(type, inputs, {output}, attributes));
    node->name = selection.node->label();
    return output;
  }

  Edge* rows(Edge* whole, const Selection& selection, int32_t axis) {
    const Shape& numbers = selection.numbers;
    Edges inputs{whole};
    Attributes attributes;
    if (selection.node->type == "Gather") {
      inputs.push_back(list(numbers));
      attributes.emplace_back("axis", int64_t{axis});
    } else {
      for (const int64_t number : {numbers[0], numbers[1], int64_t{axis}, numbers[2]})
        inputs.push_back(list({number}));
    }
    Edge* part = add(selection, selection.node->type, inputs, attributes);
    part->inferred.dims = whole->inferred.dims;
    if (part->inferred.dims) (*part->inferred.dims)[axis] = selection.count;
    return part;
  }

  /// Gives a matrix the leading axes of `like` while its rows are selected.
  Edge* flattened_rows(Edge* matrix, Edge* like, const Selection& selection, int32_t axis) {
    const Attributes zeros_are_sizes = {{"allowzero", 1}};
    Edge* leading = add(selection, "Shape", {like}, {{"end", -1}});
    leading->inferred.type = ElementType::i64;
    Edge* width = list({matrix->inferred.dims->back().value()});
    Edge* shape = add(selection, "Concat", {leading, width}, {{"axis", 0}});
    Edge* part = rows(add(selection, "Reshape", {matrix, shape}, zeros_are_sizes), selection, axis);
    return add(selection, "Reshape", {part, list({-1, matrix->inferred.dims->back().value()})});
  }

  Graph& graph_;
  std::vector<bool> is_narrow_;  // by Edge::id
};

}  // namespace

void skip_unread_rows(Graph& graph) {
  struct Step {
    Demand demand;
    RowAxes axes;
    int32_t own_selection = Demand::none;
  };
  std::vector<Step> steps(graph.nodes.size());
  std::vector<Selection> selections;
  Demands demands(graph);
  for (const Edge* output : graph.outputs) demands.add(output, {Demand::all});
  for (size_t i = steps.size(); i-- > 0;) {
    Node& node = *graph.nodes[i];
    Step& step = steps[i];
    for_each_subgraph(node, [](Graph& subgraph) { skip_unread_rows(subgraph); });
    if (Selection selection = selection_of(node); selection.node) {
      step.own_selection = static_cast<int32_t>(selections.size());
      demands.add(node.inputs[0], {step.own_selection, selection.axis});
      selections.push_back(std::move(selection));
      continue;
    }
    step.demand = demands.of(node);
    step.axes = demands.pass_through(node);
    if (!step.axes.empty() && (family_of(node) == Family::gemm || node.op->traits.cost == Cost::heavy))
      selections[step.demand.selection].saves_products = true;
  }
  if (std::ranges::none_of(selections, &Selection::saves_products)) return;

  note_use("unread-rows");
  Narrower narrower(graph);
  std::vector<std::unique_ptr<Node>> nodes = std::exchange(graph.nodes, {});
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    if (!step.axes.empty() && selections[step.demand.selection].saves_products)
      narrower.narrow(*nodes[i], step.axes, selections[step.demand.selection], step.demand.axis);
    if (step.own_selection >= 0 && selections[step.own_selection].saves_products)
      narrower.keep_all(selections[step.own_selection]);
    graph.nodes.push_back(std::move(nodes[i]));
  }
  graph.prune();
}

}  // namespace lissom
