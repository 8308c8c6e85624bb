// Choosing each token's experts.
#pragma once

#include "ops/core/binding.h"

namespace lissom {

struct RoutingRule {
  int64_t k;
  /// Whether each token's weights are made to add up to 1. Otherwise a softmax is over all experts.
  bool normalizes;
  /// Which of equal scores is chosen.
  bool prefers_later;
  /// If set, a choice is dropped unless its weight is larger.
  std::optional<float> negligible;
};

/// Both are [tokens, k]. The experts are int64, and -1 where a choice is dropped.
struct Routes {
  Ref experts, weights;
};

/// Emits the step that chooses the k highest of `scores`, [tokens, experts] in f32. Their weights are in
/// `given`, or if that is absent are a softmax of the scores.
Routes route_tokens(Binding& op, const RoutingRule& rule, const Operand& scores, Ref given);

}  // namespace lissom
