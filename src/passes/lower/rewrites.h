// The families of rewrites that lowering applies.
#pragma once

#include <span>

#include "passes/rewriting/rules.h"

namespace lissom {

std::span<const Rewrite> epilogue_rewrites();
std::span<const Rewrite> linear_attention_rewrites();
std::span<const Rewrite> quantized_rewrites();
std::span<const Rewrite> qdq_gemm_rewrites();
std::span<const Rewrite> qdq_elementwise_rewrites();
std::span<const Rewrite> quantized_weight_rewrites();
std::span<const Rewrite> requantizing_rewrites();

}  // namespace lissom
