#include "passes/pipeline.h"

#include "base/features.h"
#include "passes/initializers.h"
#include "passes/lower/lower.h"
#include "passes/prepare.h"
#include "passes/resolve.h"
#include "passes/save.h"
#include "passes/scalar_inputs.h"
#include "passes/simplify/simplify.h"

namespace lissom {

std::shared_ptr<const Offload> compile(Model& model, const Options& options) {
  const auto finish = [&](const char* stage) {
    if (options.on_stage) options.on_stage(stage, model);
  };
  replace_initializers(model, options);
  finish("read");
  resolve_operators(model, options);
  open_scalar_inputs(model.graph);
  finish("resolve");
  if (options.rewrite) {
    simplify(model.graph, options);
  } else {
    infer_values(model.graph, options);
  }
  finish("simplify");
  if (!options.optimized_model_path.empty()) linked<save_model>()(model, options.optimized_model_path, false);
  std::shared_ptr<const Offload> offload =
      options.providers ? options.providers->place(model, options) : nullptr;
  lower(model.graph, options);
  finish("lower");
  prepare_constants(model, options);
  return offload;
}

}  // namespace lissom
