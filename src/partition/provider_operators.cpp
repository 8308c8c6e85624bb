#include "partition/provider_operators.h"

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ops/core/inference.h"
#include "ops/core/schema.h"
#include "partition/provider.h"

namespace lissom {
namespace {

// Kernels are chosen by the names of these constraints, and count on these defaults.
constexpr Operator known_operators[] = {
    {.name = "EPContext",
     .inputs = "inputs:tensors*",
     .outputs = "outputs:tensors+",
     .attributes =
         "embed_mode:int=1 main_context:int=1 max_size:int=0 ep_cache_context:string? source:string? "
         "ep_sdk_version:string? hardware_architecture:string? notes:string? "
         "onnx_model_filename:string? partition_name:string?"},
    {.name = "PagedAttention",
     .inputs =
         "query:T key:T? value:T? key_cache:T_CACHE value_cache:T_CACHE? cumulative_sequence_length:S "
         "past_seqlens:S block_table:S cos_cache:T? sin_cache:T? slot_mapping:S? head_sink:T? "
         "q_norm_weight:T? k_norm_weight:T? k_scale:T_KV_SCALE? v_scale:T_KV_SCALE? attention_metadata:S?",
     .outputs = "output:T key_cache_out:T_CACHE? value_cache_out:T_CACHE?",
     .types = "T=float16|bfloat16 T_CACHE=float16|bfloat16|int8|uint8|float8e4m3fn T_KV_SCALE=float S=int32",
     .attributes = "num_heads:int kv_num_heads:int do_rotary:int? is_causal:int=1 k_cache_dtype:string= "
                   "k_quant_type:string=NONE kv_cache_layout:string=SEPARATE local_window_size:int=-1 "
                   "qk_norm_epsilon:float? rotary_interleaved:int? rotary_offset:int? scale:float? "
                   "softcap:float? v_cache_dtype:string= v_head_size:int? v_quant_type:string=NONE"},
};

/// What one node keeps in `prepared`.
struct Declaration {
  const Operator* known = nullptr;
  Schema open_schema;  // if none is known
  std::vector<ValueType> outputs;
  // As in the file.
  std::vector<std::string> input_names;
  std::vector<bool> constant_inputs;
  std::vector<std::string> output_names;
};

const Declaration& declaration_of(const Node& node) {
  return *static_cast<const Declaration*>(node.prepared.get());
}

/// A declaration adds to what is proven, and never overrules it. The partition's results are checked against
/// the outcome.
Inferred completed(Inferred proven, const ValueType& declared) {
  if (declared.kind != ValueKind::tensor) return proven;
  proven.kind = ValueKind::tensor;
  if (proven.type == ElementType::undefined) proven.type = declared.element;
  if (proven.dims || !declared.shape) return proven;
  proven.dims.emplace();
  for (const Dimension& dimension : *declared.shape)
    proven.dims->push_back(dimension.size >= 0 ? Dim(dimension.size) : Dim::unknown());
  return proven;
}

void infer_declared(Inference& op) {
  const Declaration& declaration = declaration_of(op.node);
  // The rule of an operator in channels_last_domain is for the other layout.
  if (declaration.known && declaration.known->infer && op.node.domain != channels_last_domain)
    declaration.known->infer(op);
  for (size_t i = 0; i < op.output_count(); ++i) {
    const Inferred output = completed(op.inferred_outputs(i), declaration.outputs[i]);
    if (output.type == ElementType::undefined) continue;
    op.set_type(i, output.type);
    if (output.dims) op.set_dims(i, *output.dims);
  }
}

constexpr Operator provider_operator = {
    .name = "(a provider's)",
    .inputs = "inputs:any*",
    .outputs = "outputs:any*",
    .infer = infer_declared,
    .traits = {.cost = Cost::heavy, .random = true},  // never folded or merged
};

const Operator* known_operator(const Node& node) {
  if (node.domain == channels_last_domain) {
    const Operator* standard = find_operator("", node.type);
    return standard ? standard : find_operator(microsoft_domain, node.type);
  }
  for (const Operator& op : known_operators) {
    if (node.domain == microsoft_domain && node.type == op.name) return &op;
  }
  return nullptr;
}

/// Attributes that the schema lacks are the provider's to judge: QNN adds its own to EPContext.
void resolve_leniently(Node& node, const Operator& op) {
  const Schema& schema = schema_of(op, node.opset);
  Attributes others;
  for (Attribute& attribute : std::exchange(node.attributes, {})) {
    const bool is_known = std::ranges::count(schema.attributes, attribute.name, &AttributeRule::name) > 0;
    (is_known ? node.attributes : others).push_back(std::move(attribute));
  }
  resolve(node, op);
  for (Attribute& attribute : others) node.attributes.push_back(std::move(attribute));
}

}  // namespace

bool resolve_for_providers(Node& node, const Graph& graph) {
  if (node.has_subgraphs()) return false;
  auto declaration = std::make_shared<Declaration>(Declaration{known_operator(node)});
  if (declaration->known) {
    resolve_leniently(node, *declaration->known);
  } else {
    declaration->open_schema = schema_of(provider_operator, 1);
    declaration->open_schema.since = node.opset;
    node.schema = &declaration->open_schema;
  }
  for (const Edge* input : node.inputs) {
    declaration->input_names.push_back(input ? input->name : "");
    declaration->constant_inputs.push_back(input && input->constant);
  }
  for (const Edge* output : node.outputs) {
    declaration->output_names.push_back(output ? output->name : "");
    const auto found = output ? graph.declared_types.find(output->name) : graph.declared_types.end();
    declaration->outputs.push_back(found == graph.declared_types.end() ? ValueType() : found->second);
  }
  node.op = &provider_operator;
  node.prepared = std::move(declaration);
  return true;
}

bool needs_provider(const Node& node) { return node.op == &provider_operator; }

bool lacks_schema(const Node& node) { return needs_provider(node) && !declaration_of(node).known; }

void apply_declared_types(const Node& node) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (Edge* output = node.outputs[i])
      output->inferred = completed(output->inferred, declaration_of(node).outputs[i]);
  }
}

Cutout cut_out_context(const Node& node) {
  const Declaration& declaration = declaration_of(node);
  Cutout cutout;
  Graph& graph = cutout.graph;
  Node inner = node;
  std::map<std::string_view, Edge*> inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.inputs[i]) continue;
    Edge*& edge = inputs[declaration.input_names[i]];
    if (!edge && declaration.constant_inputs[i]) {
      edge = graph.add_constant(node.inputs[i]->constant, declaration.input_names[i]);
    } else if (!edge) {
      edge = graph.inputs.emplace_back(graph.add_edge(declaration.input_names[i]));
      edge->inferred = node.inputs[i]->inferred;
      cutout.inputs.push_back(node.inputs[i]);
    }
    inner.inputs[i] = edge;
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.outputs[i]) continue;
    inner.outputs[i] = graph.add_edge(declaration.output_names[i]);
    inner.outputs[i]->inferred = node.outputs[i]->inferred;
    graph.add_output(inner.outputs[i]);
    cutout.outputs.push_back(node.outputs[i]);
  }
  graph.add_node(std::move(inner));
  return cutout;
}

}  // namespace lissom
