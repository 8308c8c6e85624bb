#include "passes/lower/lower.h"

#include "passes/lower/elementwise_regions.h"
#include "passes/lower/rewrites.h"
#include "passes/lower/widen_halves.h"

namespace lissom {

void lower(Graph& graph, const Options& options) {
  if (widen_halves(graph)) sweep(graph, {.folds = true}, options);
  // Whole functions come first, or a product would take the first node of one into its epilogue.
  sweep(graph,
        {.rewrites = {activation_rewrites(), normalization_rewrites(), attention_rewrites()},
         .keeps_facts = true},
        options);
  sweep(graph, {.rewrites = {epilogue_rewrites(), quantized_rewrites()}, .keeps_facts = true}, options);
  fuse_elementwise_regions(graph);
}

}  // namespace lissom
