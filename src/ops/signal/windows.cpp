// The tables of signal processing: windows, and the mel filter bank.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/types/element_traits.h"
#include "ops/elementwise/cast.h"

namespace lissom {
namespace {

Dim read_size(Inference& op, size_t input) {
  const std::optional<int64_t> size = op.read_integer(input);
  check(size.value_or(0) >= 0, "input {} cannot be negative, but is {}", input, size.value_or(0));
  return size ? Dim(*size) : Dim::unknown();
}

void infer_window(Inference& op) {
  op.set_type(0, element_type_from(op.node.integer("output_datatype")));
  op.set_dims(0, {read_size(op, 0)});
}

/// a + c cos 2x - b cos x, in the order that makes a peak exactly 1 for the integer types.
void bind_cosine_sum(Binding& op, double a, double b, double c) {
  const int64_t size = op.output_shape(0)[0];
  const auto period = static_cast<double>(op.node.integer("periodic") ? size : size - 1);
  const Operand window = op.temporary(ElementType::f64, {size});
  op.step([y = window.ref, size, period, a, b, c](Run& run) {
    for (int64_t i = 0; i < size; ++i) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(i) / period;
      run.data<double>(y)[i] = a + c * std::cos(2 * angle) - b * std::cos(angle);
    }
  });
  Program program(op);
  program.write_output(0, cast(program.read(window), op.output_type(0)));
}

void bind_hann(Binding& op) { bind_cosine_sum(op, 0.5, 0.5, 0); }
void bind_blackman(Binding& op) { bind_cosine_sum(op, 0.42, 0.5, 0.08); }
void bind_hamming(Binding& op) {
  if (!op.node.has("alpha")) return bind_cosine_sum(op, 25.0 / 46, 21.0 / 46, 0);
  bind_cosine_sum(op, op.node.real("alpha"), op.node.real("beta"), 0);
}

void infer_mel(Inference& op) {
  for (size_t i = 2; i < 5; ++i)
    check(may_equal(product(op.dims(i)), 1), "input {} must have one element, not the shape {}", i,
          op.dims(i));
  op.set_type(0, element_type_from(op.node.integer("output_datatype")));
  op.set_dims(0, {read_size(op, 1) / 2 + 1, read_size(op, 0)});
}

void write_mel_weights(double* y, int64_t bands, int64_t length, double rate, double lower, double upper) {
  check(rate > 0 && lower >= 0 && upper >= 0, "the edges {} and {} at the sample rate {} make no range",
        lower, upper, rate);
  const int64_t bins = length / 2 + 1;
  const double low = std::log1p(lower / 700);
  const double step = (std::log1p(upper / 700) - low) / static_cast<double>(bands + 2);
  const auto bin_of = [&](int64_t point) {
    const double hertz = point ? 700 * std::expm1(low + static_cast<double>(point) * step) : lower;
    const double bin = std::floor(static_cast<double>(length + 1) * hertz / rate);
    check(bin < static_cast<double>(bins), "the upper edge {} lies beyond half the sample rate {}", upper,
          rate);
    return static_cast<int64_t>(bin);
  };
  std::fill_n(y, bins * bands, 0);
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t left = bin_of(band), centre = bin_of(band + 1), right = bin_of(band + 2);
    for (int64_t bin = left; bin < right; ++bin) {
      const int64_t foot = bin < centre ? left : right;
      if (bin != foot)
        y[bin * bands + band] = static_cast<double>(bin - foot) / static_cast<double>(centre - foot);
    }
    if (left <= centre) y[centre * bands + band] = 1;
  }
}

void bind_mel(Binding& op) {
  const auto real = [&](size_t input) { return op.input_as(input, ElementType::f64).ref; };
  op.step([bands = *op.read_integer(0), length = *op.read_integer(1), rate = real(2), lower = real(3),
           upper = real(4), y = op.output_as(0, ElementType::f64).ref](Run& run) {
    write_mel_weights(run.data<double>(y), bands, length, *run.data<double>(rate), *run.data<double>(lower),
                      *run.data<double>(upper));
  });
}

constexpr Operator window(const char* name, void (*bind)(Binding&), const char* versions = "17",
                          const char* attributes = "output_datatype:int=1 periodic:int=1") {
  return {.name = name,
          .versions = versions,
          .inputs = "size:T1",
          .outputs = "output:T2",
          .types = "T1=int32|int64 T2=numbers",
          .attributes = attributes,
          .infer = infer_window,
          .bind = bind};
}

}  // namespace

extern const Operator op_HannWindow = window("HannWindow", bind_hann);
extern const Operator op_BlackmanWindow = window("BlackmanWindow", bind_blackman);
extern const Operator op_HammingWindow =
    window("HammingWindow", bind_hamming, "17 29",
           "output_datatype:int=1 periodic:int=1 alpha:float=0.54@29.. beta:float=0.46@29..");

extern const Operator op_MelWeightMatrix = {
    .name = "MelWeightMatrix",
    .versions = "17",
    .inputs = "num_mel_bins:T1 dft_length:T1 sample_rate:T1 lower_edge_hertz:T2 upper_edge_hertz:T2",
    .outputs = "output:T3",
    .types = "T1=int32|int64 T2=floats T3=numbers",
    .attributes = "output_datatype:int=1",
    .infer = infer_mel,
    .bind = bind_mel,
};

}  // namespace lissom
