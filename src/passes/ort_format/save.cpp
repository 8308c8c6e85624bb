#include "passes/ort_format/save.h"

#include <algorithm>
#include <cstdio>
#include <map>

#include "base/text.h"
#include "format/ort/writer.h"
#include "ops/core/schema.h"
#include "passes/lower/promote_to_f32.h"
#include "passes/ort_format/functions.h"
#include "passes/ort_format/narrow_constants.h"
#include "passes/ort_format/value_types.h"

namespace lissom {
namespace {

/// The version that the model imports, which is `otherwise` if it did not yet.
int import_opset(Model& model, std::string_view domain, int otherwise) {
  const auto found = std::ranges::find(model.opsets, domain, &OpsetImport::domain);
  if (found != model.opsets.end()) return found->version;
  model.opsets.push_back({std::string(domain), otherwise});
  return otherwise;
}

/// A file names values, not outputs, so an Identity gives each output a value of its own.
void separate_outputs(Graph& graph, bool is_main) {
  for (const auto& node : graph.nodes)
    for_each_subgraph(*node, [](Graph& subgraph) { separate_outputs(subgraph, false); });
  std::map<std::string_view, Edge*> named;  // only the main graph's names are kept
  for (size_t i = 0; is_main && i < graph.inputs.size(); ++i)
    named[graph.declared_inputs[i].name] = graph.inputs[i];
  std::vector<bool> is_taken(graph.edges.size());
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    Edge*& output = graph.outputs[i];
    Edge*& namesake = named[graph.declared_outputs[i].name];
    if (is_main && namesake) {
      output = namesake;
    } else if (!output->producer || is_taken[output->id]) {
      output = graph.add_node(make_node("Identity", {output}, {graph.add_edge()}, {}))->outputs[0];
    } else {
      is_taken[output->id] = true;
    }
    namesake = output;
  }
  graph.prune();
}

/// Gives the nodes that Lissom has made the versions and the defaults of the model's opset.
void adopt_opset(Graph& graph, int opset) {
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [&](Graph& subgraph) { adopt_opset(subgraph, opset); });
    if (node->opset != newest_opset) continue;
    std::erase_if(node->attributes, [](const Attribute& attribute) { return attribute.is_default; });
    node->opset = node->domain.empty() ? opset : 1;
    resolve(*node, *node->op);
  }
}

/// Kernels go by the names of constraints and of parameters, and those of custom operators by positions.
OrtOperator describe_operator(const Node& node) {
  const Schema& schema = *node.schema;
  OrtOperator op{.since = schema.since};
  const bool is_custom = find_operator(node.domain, node.type) != node.op;
  for (const bool is_output : {false, true}) {
    const std::vector<Parameter>& parameters = is_output ? schema.outputs : schema.inputs;
    const size_t count = is_custom ? (is_output ? node.outputs : node.inputs).size() : parameters.size();
    for (uint32_t i = 0; i < count; ++i) {
      const auto add = [&](std::string_view name) {
        op.constraints[std::string(name)].push_back({is_output, i});
      };
      if (is_custom) {
        add(format_text("{}{}", is_output ? "Output" : "Input", i));
        continue;
      }
      const std::string_view constraint = schema.constraints[parameters[i].constraint].name;
      add(constraint);
      if (parameters[i].name != constraint) add(parameters[i].name);
    }
  }
  auto left = static_cast<int32_t>(node.inputs.size() - node.capture_count);
  if (is_custom) op.input_counts.assign(left, 1);
  for (size_t i = 0; !is_custom && i < schema.inputs.size(); ++i)
    left -= op.input_counts.emplace_back(schema.inputs[i].variadic ? left : std::min(left, 1));
  return op;
}

void warn_of_obstacles(const std::set<std::string>& obstacles, const Options& options) {
  if (obstacles.empty()) return;
  std::string list;
  for (const std::string& name : obstacles) append_item(list, name);
  const std::string message = format_text(
      "Lissom loads '{}', but ONNX Runtime's CPU provider does not, because of the model's {}. For ONNX "
      "Runtime, save the model as ONNX.",
      options.optimized_model_path, list);
  if (options.on_warning) return options.on_warning(message);
  std::fprintf(stderr, "lissom: warning: %s\n", message.c_str());
}

}  // namespace

void save_ort_model(Model model, const Options& options) {
  const int opset = import_opset(model, "", 21);
  // ONNX Runtime's optimisers add nodes of these domains as it loads the file.
  import_opset(model, microsoft_domain, 1);
  import_opset(model, "com.ms.internal.nhwc", opset);

  // Each step needs the types of the values that the one before has added.
  std::set<std::string> obstacles;
  ValueTypes types(model.graph);
  spell_out_functions(model.graph, obstacles);
  widen_narrow_constants(model.graph, opset, obstacles);
  types = ValueTypes(model.graph);
  promote_for_file(model.graph);
  separate_outputs(model.graph, true);
  adopt_opset(model.graph, opset);
  types = ValueTypes(model.graph);

  write_ort_file(
      model, options.optimized_model_path, [](const Node& node) { return describe_operator(node); },
      [&](const Edge& edge) { return types.of(edge); });
  warn_of_obstacles(obstacles, options);
}

}  // namespace lissom
