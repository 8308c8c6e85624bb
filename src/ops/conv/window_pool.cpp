// MaxPool, AveragePool and LpPool.

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/features.h"
#include "ops/conv/geometry.h"
#include "ops/conv/plane_pool.h"
#include "ops/core/work_meter.h"
#include "ops/gemm/steps.h"
#include "ops/quantized/pool_step.h"

namespace lissom {
namespace {

using enum ElementType;

enum class Pooling { maximum, average, norm };

void infer_pool(Inference& op) {
  const Dims& x = op.dims(0);
  check(x.size() >= 3, "the input must have rank 3 or more, not {}", x.size());
  const Dims result =
      windowed_dims(op.node, WindowUse::pooling, x, x[1], to_dims(op.node.integers("kernel_shape")));
  op.set_dims(0, result);
  if (op.has_output(1)) op.set_dims(1, result);
}

Footprint pool_footprint(const Inference& op) {
  const Shape kernel = op.node.integers("kernel_shape");
  return {window_of(op.node, WindowUse::pooling, *to_numbers(op.dims(0)), kernel), element_count(kernel)};
}

/// Indices would count from the start of the whole image.
bool has_no_indices(const Inference& op) { return op.output_count() == 1; }

constexpr Locality max_pool_locality = {has_no_indices, pool_footprint};

void infer_norm_pool(Inference& op) {
  check(op.node.integer("p") > 0, "p must be positive, not {}", op.node.integer("p"));
  infer_pool(op);
}

/// The offset of a window's first NaN, or else of its first largest element. It has `taps` in each row.
[[gnu::noinline]] int64_t find_largest(const double* plane, std::span<const int64_t> rows, int64_t taps,
                                       int64_t step) {
  const bool is_large = std::ssize(rows) * taps > 16;
  int64_t chosen = rows[0];
  double best = plane[chosen];
  for (int64_t offset : rows) {
    for (int64_t left = taps; left > 0; --left, offset += step) {
      const double value = plane[offset];
      if (is_large && value <= best) continue;  // small windows would mispredict this
      if (std::isnan(value)) return offset;
      chosen = std::max(chosen, offset & -int64_t{value > best});
      best = value > best ? value : best;
    }
  }
  return chosen;
}

/// Pools one channel of one image at a time, in f64.
struct PlainPool {
  Pooling kind;
  Window window;
  bool counts_padding;
  bool column_major;
  double power;
  double lowest;  // the maximum of a window that holds no element

  /// For a window that holds no element, ONNX Runtime takes -1 as each coordinate.
  int64_t offset_of_nothing() const {
    int64_t offset = 0;
    for (size_t i = 0; i < window.size(); ++i)
      offset = offset * window[column_major ? window.size() - 1 - i : i].input - 1;
    return offset;
  }

  /// Lists the lines that the windows of one line of the output cover. Returns their part of the divisor.
  double find_rows(Shape& rows, int64_t line) const {
    rows = {0};
    double divisor = 1;
    int64_t stride = window.back().input;
    for (size_t i = window.size() - 1; i-- > 0; line /= window[i].output, stride *= window[i].input) {
      const WindowAxis& axis = window[i];
      const int64_t position = line % axis.output;
      const WindowAxis::Range taps = axis.taps_within(position, 0, axis.input);
      Shape outer;
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
        for (const int64_t row : rows)
          outer.push_back(row + (position * axis.stride - axis.pad_begin + tap * axis.dilation) * stride);
      }
      rows = std::move(outer);
      divisor *= static_cast<double>(axis.divisor(position, counts_padding));
    }
    return divisor;
  }

  int64_t index_of(int64_t offset) const {
    if (offset < 0) return offset_of_nothing();
    if (!column_major) return offset;
    int64_t index = 0;
    for (size_t i = window.size(); i-- > 0; offset /= window[i].input)
      index = index * window[i].input + offset % window[i].input;
    return index;
  }

  /// `indices` may be null. They count from `first_index`.
  void pool_plane(WorkMeter meter, double* out, int64_t* indices, const double* plane, int64_t first_index,
                  int64_t pixels) const {
    const WindowAxis axis = window.back();
    Shape rows;
    for (int64_t line = 0; line < pixels / axis.output; ++line) {
      const double divisor = find_rows(rows, line);
      for (int64_t x = 0; x < axis.output; ++x) {
        const int64_t start = x * axis.stride - axis.pad_begin;
        WindowAxis::Range taps{0, axis.kernel};
        if (start < 0 || (axis.kernel - 1) * axis.dilation >= axis.input - start)
          taps = axis.taps_within(x, 0, axis.input);
        const int64_t across = taps.end - taps.begin, count = std::ssize(rows) * across;
        meter.add(1 + count);
        double result = kind == Pooling::maximum ? lowest : 0;
        int64_t chosen = -1;
        if (kind == Pooling::maximum && count > 0) {
          const int64_t first = start + taps.begin * axis.dilation;
          chosen = first + find_largest(plane + first, rows, across, across > 1 ? axis.dilation : 0);
          result = plane[chosen];
        } else {
          for (const int64_t row : rows) {
            for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
              const double value = plane[row + start + tap * axis.dilation];
              result += kind == Pooling::average ? value
                        : power == 2             ? value * value
                                                 : std::pow(std::abs(value), power);
            }
          }
        }
        if (kind == Pooling::average)
          result /= std::max(divisor * static_cast<double>(axis.divisor(x, counts_padding)), 1.0);
        if (kind == Pooling::norm) result = power == 2 ? std::sqrt(result) : std::pow(result, 1 / power);
        *out++ = result;
        if (indices) *indices++ = first_index + index_of(chosen);
      }
    }
  }
};

