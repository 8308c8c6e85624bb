#include "passes/pipeline.h"

#include "passes/lower/lower.h"
#include "passes/prepare.h"
#include "passes/resolve.h"
#include "passes/simplify/simplify.h"

namespace lissom {

void compile(Model& model, const Options& options) {
  resolve_operators(model, options);
  if (options.rewrite) {
    simplify(model.graph, options);
    lower(model.graph, options);
  } else {
    infer_facts(model.graph, options);
  }
  prepare_constants(model);
}

}  // namespace lissom
