#include "passes/ort_format/value_types.h"

#include <algorithm>
#include <deque>

#include "base/check.h"
#include "base/types/element_traits.h"
#include "graph/graph_copy.h"
#include "ops/core/schema.h"
#include "passes/rewriting/node_inference.h"

namespace lissom {
namespace {

ValueType tensor_of(ElementType element) { return {.kind = ValueKind::tensor, .element = element}; }

ValueType sequence_of(ValueType item) {
  return {.kind = ValueKind::sequence, .contained = std::make_shared<const ValueType>(std::move(item))};
}

/// The type of a tensor, or of the tensors in a sequence or a map, without a shape.
ValueType tensor_in(const ValueType& type) {
  return tensor_of(type.contained ? type.contained->element : type.element);
}

ValueType without_shapes(ValueType type) {
  type.shape.reset();
  if (type.contained) type.contained = std::make_shared<const ValueType>(without_shapes(*type.contained));
  return type;
}

bool is_whole(const ValueType& type) {
  if (type.kind == ValueKind::tensor) return type.element != ElementType::undefined;
  return type.kind != ValueKind::optional && type.contained && is_whole(*type.contained);
}

bool lacks_type(const Edge* edge) { return edge && edge->inferred.type == ElementType::undefined; }

/// Applies the node's rule as if its inputs of unknown rank had this one, and keeps the types, which do not
/// depend on that. Without a rank it keeps the shapes too.
void try_rule(const Node& node, std::optional<size_t> rank) {
  Node trial = node;
  std::deque<Edge> edges;
  for (Edge*& input : trial.inputs) {
    if (!input || input->inferred.dims || !rank) continue;
    input = &edges.emplace_back(*input);
    input->inferred.dims.emplace();
    while (input->inferred.dims->size() < *rank) input->inferred.dims->push_back(Dim::unknown());
  }
  for (Edge*& output : trial.outputs) {
    if (output) output = &edges.emplace_back();
  }
  try {
    infer(trial);
  } catch (const Error&) {
    return;
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!lacks_type(node.outputs[i])) continue;
    const Inferred& found = trial.outputs[i]->inferred;
    node.outputs[i]->inferred = rank ? Inferred{found.kind, found.type} : found;
  }
}

/// What the schema alone says: for a node whose rule objects to its shapes, in a branch that never runs.
ElementType constrained_type(const Node& node, size_t output) {
  std::vector<Inferred> inputs, outputs(node.outputs.size());
  for (const Edge* input : node.inputs) inputs.push_back(input ? input->inferred : Inferred());
  apply_type_constraints(node, inputs, outputs);
  return outputs[output].type;
}

}  // namespace

ValueType ValueTypes::of(const Edge& edge) const {
  if (const auto found = stated_.find(&edge); found != stated_.end()) return found->second;
  ValueType type = tensor_of(edge.inferred.type);
  if (!edge.inferred.dims) return type;
  type.shape.emplace();
  for (const Dim dim : *edge.inferred.dims) type.shape->push_back({.size = dim.known() ? dim.value() : -1});
  return type;
}

void ValueTypes::complete(Graph& graph, bool is_main) {
  for (size_t i = 0; i < graph.declared_inputs.size(); ++i) {
    if (is_main) assign(*graph.inputs[i], graph.declared_inputs[i].type);
    adopt_declaration(*graph.inputs[i], graph.declared_inputs[i].type);
  }
  for (const auto& node : graph.nodes) complete(*node);
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (graph.outputs[i]->producer) adopt_declaration(*graph.outputs[i], graph.declared_outputs[i].type);
  }
}

void ValueTypes::complete(const Node& node) {
  if (is_one_of(node, "Optional")) assign(*node.outputs[0], {.kind = ValueKind::optional});
  for_each_subgraph(node, [&](Graph& body) {
    describe_inputs(node, body);
    complete(body, false);
  });
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!lacks_type(node.outputs[i])) continue;
    if (const ValueType type = result_of(node, i); type.kind != ValueKind::none) {
      assign(*node.outputs[i], type);
      continue;
    }
    try_rule(node, std::nullopt);
    for (size_t rank = 0; rank <= 5 && lacks_type(node.outputs[i]); ++rank) try_rule(node, rank);
    assign(*node.outputs[i], tensor_of(lacks_type(node.outputs[i]) ? constrained_type(node, i)
                                                                   : node.outputs[i]->inferred.type));
  }
}

