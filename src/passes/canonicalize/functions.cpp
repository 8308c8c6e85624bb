#include "passes/canonicalize/functions.h"

#include "passes/canonicalize/rewrites.h"

namespace lissom {

void recognize_functions(Graph& graph, const Options& options) {
  if (!options.rewrite) return;
  run_pass(graph,
           {.rewrites = {rewrites_of<activation_rewrites>(), rewrites_of<normalization_rewrites>(),
                         rewrites_of<attention_rewrites>(), rewrites_of<one_hot_rewrites>()},
            .keeps_inferred = true},
           options);
}

}  // namespace lissom
