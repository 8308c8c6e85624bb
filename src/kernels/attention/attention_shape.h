// What the attention kernel computes: Softmax(steps(Q Kt)) V, for each head of each sequence.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/attention/online_softmax.h"
#include "kernels/attention/stored_rows.h"
#include "lissom/small_vector.h"

namespace lissom {

inline constexpr size_t max_attention_masks = 4;

/// The places of the operands in a PerOperand. Only `q`, `k`, `v` and `out` are required.
struct AttentionOperand {
  enum Index : uint8_t {
    // The queries of one problem share these. See KeyValueLayout for the middle four.
    k,
    v,
    k_scales,
    v_scales,
    recent_k,
    recent_v,
    span,  // a KeySpan
    // Each query has its own row of these, whose elements are consecutive.
    q,
    out,
    sink,  // the score of one more key, whose value is zero
    mask,  // the first of those that the steps read, in their order
    count = mask + max_attention_masks,
  };
};

template <class T>
using PerOperand = std::array<T, AttentionOperand::count>;

/// Null for an absent operand, whose strides must be 0.
using AttentionData = PerOperand<std::byte*>;

/// What is known of one sequence only when it runs.
struct KeySpan {
  int64_t position;  // of its first query among the keys
  int64_t count;     // of its keys: later ones are never read
};

/// A position or a distance that no sequence reaches.
inline constexpr int64_t unbounded = int64_t{1} << 60;

struct AttentionAxis {
  int64_t count;
  PerOperand<int64_t> strides;  // in bytes
};

/// How the keys or the values lie in memory, one to a row.
struct KeyValueLayout {
  int64_t stride;  // in bytes
  /// In floats. Only f32 rows may have another than 1.
  int64_t element_stride = 1;
  /// Null for f32. They get the scales operand.
  const RowKernels* narrow = nullptr;
  /// Narrow rows from this one on are read from the recent operand instead, which has them unrounded in f32.
  int64_t first_recent = unbounded;
  int64_t recent_stride = 0;  // in bytes
};

/// In one problem Q is [queries, depth], K is [keys, depth] and V is [keys, columns]. Only `depth` may be 0.
struct AttentionShape {
  AttentionAxis queries;
  int64_t depth, keys, columns;
  KeyValueLayout key_rows, value_rows;
  /// The axes of the problems, such as the batch and the heads.
  SmallVector<AttentionAxis, 3> repeats;
  SmallVector<ScoreStep, 6> steps;
  /// Query i stands at p = position + i * position_step + the span's position among the keys, and sees
  /// those from p - left to p + right.
  int64_t position = 0, position_step = 1;
  int64_t left = unbounded, right = unbounded;
  ZeroRows zero_rows = ZeroRows::none;

  int64_t problem_count() const {
    int64_t count = 1;
    for (const AttentionAxis& repeat : repeats) count *= repeat.count;
    return count;
  }
  double flops() const {
    return 2 * static_cast<double>(problem_count() * queries.count) * static_cast<double>(keys) *
           static_cast<double>(depth + columns);
  }
  /// A rough time on one thread.
  double nanoseconds() const {
    return static_cast<double>(problem_count() * (queries.count + 8)) * static_cast<double>(keys + 16) *
           static_cast<double>(depth + columns + 24) / 50;
  }
};

}  // namespace lissom
