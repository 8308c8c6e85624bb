// The recurrence of linear attention. A head's state S has a row for each element of a key, and each token
// does
//
//   S = decay * S;   delta = rate * (value - key S);   S += key' delta;   output = scale * query S
//
// Columns of S are independent, so a slice of them stays in the L1 cache while the tokens pass. Nothing is
// divided by a decay, and how tokens are grouped into blocks changes no bit.
#pragma once

#include <cstdint>

#include "base/os/cpu.h"

namespace lissom {

/// A vector for each token. Its elements are consecutive.
struct TokenRows {
  const float* data = nullptr;
  int64_t stride = 0;
};

/// The rows of a state are read and written in multiples of so many columns.
inline constexpr int64_t delta_slice_columns = 32;

/// One or more tokens of one head.
struct DeltaBlock {
  int64_t tokens;
  int64_t depth;    // of keys and queries
  int64_t size;     // of values and outputs
  int64_t readers;  // queries of each token, which follow each other, as do their outputs
  float scale;
  /// Unless negative, each key and query is divided by sqrt(its sum of squares + epsilon), if that is not 0.
  float epsilon = -1;
  /// Whether a token has a decay for each row, rather than one for all.
  bool decays_rows = false;

  TokenRows queries, keys, values;
  TokenRows decays = {};  // optional: factors, not their logarithms
  TokenRows rates = {};   // optional: without them, the delta is the value
  float* outputs;
  int64_t output_stride;

  const float* past;
  float* state;  // which may be `past`
  int64_t state_stride;

  /// Room for tokens * (2 + readers) * depth floats.
  float* work;
  /// Optional: for the first token's key as it is used, and for its delta.
  float* first_key = nullptr;
  float* first_delta = nullptr;
  /// Optional, for a block of one token: a state of the same size, to fetch into the cache meanwhile.
  const float* upcoming = nullptr;
};

void advance_state(Isa isa, const DeltaBlock& block);

}  // namespace lissom
