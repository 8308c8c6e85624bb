#include "passes/pipeline.h"

#include <utility>

#include "base/features.h"
#include "base/os/cpu.h"
#include "passes/canonicalize/functions.h"
#include "passes/declarations.h"
#include "passes/initializers.h"
#include "passes/lower/lower.h"
#include "passes/prepare.h"
#include "passes/resolve.h"
#include "passes/rewriting/fallback.h"
#include "passes/rewriting/node_inference.h"
#include "passes/save.h"
#include "passes/scalar_inputs.h"
#include "passes/simplify/simplify.h"
#include "passes/value_caches.h"

namespace lissom {
namespace {

void show(const char* stage, Model& model, const Options& options) {
  if (options.on_stage) options.on_stage(stage, model);
}

}  // namespace

Model canonicalize(Model model, const Options& options) {
  active_isa();  // folding runs kernels: a bad LISSOM_ISA is reported here, and not as the fault of some node
  inline_fallbacks(model.graph);
  if (options.transpose_value_caches) linked<transpose_value_caches>()(model);
  declare_inputs(model.graph, options);
  replace_initializers(model, options);
  show("read", model, options);
  resolve_operators(model, options);
  if (options.check_declarations) linked<check_declarations>()(model.graph, options);
  open_scalar_inputs(model.graph, options);
  if (!options.optimized_model_path.empty()) linked<save_optimized_model>()(model, options);
  if (const auto add = if_linked<add_general_graph>()) add(model, options);
  show("resolve", model, options);
  if (options.rewrite) {
    simplify(model.graph, options);
  } else {
    infer_values(model.graph, options);
  }
  if (!options.custom_operators.empty()) complete_declared_outputs(model.graph, options.custom_operators);
  show("simplify", model, options);
  recognize_functions(model.graph, options);
  return model;
}

PartitionedModel partition(Model model, const Options& options) {
  PartitionedModel result{.model = std::move(model)};
  if (options.providers) result.offload = options.providers->partition(result.model, options);
  return result;
}

CompiledModel lower(PartitionedModel partitioned, const Options& options) {
  Model& model = partitioned.model;
  lower_for_cpu(model.graph, options);
  show("lower", model, options);
  prepare_constants(model, options);
  complete_outputs(model.graph);
  return {std::move(partitioned.offload), std::move(model)};
}

CompiledModel compile(Model model, const Options& options) {
  return lower(partition(canonicalize(std::move(model), options), options), options);
}

}  // namespace lissom
