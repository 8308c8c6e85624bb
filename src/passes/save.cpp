#include "passes/save.h"

#include <algorithm>

#include "base/check.h"
#include "ops/core/schema.h"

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

}  // namespace

void save_model(const Model& model, const OnnxOutput& output) {
  check(!lower_case(output.path).ends_with(".ort"),
        "cannot save the model as '{}': Lissom writes only ONNX, which ONNX Runtime would not read by that "
        "name",
        output.path);
  check_versions(model.graph, model);
  write_onnx(model, output);
}

}  // namespace lissom
