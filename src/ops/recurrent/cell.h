// The recurrences of RNN, GRU and LSTM, over raw memory, in f32 or f64.
#pragma once

#include <cstdint>
#include <vector>

#include "base/function.h"
#include "graph/node.h"

namespace lissom {

/// Numbered by how many gates it has.
enum class Cell : uint8_t { plain = 1, gru = 3, lstm = 4 };

/// One of the functions that ONNX allows in a cell.
struct GateFunction {
  enum class Kind : uint8_t {
    relu,
    tanh,
    sigmoid,
    affine,
    leaky_relu,
    thresholded_relu,
    scaled_tanh,
    hard_sigmoid,
    elu,
    softsign,
    softplus,
  };

  Kind kind;
  float alpha = 0;
  float beta = 0;

  void apply(float* values, int64_t count) const;
  void apply(double* values, int64_t count) const;
};

/// How many functions each direction has.
int function_count(Cell cell);
/// Those of each direction in turn, from the node's attributes. Throws if they are invalid.
std::vector<GateFunction> gate_functions(const Node& node, Cell cell, int64_t directions);

struct RecurrenceShape {
  Cell cell;
  int64_t length, batch, hidden;
  // Between rows, in elements.
  int64_t input_time_stride, input_batch_stride;
  int64_t y_time_stride, y_batch_stride;
  float clip;  // infinite for none
  bool couples_gates;
  bool resets_after_product;
};

/// One direction. States are [batch, hidden].
template <class T>
struct Recurrence {
  bool backward;
  const GateFunction* functions;
  const T* inputs;         // X times W, plus W's bias
  const T* bias;           // R's, or null
  const T* peepholes;      // or null
  const int32_t* lengths;  // or null
  T* y;                    // or null
  T* h;
  T* c;
  /// Room for the gates, [batch, gates * hidden], and one more state.
  T* space;
  /// Writes rows like `h`, times R, to the gates. For a GRU, part 0 is two gates and part 1 the third.
  FunctionRef<void(int64_t step, int part, const T* rows, T* gates)> multiply;

  void run(const RecurrenceShape& shape) const;
};

}  // namespace lissom
