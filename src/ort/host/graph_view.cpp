#include "ort/host/graph_view.h"

#include <algorithm>
#include <memory>

#include "ops/core/schema.h"
#include "ort/c_api/session.h"
#include "ort/compile_api/external_range.h"
#include "partition/partition_nodes.h"

namespace lissom::ort {

GraphView::GraphView(const Model& whole, const Graph& shown, const OrtNode* owner) : OrtGraph(whole, shown) {
  parent = owner;
  path = native_path(whole.path);
  const size_t own_inputs = graph.inputs.size() - (parent ? parent->node.capture_count : 0);
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (graph.inputs[i]->constant) continue;
    OrtValueInfo* value = value_of(graph.inputs[i]);
    (i < own_inputs ? value->is_input : value->is_capture) = true;
    if (i < own_inputs) inputs.push_back(value);
    if (i < graph.declared_inputs.size() && value->type.element == ElementType::undefined)
      value->type = {graph.declared_inputs[i].type};
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) add(*graph.nodes[i], i);
  for (const Edge* output : graph.outputs) {
    value_of(output)->is_output = true;
    outputs.push_back(value_of(output));
  }
}

GraphView::GraphView(const GraphView& larger, std::span<const OrtNode* const> chosen)
    : OrtGraph(larger.model, larger.graph) {
  parent = larger.parent;
  path = larger.path;
  std::vector<bool> is_chosen(graph.nodes.size());
  for (const OrtNode* node : chosen) {
    check(node->graph && &node->graph->graph == &graph, "the node '{}' belongs to another graph",
          node->node.name);
    is_chosen[node->id] = true;
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (is_chosen[i]) add(*graph.nodes[i], i);
  }
  const auto take_input = [&](const Edge* edge) {
    const auto found = values_.find(edge);
    if (found == values_.end() || edge->constant || found->second.producer || found->second.is_input) return;
    found->second.is_input = true;
    inputs.push_back(&found->second);
  };
  for (const OrtValueInfo* input : larger.inputs) take_input(&input->edge);
  for (const auto& node : nodes) {
    for (const Edge* input : node->node.inputs) take_input(input);
    for (const Edge* output : node->node.outputs) {
      OrtValueInfo* value = value_of(output);
      if (!value || value->readers.size() == output->uses) continue;
      value->is_output = true;
      outputs.push_back(value);
    }
  }
}

void GraphView::feed_constants() { inputs.insert(inputs.end(), initializers.begin(), initializers.end()); }

void GraphView::add(const Node& node, size_t id) {
  OrtNode& view = *nodes.emplace_back(std::make_unique<OrtNode>(node));
  view.graph = this;
  view.id = id;
  const size_t own_inputs = node.inputs.size() - node.capture_count;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    OrtValueInfo* value = value_of(node.inputs[i]);
    (i < own_inputs ? view.inputs : view.captures).push_back(value);
    if (value) value->readers.emplace_back(&view, i < own_inputs ? static_cast<int64_t>(i) : -1);
  }
  for (const Edge* output : node.outputs) {
    OrtValueInfo* value = value_of(output);
    if (value) value->producer = &view;
    if (value) value->producer_output = view.outputs.size();
    view.outputs.push_back(value);
  }
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.name.starts_with("__")) view.attributes.push_back({attribute});
    if (attribute.kind() == AttributeKind::graph)
      view.bodies.emplace_back(attribute.name.c_str(),
                               std::make_unique<GraphView>(model, node.graph(attribute.name), &view));
  }
}

OrtValueInfo* GraphView::value_of(const Edge* edge) {
  if (!edge) return nullptr;
  auto found = values_.find(edge);
  if (found != values_.end()) return &found->second;
  found = values_.try_emplace(edge, *edge, OrtTypeInfo{proven_type(edge->inferred)}).first;
  if (edge->constant) initializers.push_back(&found->second);
  // A plug-in looks for external data beside the model's file.
  if (edge->constant && !path.empty()) found->second.external = edge->constant->external.get();
  return &found->second;
}

