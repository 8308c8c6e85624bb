// DFT and STFT, computed in float64 whatever their type.
#include <algorithm>
#include <cmath>
#include <optional>

#include "base/memory/allocation.h"
#include "kernels/misc/fourier.h"
#include "kernels/misc/fourier_phases.h"
#include "ops/core/binding.h"
#include "ops/core/work_meter.h"

namespace lissom {
namespace {

/// Where the signals of a batch lie. The axes of the view are two of the batch, the samples and the parts.
struct Signals {
  explicit Signals(const Operand& view)
      : ref(view.ref),
        inner(view.shape[1]),
        samples(view.shape[2]),
        complex(view.shape[3] == 2),
        strides{view.strides[0], view.strides[1], view.strides[2]} {}

  double* start(const Run& run, int64_t signal) const {
    return run.data<double>(ref) + signal / inner * strides[0] + signal % inner * strides[1];
  }

  Ref ref;
  int64_t inner;
  int64_t samples;
  bool complex;
  int64_t strides[3];
};

struct Transform {
  /// The inverse is the conjugate of the transform of the conjugate.
  void run_one(const Run& run, int64_t signal, Complex* work) const {
    const double sign = inverse ? -1 : 1;
    const bool half_spectrum = !output.complex;
    const int64_t given = std::min(input.samples, half_spectrum ? length / 2 + 1 : length);
    const double* weights = run.data<double>(window);
    const double* first = given ? input.start(run, signal) : nullptr;
    for (int64_t k = 0; k < given; ++k) {
      const double* x = first + k * input.strides[2];
      const double weight = weights ? weights[k] : 1;
      work[k] = {x[0] * weight, input.complex ? x[1] * weight * sign : 0};
    }
    std::fill(work + given, work + length, Complex());
    for (int64_t k = 1; half_spectrum && 2 * k < length; ++k)
      work[length - k] = {work[k].real, -work[k].imaginary};

    double samples[FourierPhases::longest];
    for (int64_t k = 0; phases && k < phases->sample_count(); ++k) samples[k] = work[k].real;

    WorkMeter meter(run);
    Complex* result = fourier.transform(work, [&](int64_t operations) { meter.add(operations); });
    if (!input.complex) {  // these bins are real, whatever the rounding
      result[0].imaginary = 0;
      if (length % 2 == 0) result[length / 2].imaginary = 0;
    }
    const double scale = 1 / static_cast<double>(length);
    for (int64_t k = 0; inverse && k < output.samples; ++k) result[k] = conjugate(result[k]) * scale;
    if (phases) phases->settle(samples, result, output.samples);
    double* y = output.start(run, signal);
    for (int64_t k = 0; k < output.samples; ++k) {
      y[k * output.strides[2]] = result[k].real;
      if (output.complex) y[k * output.strides[2] + 1] = result[k].imaginary;
    }
  }

