#include "ops/gemm/plain_loops.h"

#include <algorithm>

namespace lissom {
namespace {

/// Adds what one channel of the input gives to one channel of the output.
void convolve_plane(const Run& run, double* out, const double* image, const double* weights,
                    const Window& window, bool transposed) {
  const size_t rank = window.size();
  const Shape zeros(rank);
  Shape position(rank), positions, tap(rank), kernel;
  for (const WindowAxis& axis : window) {
    positions.push_back(transposed ? axis.input : axis.output);
    kernel.push_back(axis.kernel);
  }
  int64_t centre = 0;
  do {
    run.check_cancelled();
    const double* weight = weights;
    do {
      int64_t reached = 0;
      size_t i = 0;
      for (; i < rank; ++i) {
        const WindowAxis& axis = window[i];
        const int64_t size = transposed ? axis.output : axis.input;
        const int64_t at = position[i] * axis.stride - axis.pad_begin + tap[i] * axis.dilation;
        if (at < 0 || at >= size) break;
        reached = reached * size + at;
      }
      if (i == rank) out[transposed ? reached : centre] += *weight * image[transposed ? centre : reached];
      ++weight;
    } while (advance_index(tap, zeros, kernel));
    ++centre;
  } while (advance_index(position, zeros, positions));
}

}  // namespace

void bind_plain_convolution(Binding& op, const Window& window, bool transposed) {
  const Operand x = op.input_as(0, ElementType::f64), w = op.input_as(1, ElementType::f64);
  const Ref bias = op.has_input(2) ? op.input_as(2, ElementType::f64).ref : Ref{};
  const Operand y = op.output_as(0, ElementType::f64);
  const int64_t groups = op.node.integer("group"), inputs = x.shape[1] / groups,
                outputs = y.shape[1] / groups;
  const int64_t x_plane = element_count(x.shape.from(2)), y_plane = element_count(y.shape.from(2));
  const int64_t taps = element_count(w.shape.from(2));
  const double terms =
      static_cast<double>(transposed ? x.size() : y.size()) * static_cast<double>(w.shape[1] * taps);
  const int threads = op.threads_for(5 * terms);
  op.step(
      [=, x = x.ref, w = w.ref, planes = y.shape[0] * y.shape[1], y = y.ref](Run& run) {
        run.parallel_for(threads, planes, [&](int64_t plane, int) {
          const int64_t channel = plane % (groups * outputs);
          double* out = run.data<double>(y) + plane * y_plane;
          std::fill_n(out, y_plane, bias ? run.data<double>(bias)[channel] : 0);
          for (int64_t c = 0; c < inputs && x_plane > 0; ++c) {
            const int64_t filter = transposed ? (channel / outputs * inputs + c) * outputs + channel % outputs
                                              : channel * inputs + c;
            convolve_plane(run, out, run.data<double>(x) + (plane / outputs * inputs + c) * x_plane,
                           run.data<double>(w) + filter * taps, window, transposed);
          }
        });
      },
      2 * terms);
}

}  // namespace lissom
