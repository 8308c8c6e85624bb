#include "passes/lower/lower.h"

#include <algorithm>

#include "ops/core/schema.h"
#include "passes/canonicalize/functions.h"
#include "passes/lower/concat_aliasing.h"
#include "passes/lower/data_dependent_order.h"
#include "passes/lower/elementwise_regions.h"
#include "passes/lower/promote_to_f32.h"
#include "passes/lower/rewrites.h"
#include "passes/lower/unblock.h"
#include "passes/lower/unread_rows.h"
#include "passes/rewriting/fallback.h"

namespace lissom {
namespace {

bool has_fp16_or_bf16(const Graph& graph) {
  bool found =
      std::ranges::any_of(graph.edges, [](const auto& edge) { return is_fp16_or_bf16(edge->inferred.type); });
  for (const auto& node : graph.nodes)
    for_each_subgraph(*node, [&](const Graph& subgraph) { found = found || has_fp16_or_bf16(subgraph); });
  return found;
}

void keep_activations_in_f32(Graph& graph) {
  for (const auto& node : graph.nodes) {
    if (node->type == "MatMulNBits") node->set({"accuracy_level", 1});
    for_each_subgraph(*node, [](Graph& subgraph) { keep_activations_in_f32(subgraph); });
  }
}

}  // namespace

void lower_for_cpu(Graph& graph, const Options& options) {
  if (const auto promote = if_linked<promote_to_f32>(); promote && has_fp16_or_bf16(graph)) {
    // The model's own nodes decide where values round, and dropping their casts reveals further functions.
    inline_fallbacks(graph);
    promote(graph);
    run_pass(graph, {.folds = true}, options);
    recognize_functions(graph, options);
  }
  // Also without rewrites, which is how programs load a model that is optimised already.
  if (const auto undo_blocking = if_linked<unblock>()) undo_blocking(graph);
  if (!options.quantize_activations) keep_activations_in_f32(graph);
  if (!options.rewrite) return;
  // These make the 8-bit GEMMs and convolutions, whose epilogues the next pass fills.
  if (options.fuse_qdq) {
    run_pass(graph,
             {.rewrites = {rewrites_of<qdq_gemm_rewrites>(), rewrites_of<qdq_elementwise_rewrites>()},
              .keeps_inferred = true},
             options);
  }
  run_pass(graph,
           {.rewrites = {rewrites_of<epilogue_rewrites>(), rewrites_of<quantized_rewrites>(),
                         rewrites_of<quantized_weight_rewrites>(), rewrites_of<requantizing_rewrites>(),
                         rewrites_of<linear_attention_rewrites>()},
            .keeps_inferred = true},
           options);
  // After the fusions, so that it cuts through none of them.
  if (const auto skip = if_linked<skip_unread_rows>()) skip(graph);
  fuse_elementwise_regions(graph);
  // Providers may rely on the order of their partitions.
  if (const auto group = if_linked<group_data_dependent_nodes>(); group && !options.providers) group(graph);
  alias_concat_inputs(graph);
}

}  // namespace lissom
