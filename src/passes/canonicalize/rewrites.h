// The families of rewrites that recognise spelt-out functions.
#pragma once

#include <span>

#include "passes/rewriting/rules.h"

namespace lissom {

std::span<const Rewrite> activation_rewrites();
std::span<const Rewrite> normalization_rewrites();
std::span<const Rewrite> attention_rewrites();
std::span<const Rewrite> one_hot_rewrites();

/// The type in which the matched function computes, as far as its input `x` or its result shows.
inline ElementType computed_type(const Match& match) {
  const ElementType type = match["x"]->inferred.type;
  return type == ElementType::undefined ? match.root().outputs[0]->inferred.type : type;
}

/// A formula's numbers match to the digits of a float, so a function of doubles stays as it is spelt.
inline bool may_be_f32_or_f16(ElementType type) {
  return type == ElementType::f32 || type == ElementType::f16 || type == ElementType::undefined;
}

inline constexpr Declined not_f32_or_f16 = "the type is not float or float16";

}  // namespace lissom
