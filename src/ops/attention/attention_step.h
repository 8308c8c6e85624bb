// Emitting the step that runs the attention kernel.
#pragma once

#include "kernels/attention/attention.h"
#include "ops/core/binding.h"

namespace lissom {

/// AttentionData as binding knows it.
struct AttentionRefs {
  Ref q, k, v, mask, out, span, sink;
  int64_t position = 0;
};

void emit_attention(Binding& op, const AttentionShape& shape, const AttentionRefs& refs);

}  // namespace lissom
