#include "ops/recurrent/cell.h"

#include <algorithm>
#include <cmath>

#include "kernels/elementwise/block.h"
#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

/// Arithmetic on rows. A result may take the place of an argument.
template <class T>
struct Rows {
  int64_t width;

  void combine(Binary operation, T* out, const T* a, const T* b) const {
    if constexpr (std::is_same_v<T, float>) {
      kernels<BlockKernels>().binary[static_cast<size_t>(operation)]({out, {a, b}, width, {}});
    } else {
      for (int64_t i = 0; i < width; ++i)
        out[i] = operation == Binary::add   ? a[i] + b[i]
                 : operation == Binary::sub ? a[i] - b[i]
                                            : a[i] * b[i];
    }
  }
  void add(T* out, const T* term) const { combine(Binary::add, out, out, term); }
  /// out += a * b
  void add_product(T* out, const T* a, const T* b) const {
    if constexpr (std::is_same_v<T, float>) {
      kernels<BlockKernels>().multiply_add({out, {a, b, out}, width, {}});
    } else {
      for (int64_t i = 0; i < width; ++i) out[i] += a[i] * b[i];
    }
  }
};

/// One sequence at one time.
template <class T>
struct Moment {
  const Recurrence<T>& pass;
  const RecurrenceShape& shape;
  const T* inputs;
  T *gates, *h, *c, *spare;

  Rows<T> rows() const { return {shape.hidden}; }
  T* gate(int index) const { return gates + index * shape.hidden; }

  /// Adds the input's share and the bias to the products of the first gates.
  void complete(int count) const {
    const Rows<T> all{count * shape.hidden};
    all.add(gates, inputs);
    if (pass.bias) all.add(gates, pass.bias);
  }

  void activate(int function, T* values, int count = 1) const {
    const T clip = shape.clip;
    if (clip != HUGE_VAL) {
      for (int64_t i = 0; i < count * shape.hidden; ++i) values[i] = std::clamp(values[i], -clip, clip);
    }
    pass.functions[function].apply(values, count * shape.hidden);
  }

  void advance_plain() const {
    complete(1);
    activate(0, gates);
    std::copy_n(gates, shape.hidden, h);
  }

  /// Leaves in `spare` what R's last part multiplies, if the reset comes first.
  void open_gru() const {
    complete(2);
    activate(0, gates, 2);
    if (!shape.resets_after_product) rows().combine(Binary::mul, spare, gate(1), h);
  }

  void advance_gru() const {
    T* const candidate = gate(2);
    if (pass.bias) rows().add(candidate, pass.bias + 2 * shape.hidden);
    if (shape.resets_after_product) rows().combine(Binary::mul, candidate, candidate, gate(1));
    rows().add(candidate, inputs + 2 * shape.hidden);
    activate(1, candidate);
    rows().combine(Binary::sub, h, h, candidate);
    rows().add_product(candidate, gate(0), h);
    std::copy_n(candidate, shape.hidden, h);
  }

  void advance_lstm() const {
    T *const input = gate(0), *const output = gate(1), *const forget = gate(2), *const candidate = gate(3);
    complete(4);
    if (pass.peepholes) {
      rows().add_product(input, pass.peepholes, c);
      rows().add_product(forget, pass.peepholes + 2 * shape.hidden, c);
      activate(0, input);
      activate(0, forget);
    } else {
      activate(0, gates, 3);
    }
    if (shape.couples_gates) {
      for (int64_t i = 0; i < shape.hidden; ++i) forget[i] = 1 - input[i];
    }
    activate(1, candidate);
    rows().combine(Binary::mul, c, c, forget);
    rows().add_product(c, input, candidate);
    if (pass.peepholes) {
      rows().add_product(output, pass.peepholes + shape.hidden, c);
      activate(0, output);
    }
    std::copy_n(c, shape.hidden, h);
    pass.functions[2].apply(h, shape.hidden);  // unclipped, as in ONNX Runtime
    rows().combine(Binary::mul, h, h, output);
  }
};

}  // namespace

template <class T>
void Recurrence<T>::run(const RecurrenceShape& shape) const {
  const int64_t hidden = shape.hidden, width = static_cast<int64_t>(shape.cell) * hidden;
  T* const spare = space + shape.batch * width;
  std::fill_n(spare, shape.batch * hidden, 0);
  const auto length_of = [&](int64_t b) { return lengths ? lengths[b] : shape.length; };
  for (int64_t step = 0; step < shape.length; ++step) {
    // All sequences start at once, each from its own end if the direction is backward.
    const auto has_ended = [&](int64_t b) { return step >= length_of(b); };
    const auto time_of = [&](int64_t b) {
      return backward && !has_ended(b) ? length_of(b) - 1 - step : step;
    };
    const auto for_each_sequence = [&](void (Moment<T>::*advance)() const) {
      for (int64_t b = 0; b < shape.batch; ++b) {
        if (has_ended(b)) continue;
        const Moment<T> moment{*this,
                               shape,
                               inputs + time_of(b) * shape.input_time_stride + b * shape.input_batch_stride,
                               space + b * width,
                               h + b * hidden,
                               c ? c + b * hidden : nullptr,
                               spare + b * hidden};
        (moment.*advance)();
      }
    };
    multiply(step, 0, h, space);
    if (shape.cell == Cell::gru) {
      for_each_sequence(&Moment<T>::open_gru);
      multiply(step, 1, shape.resets_after_product ? h : spare, space + 2 * hidden);
      for_each_sequence(&Moment<T>::advance_gru);
    } else {
      for_each_sequence(shape.cell == Cell::lstm ? &Moment<T>::advance_lstm : &Moment<T>::advance_plain);
    }
    for (int64_t b = 0; y && b < shape.batch; ++b) {
      T* const row = y + time_of(b) * shape.y_time_stride + b * shape.y_batch_stride;
      has_ended(b) ? std::fill_n(row, hidden, 0) : std::copy_n(h + b * hidden, hidden, row);
    }
  }
  // The standard leaves the last state of an empty sequence open. This is ONNX Runtime's.
  for (int64_t b = 0; b < shape.batch; ++b) {
    if (length_of(b) > 0) continue;
    std::fill_n(h + b * hidden, hidden, 0);
    if (c) std::fill_n(c + b * hidden, hidden, 0);
  }
}

template struct Recurrence<float>;
template struct Recurrence<double>;

}  // namespace lissom
