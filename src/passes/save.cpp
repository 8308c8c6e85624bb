#include "passes/save.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/features.h"
#include "graph/graph_copy.h"
#include "ops/core/schema.h"
#include "passes/ort_format/save.h"
#include "passes/simplify/simplify.h"

namespace lissom {
namespace {

/// An inlined function may have imported other versions than the model, but a file has one per domain.
void check_versions(const Graph& graph, const Model& model) {
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [&](const Graph& subgraph) { check_versions(subgraph, model); });
    const auto import = std::ranges::find(model.opsets, node->domain, &OpsetImport::domain);
    const bool imported = import != model.opsets.end();
    if (imported && import->version == node->opset) continue;
    const Operator* op = imported ? find_operator(node->domain, node->type) : nullptr;
    if (op && schema_of(*op, import->version).since == node->schema->since) continue;
    fail(ErrorCode::not_implemented,
         "cannot save the model: its opsets lack the version of {} that '{}' uses", node->type,
         node->label());
  }
}

/// Readers drop the omitted inputs and outputs at the end of a node. But ONNX's checker demands a Loop's
/// first two inputs, and ONNX Runtime reads some operators' zero points and mask index without counting.
void restore_omitted_edges(Graph& graph) {
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [](Graph& subgraph) { restore_omitted_edges(subgraph); });
    if (node->type == "EmbedLayerNormalization" && node->outputs.size() == 1)
      node->outputs.push_back(nullptr);
    const bool has_zero_points =
        node->domain == microsoft_domain &&
        has_word("QLinearAdd QLinearLeakyRelu QLinearMul QLinearSigmoid", node->type);
    const size_t least = is_one_of(*node, "Loop") ? 2 : has_zero_points ? node->schema->inputs.size() : 0;
    for (size_t own = node->inputs.size() - node->capture_count; own < least; ++own)
      node->inputs.insert(own, nullptr);
  }
}

}  // namespace

void save_model(const Model& model, const OnnxOutput& output) {
  check_versions(model.graph, model);
  write_onnx(model, output);
}

void save_optimized_model(const Model& source, const Options& options) {
  Model model{.ir_version = source.ir_version,
              .opsets = source.opsets,
              .metadata = source.metadata,
              .graph = copy_of(source.graph),
              .input_defaults = source.input_defaults};
  options.rewrite ? simplify_for_tools(model, options) : infer_values(model.graph, options);

  const std::string& path = options.optimized_model_path;
  const ModelFormat format = options.optimized_model_format;
  if (format == ModelFormat::ort || (format == ModelFormat::by_name && lower_case(path).ends_with(".ort"))) {
    if (options.rewrite) simplify(model.graph, options);  // no tool looks for patterns in such a file
    check_versions(model.graph, model);
    restore_omitted_edges(model.graph);
    return linked<save_ort_model>()(std::move(model), options);
  }
  restore_omitted_edges(model.graph);
  // ONNX's inference ends at an operator that it does not know, and the quantisers skip what has no type.
  const auto is_microsofts = [](const auto& node) { return node->domain == microsoft_domain; };
  save_model(model, {.path = path,
                     .data_file = options.optimized_model_data_file,
                     .min_data_bytes = options.optimized_model_min_data_bytes,
                     .annotates = std::ranges::any_of(model.graph.nodes, is_microsofts)});
}

}  // namespace lissom
