#include "ort/editor/drafts.h"

#include <algorithm>
#include <utility>

#include "format/known_opsets.h"
#include "ort/editor/slots.h"

namespace lissom::ort {
namespace {

/// The one that ONNX Runtime gives the models that its editor makes.
constexpr int64_t draft_ir_version = 14;

DraftGraph& draft_of(OrtGraph* graph) {
  auto* draft = dynamic_cast<DraftGraph*>(graph);
  check(draft, "the graph is a provider's view: only one from CreateGraph can be edited");
  return *draft;
}

/// An array of objects to take over, each of which may occur only once.
template <class T>
std::span<T*> distinct(T** items, size_t count, const char* name) {
  const std::span<T*> list = array(items, count, name);
  for (size_t i = 0; i < count; ++i) {
    check(list[i], "{}[{}] is null", name, i);
    check(std::ranges::count(list.first(i), list[i]) == 0, "{}[{}] repeats an earlier entry", name, i);
  }
  return list;
}

void add_values(DraftNode& node, std::span<const char* const> names, Edges& edges,
                std::vector<const OrtValueInfo*>& values) {
  for (const char* name : names) {
    DraftValue* value =
        *name ? node.values.emplace_back(std::make_unique<DraftValue>(name, OrtTypeInfo())).get() : nullptr;
    edges.push_back(value ? &value->own : nullptr);
    values.push_back(value);
  }
}

/// Takes `given` over, in place of the graph's inputs or outputs. `role` marks them as such.
void replace_values(std::span<OrtValueInfo*> given, bool OrtValueInfo::* role,
                    std::vector<const OrtValueInfo*>& listed,
                    std::vector<std::unique_ptr<OrtValueInfo>>& owned) {
  for (const OrtValueInfo* value : given)
    check(value->is_loose, "the value '{}' already belongs to a graph", value->edge.name);
  std::vector<std::unique_ptr<OrtValueInfo>> taken(given.size());
  listed = std::vector<const OrtValueInfo*>(given.begin(), given.end());
  for (size_t i = 0; i < given.size(); ++i) {
    given[i]->is_loose = false;
    given[i]->*role = true;
    taken[i].reset(std::exchange(given[i], nullptr));
  }
  owned = std::move(taken);
}

}  // namespace

DraftValue::DraftValue(std::string_view name, OrtTypeInfo declared) : OrtValueInfo(own, std::move(declared)) {
  own.name = name;
}

DraftGraph::DraftGraph() : OrtGraph(own, own.graph) {
  own.ir_version = draft_ir_version;
  own.graph.name = "ModelEditorGraph";
}

void CreateValueInfo(const char* name, const OrtTypeInfo* type, OrtValueInfo** out) {
  check(*name, "a value needs a name");
  *out = new DraftValue(name, *type);
  (*out)->is_loose = true;
}

void CreateNode(const char* type, const char* domain, const char* name, const char* const* inputs,
                size_t input_count, const char* const* outputs, size_t output_count, OrtOpAttr** attributes,
                size_t attribute_count, OrtNode** out) {
  const std::span<OrtOpAttr*> given = distinct(attributes, attributes ? attribute_count : 0, "attributes");
  auto draft = std::make_unique<DraftNode>();
  Node& node = draft->own;
  node.type = type;
  node.domain = canonical_domain(domain);
  node.name = name;
  add_values(*draft, pointers(inputs, input_count, "inputs"), node.inputs, draft->inputs);
  add_values(*draft, pointers(outputs, output_count, "outputs"), node.outputs, draft->outputs);
  set_attributes(node, given);
  for (const Attribute& attribute : node.attributes) draft->attributes.push_back({attribute});
  for (OrtOpAttr*& attribute : given) delete std::exchange(attribute, nullptr);
  *out = draft.release();
}

void CreateGraph(OrtGraph** out) { *out = new DraftGraph; }

void SetGraphInputs(OrtGraph* graph, OrtValueInfo** inputs, size_t count) {
  replace_values(distinct(inputs, count, "inputs"), &OrtValueInfo::is_input, graph->inputs,
                 draft_of(graph).own_inputs);
}

void SetGraphOutputs(OrtGraph* graph, OrtValueInfo** outputs, size_t count) {
  replace_values(distinct(outputs, count, "outputs"), &OrtValueInfo::is_output, graph->outputs,
                 draft_of(graph).own_outputs);
}

void AddInitializerToGraph(OrtGraph* graph, const char* name, OrtValue* tensor, bool read_in_place) {
  DraftGraph& draft = draft_of(graph);
  check(*name, "an initializer needs a name");
  check(tensor->tensor().memory->on_host(), "the initializer '{}' is not in the host's memory", name);
  for (const auto& earlier : draft.own_initializers) {
    check(earlier->edge.name != name, "the graph already has an initializer '{}'", name);
    check(earlier->given.get() != tensor, "the tensor is already the initializer '{}'", earlier->edge.name);
  }
  auto initializer =
      std::make_unique<DraftInitializer>(name, OrtTypeInfo{tensor_type(tensor->type, tensor->shape)});
  make_constant(initializer->own, Constant::of(tensor->shared().tensor()));
  const bool borrows = initializer->edge.constant->tensor.data() == tensor->data;
  initializer->must_copy = borrows && !(read_in_place && tensor->is_plain_tensor());
  DraftInitializer& added = *draft.own_initializers.emplace_back(std::move(initializer));
  try {
    draft.initializers.push_back(&added);
  } catch (...) {
    draft.own_initializers.pop_back();
    throw;
  }
  added.given.reset(tensor);
}

void AddNodeToGraph(OrtGraph* graph, OrtNode* node) {
  DraftGraph& draft = draft_of(graph);
  check(!node->graph, "the node '{}' already belongs to a graph", node->node.label());
  draft.nodes.emplace_back().reset(node);
  node->graph = graph;
  node->id = draft.nodes.size() - 1;
}

void CreateModel(const char* const* domains, const int* versions, size_t count, OrtModel** out) {
  auto model = std::make_unique<OrtModel>();
  pointers(domains, count, "domains");
  array(versions, count, "versions");
  for (size_t i = 0; i < count; ++i) import_opset(model->opsets, canonical_domain(domains[i]), versions[i]);
  *out = model.release();
}

void AddGraphToModel(OrtModel* model, OrtGraph* graph) {
  DraftGraph& draft = draft_of(graph);
  check(!model->graph, "the model already has a graph");
  check(!draft.is_in_model, "the graph already belongs to a model");
  draft.own.opsets = model->opsets;
  draft.is_in_model = true;
  model->graph.reset(&draft);
}

void ReleaseModel(OrtModel* model) { delete model; }

}  // namespace lissom::ort
