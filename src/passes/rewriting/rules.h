// What the families of rewrites share.
#pragma once

#include <optional>
#include <span>

#include "base/features.h"
#include "ops/core/operator.h"
#include "passes/rewriting/rewriter.h"

namespace lissom {

/// A family as a pass takes it: empty in a slim build that leaves it out. src/slim/features.def lists them.
template <auto family>
std::span<const Rewrite> rewrites_of() {
  const auto rules = if_linked<family>();
  return rules ? rules() : std::span<const Rewrite>();
}

inline Family family_of(const Node& node) { return node.op->traits.family; }

/// Fused operators compute in f32. If the type is not known, their guards settle it at bind.
inline bool may_be_f32(const Edge* edge) {
  return edge->inferred.type == ElementType::f32 || edge->inferred.type == ElementType::undefined;
}

inline constexpr Declined not_f32 = "the type is not float";

/// The rank, or 0 if it is not known.
inline size_t least_rank(const Edge* edge) { return edge->inferred.dims ? edge->inferred.dims->size() : 0; }

/// The value of a constant with one element, if broadcasting it against `other` cannot raise the rank.
inline std::optional<double> scalar_beside(const Edge* constant, const Edge* other) {
  return least_rank(constant) <= least_rank(other) ? scalar_value(constant) : std::nullopt;
}

}  // namespace lissom
