// MaxpoolWithMask: each line of a window ends at its first element whose mask is 0.

#include <limits>

#include "ops/attention/heads.h"
#include "ops/conv/geometry.h"
#include "ops/core/work_meter.h"

namespace lissom {
namespace {

/// The positions of the input that a window covers.
WindowAxis::Range covered(const WindowAxis& axis, int64_t position) {
  const int64_t start = position * axis.stride - axis.pad_begin;
  return {start > 0 ? start : 0, start + axis.kernel < axis.input ? start + axis.kernel : axis.input};
}

/// The mask is ignored before the element `first_masked`.
void pool_masked_plane(float* out, const float* plane, const int32_t* mask, int64_t first_masked,
                       const GridWindow& window, WorkMeter meter) {
  const int64_t height = window[1].input, width = window[2].input;
  for (int64_t line = 0; line < window[0].output * window[1].output; ++line) {
    const WindowAxis::Range layers = covered(window[0], line / window[1].output),
                            rows = covered(window[1], line % window[1].output);
    for (int64_t position = 0; position < window[2].output; ++position) {
      const WindowAxis::Range columns = covered(window[2], position);
      float largest = std::numeric_limits<float>::lowest();
      int64_t work = 1;
      for (int64_t layer = layers.begin; layer < layers.end; ++layer) {
        for (int64_t row = rows.begin; row < rows.end; ++row, ++work) {
          const int64_t start = (layer * height + row) * width;
          for (int64_t i = start + columns.begin; i < start + columns.end && (mask[i] || i < first_masked);
               ++i, ++work)
            largest = plane[i] > largest ? plane[i] : largest;
        }
      }
      *out++ = largest;
      meter.add(work);
    }
  }
}

void infer_masked_pool(Inference& op) {
  const Dims& x = op.dims(0);
  check(x.size() >= 3 && x.size() <= 2 + max_grid_axes, "the input must have rank 3 to 5, not {}", x.size());
  Dims mask = x;
  mask[0] = mask[1] = Dim::unknown();
  check_dims(op, 1, mask);
  check(may_equal(x[0] * x[1], 0) || may_be_at_most(1, product(op.dims(1))), "the mask must not be empty");
  op.set_dims(0,
              windowed_dims(op.node, WindowUse::pooling, x, x[1], to_dims(op.node.integers("kernel_shape"))));
}

void bind_masked_pool(Binding& op) {
  const Operand x = op.input_as(0, ElementType::f32), mask = op.input(1),
                y = op.output_as(0, ElementType::f32);
  const Window given = window_of(op.node, WindowUse::pooling, x.shape, op.node.integers("kernel_shape"));
  GridWindow window;
  auto taps = static_cast<double>(y.size());
  for (size_t i = 0; i < given.size(); ++i) {
    window[window.size() - given.size() + i] = given[i];
    taps *= static_cast<double>(given[i].kernel);
  }
  const int64_t planes = x.shape[0] * x.shape[1], area = x.size() / planes;
  op.step([=, x = x.ref, masks = mask.ref, period = mask.size() / area, y = y.ref, pooled = y.size() / planes,
           first_masked = int64_t{given.size() > 1}, threads = op.threads_for(taps)](Run& run) {
    run.parallel_for(threads, planes, [&](int64_t plane, int) {
      // Only ONNX Runtime's kernel defines the operator. It finds a plane's mask so, and never masks the
      // first element of a plane that has several axes.
      const int32_t* const own = run.data<int32_t>(masks) + plane * area % period;
      pool_masked_plane(run.data<float>(y) + plane * pooled, run.data<float>(x) + plane * area, own,
                        first_masked, window, WorkMeter(run));
    });
  });
}

}  // namespace

extern const Operator op_ms_MaxpoolWithMask = {
    .name = "MaxpoolWithMask",
    .domain = microsoft_domain,
    .inputs = "X:T M:int32",
    .outputs = "Y:T",
    .types = "T=float",
    .attributes = "auto_pad:string=NOTSET kernel_shape:ints? pads:ints? storage_order:int=0 strides:ints?",
    .infer = infer_masked_pool,
    .bind = bind_masked_pool,
};

}  // namespace lissom