namespace {

template <class Item>
void list_out(const std::vector<const Item*>& items, const Item** out, size_t room) {
  check_room(array(out, room, "the array").size(), items.size(), "the array");
  std::ranges::copy(items, out);
}

/// The model's, and those of the domains that placement adds.
std::vector<std::pair<const char*, int>> operator_sets(const Model& model) {
  std::vector<std::pair<const char*, int>> sets;
  for (const OpsetImport& import : model.opsets) {
    sets.emplace_back(import.domain.c_str(), import.version);
    if (import.domain.empty()) sets.emplace_back(channels_last_domain, import.version);
  }
  if (std::ranges::count(model.opsets, microsoft_domain, &OpsetImport::domain) == 0)
    sets.emplace_back(microsoft_domain, 1);
  return sets;
}

}  // namespace

void ValueInfo_GetValueNumConsumers(const OrtValueInfo* value, size_t* out) { *out = value->readers.size(); }
void ValueInfo_IsRequiredGraphInput(const OrtValueInfo* value, bool* out) { *out = value->is_input; }
void ValueInfo_IsOptionalGraphInput(const OrtValueInfo*, bool* out) { *out = false; }
void ValueInfo_IsGraphOutput(const OrtValueInfo* value, bool* out) { *out = value->is_output; }
void ValueInfo_IsConstantInitializer(const OrtValueInfo* value, bool* out) {
  *out = value->edge.constant != nullptr;
}
void ValueInfo_IsFromOuterScope(const OrtValueInfo* value, bool* out) { *out = value->is_capture; }

void ValueInfo_GetValueProducer(const OrtValueInfo* value, const OrtNode** node, size_t* output) {
  *node = value->producer;
  if (output) *output = value->producer_output;
}

void ValueInfo_GetValueConsumers(const OrtValueInfo* value, const OrtNode** nodes, int64_t* inputs,
                                 size_t room) {
  check_room(array(nodes, room, "nodes").size(), value->readers.size(), "nodes");
  array(inputs, room, "inputs");
  for (const auto& [node, input] : value->readers) {
    *nodes++ = node;
    *inputs++ = input;
  }
}

void ValueInfo_GetInitializerValue(const OrtValueInfo* value, const OrtValue** out) {
  *out = nullptr;
  Constant* constant = value->edge.constant.get();
  if (!constant) return;
  // Plug-ins read short ones in place, and copy weights, which therefore stay in their file.
  constexpr size_t longest_aligned = 64 << 10;
  if (constant->tensor.byte_size() <= longest_aligned) constant->align();
  if (!value->constant) value->constant.emplace(constant->tensor.get());
  *out = &*value->constant;
}

void ValueInfo_GetExternalInitializerInfo(const OrtValueInfo* value, OrtExternalInitializerInfo** out) {
  *out = value->external ? new OrtExternalInitializerInfo(*value->external) : nullptr;
}

void Graph_GetName(const OrtGraph* graph, const char** out) { *out = graph->graph.name.c_str(); }
void Graph_GetModelPath(const OrtGraph* graph, const ORTCHAR_T** out) { *out = graph->path.c_str(); }
void Graph_GetParentNode(const OrtGraph* graph, const OrtNode** out) { *out = graph->parent; }
void Graph_GetNumOperatorSets(const OrtGraph* graph, size_t* out) {
  *out = operator_sets(graph->model).size();
}
void Graph_GetNumInputs(const OrtGraph* graph, size_t* out) { *out = graph->inputs.size(); }
void Graph_GetNumOutputs(const OrtGraph* graph, size_t* out) { *out = graph->outputs.size(); }
void Graph_GetNumInitializers(const OrtGraph* graph, size_t* out) { *out = graph->initializers.size(); }
void Graph_GetNumNodes(const OrtGraph* graph, size_t* out) { *out = graph->nodes.size(); }

void Graph_GetOnnxIRVersion(const OrtGraph* graph, int64_t* out) {
  constexpr int64_t first_without_initializers_among_inputs = 4;
  *out = std::max(graph->model.ir_version, first_without_initializers_among_inputs);
}

void Graph_GetOperatorSets(const OrtGraph* graph, const char** domains, int64_t* versions, size_t room) {
  const auto sets = operator_sets(graph->model);
  check_room(room, sets.size(), "domains");
  for (const auto& [domain, version] : sets) {
    *domains++ = domain;
    *versions++ = version;
  }
}