  Signals input;
  Signals output;
  Ref window;
  int64_t length;
  bool inverse;
  Fourier fourier;
  std::optional<FourierPhases> phases = {};
};

void emit(Binding& op, const Operand& input, const Operand& output, Ref window, int64_t length,
          bool inverse) {
  constexpr int64_t longest = int64_t{1} << 26;  // whose tables take gigabytes
  check(length <= longest, "the transform's length is {}, and the limit is {}", length, longest);
  require_memory(2 * length * int64_t{sizeof(Complex)});  // as the work will, before the tables are made
  Transform transform{Signals(input), Signals(output), window, length, inverse, Fourier(length)};
  if (op.type(0) != ElementType::f64 && transform.output.complex)
    transform.phases.emplace(length, !transform.input.complex && !inverse);
  const int64_t count = output.shape[0] * output.shape[1];
  const int64_t work_size = transform.fourier.work_size();
  const double flops =
      2.5 * static_cast<double>(count * work_size) * std::log2(static_cast<double>(work_size));
  const int threads = op.threads_for(flops / 4, count);
  const Ref work = op.temporary(ElementType::f64, {threads, work_size, 2}).ref;
  op.step(
      [transform = std::move(transform), count, threads, work, work_size](Run& run) {
        run.parallel_for(threads, count, [&](int64_t signal, int worker) {
          transform.run_one(run, signal, run.data<Complex>(work) + worker * work_size);
        });
      },
      flops);
}

void check_parts(const Dims& dims) {
  check(dims.size() >= 2 && (may_equal(dims.back(), 1) || may_equal(dims.back(), 2)),
        "the signal's last axis must hold 1 or 2 parts, but its shape is {}", dims);
}

/// A length or step that an input gives.
Dim read_positive(Inference& op, size_t input, const char* name) {
  const std::optional<int64_t> value = op.read_integer(input);
  if (!value) return Dim::unknown();
  check(*value > 0, "{} must be positive, not {}", name, *value);
  return *value;
}

std::optional<size_t> dft_axis(Inference& op) {
  const std::optional<int64_t> axis = op.has_input(2)       ? op.read_integer(2)
                                      : op.node.has("axis") ? op.node.integer("axis")
                                                            : -2;
  if (!axis) return std::nullopt;
  const size_t position = normalize_axis(*axis, op.rank(0));
  check(position + 1 < op.rank(0), "axis {} holds the real and imaginary parts", *axis);
  return position;
}

Dim dft_length(Inference& op, Dim samples) {
  if (op.has_input(1)) return read_positive(op, 1, "dft_length");
  return op.node.integer("inverse") && op.node.integer("onesided") ? (samples - 1) * 2 : samples;
}

void infer_dft(Inference& op) {
  Dims dims = op.dims(0);
  check_parts(dims);
  const bool inverse = op.node.integer("inverse"), onesided = op.node.integer("onesided");
  check(!onesided || !inverse || may_equal(dims.back(), 2),
        "a one-sided inverse transform needs a complex signal");
  const std::optional<size_t> axis = dft_axis(op);
  const Dim length = dft_length(op, axis ? dims[*axis] : Dim::unknown());
  if (!axis) dims = unknown_dims(dims.size());
  if (axis) dims[*axis] = onesided && !inverse ? length / 2 + 1 : length;
  dims.back() = onesided && inverse ? 1 : 2;
  // A length of 0 serves only where there is nothing to compute: half of its spectrum would have one bin.
  check(may_be_at_most(1, length) || (may_equal(length, 0) && may_equal(product(dims), 0)),
        "a transform of the shape {} would have no length", op.dims(0));
  op.set_dims(0, std::move(dims));
}

void bind_dft(Binding& op) {
  const size_t axis = *dft_axis(op);
  const auto signals = [&](const Operand& x) {
    const Shape shape{element_count(x.shape.slice(0, axis)), x.shape[axis],
                      element_count(x.shape.slice(axis + 1, x.rank() - 1)), x.shape.back()};
    return Operand(x.type, shape, x.ref).transposed(Shape{0, 2, 1, 3});
  };
  const Operand input = signals(op.input_as(0, ElementType::f64));
  emit(op, input, signals(op.output_as(0, ElementType::f64)), {}, dft_length(op, op.shape(0)[axis]).value(),
       op.node.integer("inverse"));
}

Dim frame_length(Inference& op) {
  if (!op.has_input(2)) return op.has_input(3) ? read_positive(op, 3, "frame_length") : op.dims(0)[1];
  check(op.rank(2) == 1, "the window must have rank 1, not the shape {}", op.dims(2));
  if (!op.has_input(3)) return op.dims(2)[0];
  return merge(op.dims(2)[0], read_positive(op, 3, "frame_length"), "the window's size and frame_length");
}

void infer_stft(Inference& op) {
  Dims dims = op.dims(0);
  if (dims.size() == 2) dims.push_back(1);  // as PyTorch exports it
  check(dims.size() == 3, "the signal must have rank 3, not the shape {}", dims);
  check_parts(dims);
  const bool onesided = op.node.integer("onesided");
  const Dim step = read_positive(op, 1, "frame_step");
  const Dim length = frame_length(op);
  check(may_be_at_most(1, length) && may_be_at_most(length, dims[1]),
        "a frame of {} samples does not fit a signal of {}", length, dims[1]);
  op.set_dims(0, {dims[0], (dims[1] - length) / step + 1, onesided ? length / 2 + 1 : length, 2});
}

void bind_stft(Binding& op) {
  Operand frames = op.input_as(0, ElementType::f64);
  const Ref window = op.input_as(2, ElementType::f64).ref;
  const Operand output = op.output_as(0, ElementType::f64);
  const int64_t parts = frames.rank() == 3 ? frames.shape[2] : 1, samples = frames.shape[1];
  const int64_t length = frame_length(op).value();
  frames.strides = {samples * parts, std::min(*op.read_integer(1), samples) * parts, parts, 1};
  frames.shape = {output.shape[0], output.shape[1], length, parts};
  emit(op, frames, output, window, length, false);
}

}  // namespace

extern const Operator op_DFT = {
    .name = "DFT",
    .versions = "17 20",
    .inputs = "input:T1 dft_length:T2? axis:int64?@20..",
    .outputs = "output:T1",
    .types = "T1=floats T2=int32|int64",
    .attributes = "axis:int=1@..19 inverse:int=0 onesided:int=0",
    .infer = infer_dft,
    .bind = bind_dft,
};

extern const Operator op_STFT = {
    .name = "STFT",
    .versions = "17",
    .inputs = "signal:T1 frame_step:T2 window:T1? frame_length:T2?",
    .outputs = "output:T1",
    .types = "T1=floats T2=int32|int64",
    .attributes = "onesided:int=1",
    .infer = infer_stft,
    .bind = bind_stft,
};

}  // namespace lissom