void bind_plain_pool(Binding& op, const PlainPool& pool, double taps) {
  const Operand x = op.input_as(0, f64), y = op.output_as(0, f64);
  const Ref indices = op.has_output(1) ? op.output(1).ref : Ref{};
  const int64_t planes = y.shape[0] * y.shape[1], x_plane = x.size() / planes, y_plane = y.size() / planes;
  const int threads = op.threads_for(5 * taps * static_cast<double>(y.size()));
  op.step([=, x = x.ref, y = y.ref](Run& run) {
    run.parallel_for(threads, planes, [&](int64_t plane, int) {
      pool.pool_plane(WorkMeter(run), run.data<double>(y) + plane * y_plane,
                      indices ? run.data<int64_t>(indices) + plane * y_plane : nullptr,
                      run.data<double>(x) + plane * x_plane, plane * x_plane, y_plane);
    });
  });
}

bool may_miss_the_input(const WindowAxis& axis) {
  const auto misses = [&](int64_t position) { return axis.divisor(position, false) <= 0; };
  return (axis.kernel > 1 && axis.dilation > axis.input) || misses(0) || misses(axis.output - 1);
}

double lowest_of(ElementType type) {
  if (type == i8 || type == u8) return type == i8 ? INT8_MIN : 0;
  return type == f64 ? std::numeric_limits<double>::lowest() : double{std::numeric_limits<float>::lowest()};
}

void bind_pool(Binding& op, Pooling kind) {
  // The vector kernels list every tap of a window, also those in the padding.
  constexpr double max_listed_taps = 1 << 14;
  const Node& node = op.node;
  const Window window = window_of(node, WindowUse::pooling, op.shape(0), node.integers("kernel_shape"));
  const bool counts_padding = is_set(node, "count_include_pad");
  double taps = 1;
  for (const WindowAxis& axis : window) taps *= static_cast<double>(axis.kernel);
  if (kind == Pooling::norm || op.type(0) == f64 || op.has_output(1) || window.size() > max_grid_axes ||
      taps > max_listed_taps || std::ranges::any_of(window, may_miss_the_input)) {
    const double power = kind == Pooling::norm ? static_cast<double>(node.integer("p")) : 1;
    return bind_plain_pool(
        op, {kind, window, counts_padding, is_set(node, "storage_order"), power, lowest_of(op.type(0))},
        taps);
  }
  if (suits_int8_pool(op.strided_input(0), window)) {
    return emit_int8_pool(op, DepthwiseKind::maximum, op.strided_input(0), {.is_signed = op.type(0) == i8},
                          window, op.output(0, channels_last_order(op.rank(0))));
  }
  const DepthwiseKind vector_kind =
      kind == Pooling::maximum ? DepthwiseKind::maximum : DepthwiseKind::average;
  if (const auto by_planes = if_linked<bind_plane_pool>();
      by_planes && by_planes(op, vector_kind, window, counts_padding))
    return;
  const Operand x = f32_pixels(op, op.strided_input(0));
  const Operand y = op.output_as(0, f32, channels_last_order(x.rank()));
  const GridAxes axes(window);
  const DepthwiseShape shape{.kind = vector_kind,
                             .batch = y.shape[0],
                             .channels = y.shape[1],
                             .window = axes.select(window),
                             .input_strides = axes.strides(x),
                             .counts_padding = counts_padding};
  emit_depthwise(op, shape, x.ref, {}, y.ref, {});
}

}  // namespace

#define POOL_ATTRIBUTES "auto_pad:string=NOTSET kernel_shape:ints pads:ints? strides:ints?"

extern const Operator op_MaxPool = {
    .name = "MaxPool",
    .versions = "1 8 10 11 12 22",
    .inputs = "X:T",
    .outputs = "Y:T Indices:I?@8..",
    .types = "T=floats|int8|uint8 I=int64",
    .attributes = POOL_ATTRIBUTES " storage_order:int=0@8.. ceil_mode:int=0@10.. dilations:ints?@10..",
    .infer = infer_pool,
    .bind = [](Binding& op) { bind_pool(op, Pooling::maximum); },
    .locality = &max_pool_locality,
};

extern const Operator op_AveragePool = {
    .name = "AveragePool",
    .versions = "1 7 10 11 19 22",
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=floats",
    .attributes = POOL_ATTRIBUTES " count_include_pad:int=0@7.. ceil_mode:int=0@10.. dilations:ints?@19..",
    .infer = infer_pool,
    .bind = [](Binding& op) { bind_pool(op, Pooling::average); },
};

extern const Operator op_LpPool = {
    .name = "LpPool",
    .versions = "2 11 18 22",
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=floats",
    .attributes = POOL_ATTRIBUTES " p:int=2 ceil_mode:int=0@18.. dilations:ints?@18..",
    .infer = infer_norm_pool,
    .bind = [](Binding& op) { bind_pool(op, Pooling::norm); },
};

}  // namespace lissom
