// The one composition behind every operator that spells attention.
#pragma once

#include <cmath>
#include <optional>

#include "kernels/attention/attention_shape.h"
#include "ops/attention/heads.h"

namespace lissom {

/// In the order of Attention's qk_matmul_output_mode.
enum class ScoreStage : uint8_t { scaled, capped, masked, weights };

/// softmax(cap(scale * Q Kt) + bias) V over the keys that each query sees. One that sees none gives zeros.
struct Attending {
  /// Heads of any floating-point types, or quantised keys and values, which are all read as they are stored.
  /// Neighbouring heads of Q share those of K and V.
  Operand q, k, v;
  /// Of quantised keys and values: see CacheQuantization.
  Operand k_scales, v_scales;
  /// Optional: the last rows of K and V as they were before a narrow cache rounded them, to be read instead.
  Operand recent_k, recent_v;
  /// Optional, and broadcast to the scores, [batch, heads, queries, keys].
  Operand bias;
  /// Optional: for each head, the score of one more key whose value is zero.
  Operand sinks;
  /// Optional, from key_spans.
  Operand spans;
  /// That of the first query among the keys, added to the span's.
  int64_t position = 0;
  /// See AttentionShape.
  int64_t left = unbounded, right = unbounded;
  /// By default 1 / sqrt(size).
  std::optional<double> scale;
  float softcap = 0;
  /// Whether to compute in f64 even if Q and V are narrower.
  bool precise = false;
  /// The scores to return as well.
  std::optional<ScoreStage> kept;
  /// What the returned masked scores hold for the keys that a query does not see.
  double unseen_score = -HUGE_VAL;
  /// Optional: replaces the masked scores, and then the weights.
  Operand (*modify)(Binding&, ScoreStage, const Operand&) = nullptr;
};

/// In the type of the computation.
struct Attended {
  Operand heads;
  Operand scores;
};

/// The caller must list MatMul in its calls.
Attended attend(Binding& op, Attending work);

/// A KeySpan for each sequence of a batch, for a step to fill. As integers, it is [batch, 2].
Operand key_spans(Binding& op, int64_t batch);

/// The attribute `scale`, where 0 stands for the default.
std::optional<double> nonzero_scale(const Node& node);

}  // namespace lissom
