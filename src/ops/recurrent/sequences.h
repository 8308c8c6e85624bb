// What the operators share that carry a state along each of several sequences of tokens.
#pragma once

#include "ops/core/binding.h"

namespace lissom {

/// Sequences that lie one after another along an axis of tokens.
struct Sequences {
  /// Throws unless the offsets divide the tokens. A step calls this first.
  void check_offsets(const Run& run) const;
  /// For 0 to `count`.
  int64_t start(const Run& run, int64_t sequence) const;
  /// How many of a sequence's first tokens are recorded for a later replay.
  int64_t captured(const Run& run, int64_t sequence) const;

  int64_t count;
  int64_t tokens;
  Ref offsets = {};  // count + 1 of int32; without them, all are equally long
  int64_t capacity = 0;
  Ref capture_counts = {};  // optional int32
};

/// For shape rules: the number of sequences that an input of offsets describes.
Dim sequence_count(const Inference& op, size_t offsets);
/// For shape rules: checks `state_update_capacity` and the input that goes with it, and returns the former.
int64_t capture_capacity(const Inference& op, size_t capture_counts, Dim sequences);

/// Lets `output` lie where `input` does, unless another input of the node lies there too.
void allow_overwriting(Binding& op, const Operand& output, const Operand& input);

/// For `bind`. Forms that ONNX Runtime has only on GPUs are refused so late, since a provider may take them.
void check_runs_on_cpu(bool condition, const char* what);

}  // namespace lissom
