// Attention's softmax, taken over one block of keys at a time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lissom {

/// One of the element-wise steps that turn the products of queries and keys into scores.
struct ScoreStep {
  enum Kind : uint8_t {
    multiply,  // by `number`
    divide,
    tanh,
    // Each of the others reads a mask.
    add,         // of floats
    fill_where,  // of booleans: the score becomes `number`
    fill_unless,
  };

  bool reads_mask() const { return kind >= add; }

  Kind kind;
  float number = 0;
};

/// What a query remembers of the blocks so far.
struct SoftmaxState {
  float maximum;  // of its scores
  float sum;      // of their weights
};

/// Some queries and one block of keys.
struct ScoreBlock {
  int64_t queries;
  int64_t keys;
  float* scores;  // rows have room for a whole number of vectors
  int64_t score_stride;
  float scale;
  const float* mask;  // may be null
  int64_t mask_stride;
  float top_weight;  // that the largest score gets: a power of two

  bool is_first;  // so that `states` and `out` hold nothing yet
  SoftmaxState* states;
  float* out;  // the weighted sums of values so far
  int64_t out_stride;
  int64_t out_columns;

  // Query i sees the keys from `first_seen + i * seen_step` up to `end_seen + i * seen_step`.
  int64_t first_seen;
  int64_t end_seen;
  int64_t seen_step;
};

/// Which of the queries whose softmax is NaN give zeros instead.
enum class ZeroRows : uint8_t { none, masked_out, all };

struct OnlineSoftmaxKernels {
  /// Applies a step to the scores, and rounds as its own operator would. The mask's stride is in bytes.
  void (*apply)(const ScoreBlock&, ScoreStep step, const std::byte* mask, int64_t mask_stride);
  /// Turns products into weights, top_weight * exp(scale * product + mask - maximum), and rescales `out`.
  void (*weigh)(const ScoreBlock&);
  /// Adds to `states` and `out` what the same queries made of other keys. The rows of `sums` are dense.
  void (*merge)(const ScoreBlock&, const SoftmaxState* states, const float* sums);
  /// Divides `out` by the sums of the weights, after the last block. Returns false if a row whose
  /// weights are valid is not finite.
  bool (*normalize)(const ScoreBlock&, ZeroRows zero_rows);
};

}  // namespace lissom
