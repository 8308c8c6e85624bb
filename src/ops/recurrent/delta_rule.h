// The step behind the operators of linear attention. kernels/recurrent/delta_rule.h has the formula.
#pragma once

#include "kernels/recurrent/delta_rule.h"
#include "ops/recurrent/sequences.h"

namespace lissom {

/// Which inputs the attribute `update_rule` needs.
struct UpdateRule {
  explicit UpdateRule(const Node& node);
  /// For shape rules. If `exactly`, an input that the rule does not use is an error too.
  void check_inputs(const Inference& op, size_t decay, size_t beta, bool exactly) const;

  bool gated, delta;
};

/// Tokens in f32, each of which is a dense row of heads.
struct HeadRows {
  HeadRows() = default;
  /// From an operand of any type, strides and shape.
  HeadRows(Binding& op, const Operand& x, int64_t tokens, int64_t head_count, int64_t head_width);

  /// From a token on, for one of `states` heads. If there are fewer here, neighbours share each one.
  TokenRows at(const Run& run, int64_t token, int64_t head, int64_t states) const;

  Ref ref;
  int64_t heads = 1, width = 1, stride = 0;
};

struct DeltaRule {
  /// Emits the step, with the node's `scale`. It gives the node its outputs 0 and 1: [tokens, heads, size],
  /// and the final states. Those are [sequences, heads, depth, size], as is the optional input `past_input`.
  void bind(Binding& op, size_t past_input) const;

  Sequences sequences;
  HeadRows queries, keys, values;  // the values have as many heads as the state
  HeadRows decays = {};            // optional: factors, of the width 1 or that of the keys
  HeadRows rates = {};             // optional, of the width 1
  /// Whether the states' last two axes are exchanged, for which they must be f32.
  bool value_major = false;
  float epsilon = -1;  // as in DeltaBlock
  Ref history = {};    // optional f32: the states after each token
  /// Optional f32, for the captured tokens of each sequence: their decays, then keys, then deltas.
  Ref updates = {};
  Ref captures = {};  // an optional int32 that turns capturing off if it is 0
};

}  // namespace lissom
