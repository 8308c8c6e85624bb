// The step behind the operators of linear attention. kernels/recurrent/delta_rule.h has the formula.
#pragma once

#include "ops/recurrent/sequences.h"

namespace lissom {

/// Which inputs the attribute `update_rule` needs.
struct UpdateRule {
  explicit UpdateRule(const Node& node);
  /// For shape rules. If `exactly`, an input that the rule does not use is an error too.
  void check_inputs(const Inference& op, size_t decay, size_t beta, bool exactly) const;

  bool gated, delta;
};

struct DeltaRule {
  /// Emits the steps. It gives the node its outputs 0 and 1: [tokens, heads, size] in row-major order, and
  /// the final states. The node's `scale` applies.
  void bind(Binding& op) const;

  Sequences sequences;
  /// [tokens, heads, width], of any type. The values have as many heads as the state. Where another operand
  /// has fewer, neighbours share each one.
  Operand queries, keys, values;
  Operand decays = {};  // optional: factors, of the width 1 or that of the keys
  Operand rates = {};   // optional, of the width 1
  /// Optional: [sequences, heads, depth, size], or with the last two exchanged if `value_major`, for which it
  /// must be f32.
  Operand past = {};
  bool value_major = false;
  float epsilon = -1;  // as in DeltaBlock
  Ref history = {};    // optional f32: the states after each token
  /// Optional f32, for the captured tokens of each sequence: their decays, then keys, then deltas.
  Ref updates = {};
  Ref captures = {};  // an optional int32 that turns capturing off if it is 0
};

}  // namespace lissom