void ValueTypes::describe_inputs(const Node& node, Graph& body) {
  const size_t own = body.declared_inputs.size(), given = node.inputs.size() - node.capture_count;
  for (size_t i = own; i < body.inputs.size(); ++i) {
    const Edge& outer = *node.inputs[given + i - own];
    body.inputs[i]->constant = outer.constant;
    body.inputs[i]->inferred = outer.inferred;
    stated_[body.inputs[i]] = of(outer);
  }
  for (size_t i = 0; i < own; ++i) {
    // The first Scan has an input for the sequences' lengths before those of its body.
    const size_t position = node.type == "Scan" && node.opset < 9 ? i + 1 : i;
    const Edge* outer = position < given && node.domain.empty() ? node.inputs[position] : nullptr;
    const bool is_loop = node.type == "Loop";
    assign(*body.inputs[i], is_loop && i < 2 ? tensor_of(i == 0 ? ElementType::i64 : ElementType::boolean)
                            : !outer         ? body.declared_inputs[i].type
                            : is_loop        ? without_shapes(of(*outer))
                                             : tensor_in(of(*outer)));
  }
}

/// For the operators that pass on sequences, maps or the results of subgraphs. Of kind `none` for others.
ValueType ValueTypes::result_of(const Node& node, size_t output) const {
  const auto first = [&] { return without_shapes(of(*node.inputs[0])); };
  const auto returned = [&](const char* attribute, size_t position) {
    const Graph& body = node.graph(attribute);
    check(position < body.outputs.size(), "the subgraph of '{}' has too few outputs", node.label());
    return without_shapes(of(*body.outputs[position]));
  };
  if (is_one_of(node, "If")) return returned("then_branch", output);
  if (is_one_of(node, "Loop")) return returned("body", output + 1);
  if (is_one_of(node, "Scan")) return returned("body", output);
  if (is_one_of(node, "SequenceMap")) return sequence_of(returned("body", output));
  if (is_one_of(node, "Identity OptionalGetElement SequenceErase SequenceInsert")) return first();
  if (is_one_of(node, "ConcatFromSequence SequenceAt")) return tensor_in(first());
  if (is_one_of(node, "SequenceConstruct SplitToSequence")) return sequence_of(first());
  if (is_one_of(node, "SequenceEmpty"))
    return sequence_of(
        tensor_of(node.has("dtype") ? element_type_from(node.integer("dtype")) : ElementType::f32));
  if (node.domain != ml_domain) return {};
  if (node.type == "DictVectorizer") return tensor_in(first());
  if (node.type == "CastMap") {
    const std::string_view to = node.text("cast_to");
    return tensor_of(to == "TO_STRING"  ? ElementType::string
                     : to == "TO_INT64" ? ElementType::i64
                                        : ElementType::f32);
  }
  if (node.type != "ZipMap") return {};
  return sequence_of(
      {.kind = ValueKind::map,
       .element = node.texts("classlabels_strings").empty() ? ElementType::i64 : ElementType::string,
       .contained = std::make_shared<const ValueType>(tensor_of(ElementType::f32))});
}

void ValueTypes::assign(Edge& edge, const ValueType& type) {
  check(type.kind != ValueKind::optional, "the .ort format cannot hold '{}', which is an optional",
        edge.name);
  check(type.kind != ValueKind::sparse, "the .ort format cannot hold '{}', which is sparse", edge.name);
  check(is_whole(type), "the .ort format needs the type of '{}', which is not known before a run", edge.name);
  edge.inferred.kind = type.kind;
  if (type.kind == ValueKind::tensor) {
    edge.inferred.type = type.element;
  } else {
    stated_[&edge] = type;
  }
}

/// Declarations add the names of sizes, and give shape to the results of a loop that never runs.
void ValueTypes::adopt_declaration(const Edge& edge, const ValueType& declared) {
  ValueType type = of(edge);
  if (declared.kind != type.kind || !is_whole(declared)) return;
  if (type.kind != ValueKind::tensor) {
    type = declared;
  } else if (!type.shape) {
    type.shape = declared.shape;
  } else if (declared.shape && declared.shape->size() == type.shape->size()) {
    for (size_t axis = 0; axis < type.shape->size(); ++axis) {
      if ((*type.shape)[axis].size < 0) (*type.shape)[axis] = (*declared.shape)[axis];
    }
  }
  stated_[&edge] = std::move(type);
}

}  // namespace lissom
