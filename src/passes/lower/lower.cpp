#include "passes/lower/lower.h"

#include "passes/lower/elementwise_regions.h"
#include "passes/lower/promote_to_f32.h"
#include "passes/lower/rewrites.h"
#include "passes/lower/rooms.h"

namespace lissom {

void lower(Graph& graph, const Options& options) {
  if (const auto promote = if_linked<promote_to_f32>(); promote && promote(graph))
    sweep(graph, {.folds = true}, options);
  if (!options.rewrite) return;
  // Whole functions come first, or a product would take the first node of one into its epilogue.
  sweep(graph,
        {.rewrites = {rewrites_of<qdq_product_rewrites>(), rewrites_of<qdq_elementwise_rewrites>(),
                      rewrites_of<activation_rewrites>(), rewrites_of<normalization_rewrites>(),
                      rewrites_of<attention_rewrites>(), rewrites_of<one_hot_rewrites>()},
         .keeps_inferred = true},
        options);
  sweep(graph,
        {.rewrites = {rewrites_of<epilogue_rewrites>(), rewrites_of<quantized_rewrites>(),
                      rewrites_of<quantized_weight_rewrites>(), rewrites_of<requantizing_rewrites>()},
         .keeps_inferred = true},
        options);
  fuse_elementwise_regions(graph);
  assign_rooms(graph);
}

}  // namespace lissom
