// Neighbouring axes that are all reduced or all kept merge. Each pass then reduces the middle axis of
// [outer, length, inner]; a long one first becomes partial results, which is also more accurate.
#include "ops/reduction/reduce.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "ops/elementwise/formula.h"

namespace lissom {
namespace {

using enum ElementType;

constexpr int64_t chunk_elements = 32768;
constexpr int64_t shortest_chunk = 128;
constexpr int64_t strip_columns = 1024;

template <class T, Reduction reduction>
T fold(const T* x, int64_t count, int64_t stride) {
  using Limits = std::numeric_limits<T>;
  constexpr T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  constexpr T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  constexpr T identities[] = {0, 1, lowest, highest};
  T total = identities[static_cast<int>(reduction)];
  for (int64_t i = 0; i < count; ++i) {
    const T value = x[i * stride];
    if constexpr (reduction == Reduction::sum) total += value;
    if constexpr (reduction == Reduction::product) total *= value;
    if constexpr (reduction == Reduction::max) total = value > total || value != value ? value : total;
    if constexpr (reduction == Reduction::min) total = value < total || value != value ? value : total;
  }
  return total;
}

/// What ReductionKernels does for f32, but without the divisor.
template <class T, Reduction reduction, bool each_row>
void scalar_tile(const ReductionTile& tile) {
  const auto* source = static_cast<const T*>(tile.source);
  for (int64_t i = 0; i < (each_row ? tile.rows : tile.columns); ++i) {
    static_cast<T*>(tile.target)[i] = each_row ? fold<T, reduction>(source + i * tile.stride, tile.columns, 1)
                                               : fold<T, reduction>(source + i, tile.rows, tile.stride);
  }
}

template <class T, bool each_row>
ReductionFunction scalar_kernel(Reduction reduction) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (reduction) {
    case Reduction::sum: return scalar_tile<Wrapping, Reduction::sum, each_row>;
    case Reduction::product: return scalar_tile<Wrapping, Reduction::product, each_row>;
    case Reduction::max: return scalar_tile<T, Reduction::max, each_row>;
    default: return scalar_tile<T, Reduction::min, each_row>;
  }
}

ReductionFunction typed_kernel(Reduction reduction, ElementType type, bool each_row) {
  const TypedKernels* typed = typed_loops();
  return typed ? typed->reduce(reduction, type, each_row) : nullptr;
}

template <bool each_row>
ReductionFunction kernel_for(Reduction reduction, ElementType type) {
  if (type == f64) return scalar_kernel<double, each_row>(reduction);
  if (type == i64) return scalar_kernel<int64_t, each_row>(reduction);
  if (type == u64) return scalar_kernel<uint64_t, each_row>(reduction);
  const ReductionKernels& table = kernels<ReductionKernels>();
  return (each_row ? table.each_row : table.each_column)[static_cast<int>(reduction)];
}

/// From [outer, length, inner] to [outer, chunks, inner].
struct Pass {
  void operator()(Run& run) const {
    if (units == 1) return run_units(run, 0, 1);
    run.parallel_ranges(threads, units, 1,
                        [&](int64_t begin, int64_t end, int) { run_units(run, begin, end); });
  }

  /// A unit is one strip of columns in one chunk.
  void run_units(const Run& run, int64_t begin, int64_t end) const {
    std::byte* to = run.data(target);
    const std::byte* from = run.data(source);
    if (inner == 1 && chunks == 1)
      return kernel({to + begin * size, from + begin * length * size, end - begin, length, length, divisor});
    const int64_t strips = ceil_div(inner, strip_columns);
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t part = unit / strips;
      const int64_t column = unit % strips * strip_columns;
      const int64_t row = part % chunks * chunk;
      const int64_t count = std::min(chunk, length - row);
      kernel({.target = to + (part * inner + column) * size,
              .source = from + ((part / chunks * length + row) * inner + column) * size,
              .rows = inner == 1 ? 1 : count,
              .columns = inner == 1 ? count : std::min(strip_columns, inner - column),
              .stride = inner,
              .divisor = divisor});
    }
  }

  ReductionFunction kernel;
  Ref target, source;
  int64_t size;  // of an element
  int64_t length, inner, chunk, chunks, units;
  float divisor;
  int threads;
};