void Graph_GetInputs(const OrtGraph* graph, const OrtValueInfo** out, size_t room) {
  list_out(graph->inputs, out, room);
}
void Graph_GetOutputs(const OrtGraph* graph, const OrtValueInfo** out, size_t room) {
  list_out(graph->outputs, out, room);
}
void Graph_GetInitializers(const OrtGraph* graph, const OrtValueInfo** out, size_t room) {
  list_out(graph->initializers, out, room);
}
void Graph_GetNodes(const OrtGraph* graph, const OrtNode** out, size_t room) {
  check_room(array(out, room, "the array").size(), graph->nodes.size(), "the array");
  for (const auto& node : graph->nodes) *out++ = node.get();
}

void Graph_GetModelMetadata(const OrtGraph* graph, OrtModelMetadata** out) {
  *out = new OrtModelMetadata{graph->model.metadata};
}

void Graph_GetGraphView(const OrtGraph* graph, const OrtNode** nodes, size_t count, OrtGraph** out) {
  const auto* larger = dynamic_cast<const GraphView*>(graph);
  check(larger, "a graph from the model editor has no views");
  *out = new GraphView(*larger, pointers(nodes, count, "nodes"));
}

void Node_GetId(const OrtNode* node, size_t* out) { *out = node->id; }
void Node_GetName(const OrtNode* node, const char** out) { *out = node->node.name.c_str(); }
void Node_GetOperatorType(const OrtNode* node, const char** out) { *out = node->node.type.c_str(); }
void Node_GetDomain(const OrtNode* node, const char** out) { *out = node->node.domain.c_str(); }
void Node_GetSinceVersion(const OrtNode* node, int* out) {
  *out = node->node.schema ? node->node.schema->since : 1;
}
void Node_GetGraph(const OrtNode* node, const OrtGraph** out) { *out = node->graph; }
void Node_GetNumInputs(const OrtNode* node, size_t* out) { *out = node->inputs.size(); }
void Node_GetNumOutputs(const OrtNode* node, size_t* out) { *out = node->outputs.size(); }
void Node_GetNumImplicitInputs(const OrtNode* node, size_t* out) { *out = node->captures.size(); }
void Node_GetNumAttributes(const OrtNode* node, size_t* out) { *out = node->attributes.size(); }
void Node_GetNumSubgraphs(const OrtNode* node, size_t* out) { *out = node->bodies.size(); }
void Node_GetInputs(const OrtNode* node, const OrtValueInfo** out, size_t room) {
  list_out(node->inputs, out, room);
}
void Node_GetOutputs(const OrtNode* node, const OrtValueInfo** out, size_t room) {
  list_out(node->outputs, out, room);
}
void Node_GetImplicitInputs(const OrtNode* node, const OrtValueInfo** out, size_t room) {
  list_out(node->captures, out, room);
}
void Node_GetAttributes(const OrtNode* node, const OrtOpAttr** out, size_t room) {
  check_room(array(out, room, "the array").size(), node->attributes.size(), "the array");
  for (const OrtOpAttr& attribute : node->attributes) *out++ = &attribute;
}

// The header promises null for a node that no provider has, but plug-ins count on the empty text.
void Node_GetEpName(const OrtNode* node, const char** out) {
  const Provider* provider = provider_of(node->node);
  *out = provider ? provider->name().c_str() : "";
}

void Node_GetAttributeByName(const OrtNode* node, const char* name, const OrtOpAttr** out) {
  *out = nullptr;
  for (const OrtOpAttr& attribute : node->attributes) {
    if (attribute.attribute.name == name) *out = &attribute;
  }
  const Schema* schema = node->node.schema;
  if (!*out && (!schema || std::ranges::count(schema->attributes, name, &AttributeRule::name) == 0))
    fail(static_cast<ErrorCode>(ORT_NOT_FOUND), "{} has no attribute '{}'", node->node.type, name);
}

void Node_GetSubgraphs(const OrtNode* node, const OrtGraph** out, size_t room, const char** names) {
  check_room(array(out, room, "the array").size(), node->bodies.size(), "the array");
  for (const auto& [name, body] : node->bodies) {
    *out++ = body.get();
    if (names) *names++ = name;
  }
}

void OpAttr_GetTensorAttributeAsOrtValue(const OrtOpAttr* attribute, OrtValue** out) {
  const auto* tensor = std::get_if<Tensor>(&attribute->attribute.content);
  check(tensor, "the attribute '{}' is no tensor", attribute->attribute.name);
  *out = new_copy(default_allocator(), *tensor);
}

}  // namespace lissom::ort
