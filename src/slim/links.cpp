// The one unit that refers to the operators and to the features' functions. A slim build compiles it
// with its selection, and the linker drops the rest.
#include "base/features.h"
#include "base/text.h"
#include "format/ort/reader.h"
#include "format/tensor_storage.h"
#include "kernels/elementwise/typed.h"
#include "ops/attention/key_value_cache.h"
#include "ops/conv/dilation.h"
#include "ops/conv/plane_pool.h"
#include "ops/core/registry.h"
#include "ops/elementwise/number_text.h"
#include "ops/gemm/steps.h"
#include "ops/gemm/wide_products.h"
#include "ops/search/model.h"
#include "passes/canonicalize/rewrites.h"
#include "passes/declarations.h"
#include "passes/lower/data_dependent_order.h"
#include "passes/lower/promote_to_f32.h"
#include "passes/lower/rewrites.h"
#include "passes/lower/unblock.h"
#include "passes/lower/unread_rows.h"
#include "passes/ort_format/save.h"
#include "passes/rewriting/fp16_rounding.h"
#include "passes/save.h"
#include "passes/scalar_inputs.h"
#include "passes/simplify/loop_invariants.h"
#include "passes/value_caches.h"
#include "runtime/execute/dead_sequences.h"
#include "runtime/profile/nvtx.h"
#include "runtime/tiling/row_tiling.h"

#if defined(LISSOM_SLIM)
#include "selected/features.h"
#define LISSOM_OPERATORS "selected/operators.def"
#else
#include "slim/everything.h"
#define LISSOM_OPERATORS "ops/operators.def"
#endif

namespace lissom {

#define LISSOM_OPERATOR(identifier) extern const Operator op_##identifier;
#include LISSOM_OPERATORS
#undef LISSOM_OPERATOR

std::span<const Operator* const> linked_operators() {
  static constexpr const Operator* operators[] = {
#define LISSOM_OPERATOR(identifier) &op_##identifier,
#include LISSOM_OPERATORS
#undef LISSOM_OPERATOR
      nullptr};  // an array may not be empty
  return {operators, std::size(operators) - 1};
}

const char* left_out_operators() { return selected::left_out_operators; }

const char* slim_command() { return selected::command; }

#define LISSOM_FEATURE(...)
#define LISSOM_LINK(feature, function)                                                    \
  template <>                                                                             \
  Link<function> link_to<function>() {                                                    \
    constexpr Link<function> link{feature, selected::has(feature) ? &function : nullptr}; \
    return link;                                                                          \
  }
#define LISSOM_REWRITES LISSOM_LINK
#include "slim/features.def"

}  // namespace lissom