/// Replaces `data` and returns the new length. The divisor applies if that is 1.
int64_t emit_pass(Binding& binding, Reduction reduction, Operand& data, int64_t outer, int64_t length,
                  int64_t inner, float divisor) {
  const int64_t chunk = std::max(shortest_chunk, chunk_elements / inner);
  const int64_t chunks = std::max<int64_t>(ceil_div(length, chunk), 1);
  const double elements = static_cast<double>(outer * length * inner);
  Operand target = binding.temporary(data.type, {outer * chunks * inner});
  const ReductionFunction typed = length > 0 ? typed_kernel(reduction, data.type, inner == 1) : nullptr;
  binding.step(Pass{.kernel = typed        ? typed
                              : inner == 1 ? kernel_for<true>(reduction, data.type)
                                           : kernel_for<false>(reduction, data.type),
                    .target = target.ref,
                    .source = data.ref,
                    .size = static_cast<int64_t>(size_of(data.type)),
                    .length = length,
                    .inner = inner,
                    .chunk = chunk,
                    .chunks = chunks,
                    .units = outer * chunks * ceil_div(inner, strip_columns),
                    .divisor = chunks == 1 ? divisor : 1,
                    .threads = binding.threads_for(
                        elements * (typed || data.type == f32 ? cost::vector : cost::scalar))},
               elements);
  data = std::move(target);
  return chunks;
}

/// The divisor is for f32 only.
Operand reduce_and_divide(Binding& binding, Reduction reduction, const Operand& x, const AxisSet& axes,
                          float divisor) {
  const ElementType type =
      x.size() != 0 && typed_kernel(reduction, x.type, true) ? x.type : lane_type(x.type);
  const Shape order = x.axis_order();
  Shape shape = x.shape;
  Shape sizes;  // of the merged axes, outermost first; those at odd positions are reduced
  sizes.push_back(1);
  for (const int64_t axis : order) {
    if (shape[axis] == 1) continue;
    if (axes[axis] != (sizes.size() % 2 == 0)) sizes.push_back(1);
    sizes.back() *= shape[axis];
    if (axes[axis]) shape[axis] = 1;
  }

  Operand data(type, {0}, {});
  if (x.size() != 0) {
    data = binding.arranged(binding.converted(x, type), order);
  } else if (const int64_t count = element_count(shape)) {
    emit_pass(binding, reduction, data, count, 0, 1, divisor);
  } else {
    data = binding.temporary(type, shape);
  }
  while (x.size() != 0) {
    size_t longest = 0;
    size_t remaining = 0;
    for (size_t i = 1; i < sizes.size(); i += 2) {
      remaining += sizes[i] > 1;
      if (sizes[i] > 1 && (longest == 0 || sizes[i] > sizes[longest])) longest = i;
    }
    if (remaining == 0) break;
    sizes[longest] =
        emit_pass(binding, reduction, data, element_count(sizes.slice(0, longest)), sizes[longest],
                  element_count(sizes.from(longest + 1)), remaining == 1 ? divisor : 1);
  }
  data.strides = dense_strides(shape, order);
  data.shape = std::move(shape);
  return data;
}

}  // namespace

AxisSet axis_range(size_t first, size_t last, size_t rank) {
  AxisSet axes(rank);
  std::fill(axes.begin() + first, axes.begin() + last, true);
  return axes;
}

Operand reduce(Binding& binding, Reduction reduction, const Operand& x, const AxisSet& axes) {
  return reduce_and_divide(binding, reduction, x, axes, 1);
}

Operand average(Binding& binding, const Operand& x, const AxisSet& axes) {
  int64_t count = 1;
  for (size_t axis = 0; axis < axes.size(); ++axis) count *= axes[axis] ? x.shape[axis] : 1;
  if (lane_type(x.type) == f32)
    return reduce_and_divide(binding, Reduction::sum, x, axes, static_cast<float>(count));
  Program program(binding);
  return program.evaluate(program.read(reduce(binding, Reduction::sum, x, axes)) /
                          static_cast<double>(count));
}

Lines lines_along(Binding& binding, const Operand& x, size_t first, size_t last, bool innermost) {
  // The axes stay together and in sequence, where the last of them that is longer than 1 lies.
  size_t anchor = last;
  while (anchor > first && x.shape[anchor - 1] == 1) --anchor;
  Lines lines;
  Shape inside;
  bool passed = false;
  for (const int64_t axis : x.axis_order()) {
    const auto index = static_cast<size_t>(axis);
    if (index >= first && index < last) {
      passed |= !innermost && index + 1 == anchor;
      lines.length *= x.shape[index];
    } else {
      (passed ? inside : lines.order).push_back(axis);
      (passed ? lines.inner : lines.outer) *= x.shape[index];
    }
  }
  for (size_t axis = first; axis < last; ++axis) lines.order.push_back(static_cast<int64_t>(axis));
  lines.order.append(inside);
  lines.x = binding.arranged(binding.converted(x, lane_type(x.type)), lines.order);
  return lines;
}

}  // namespace lissom
