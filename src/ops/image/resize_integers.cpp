#include "ops/image/resize_integers.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/memory/allocation.h"
#include "base/types/element_traits.h"
#include "kernels/misc/multilinear.h"
#include "ops/shape/axes.h"

namespace lissom {
namespace {

using enum ElementType;

std::vector<Neighbours> neighbours(const ResizeAxis& axis, const ResizeSettings& settings, int64_t stride,
                                   bool has_fixed_weights) {
  require_memory(checked_multiply(axis.output_size, sizeof(Neighbours)));
  std::vector<Neighbours> all(static_cast<size_t>(axis.output_size));
  const int64_t last = axis.input_size - 1;
  const float one = has_fixed_weights ? fixed_weight_one : 1;
  for (int64_t i = 0; i < axis.output_size; ++i) {
    const double x = limited(axis.rounded_coordinate(i, settings), 0, static_cast<double>(last));
    const auto below = static_cast<int64_t>(x);
    double fraction = below == last ? 0.5 : x - static_cast<double>(below);
    if (has_fixed_weights) fraction = std::floor(fraction * fixed_weight_one);
    const auto weight = static_cast<float>(fraction);
    all[i] = {{below * stride, std::min(below + 1, last) * stride}, {one - weight, weight}};
  }
  return all;
}

template <class T>
void emit_rounding_of(Binding& op, const Operand& image, ElementType type, IntegerRounding rounding) {
  const bool is_signed = types::signed_integers.contains(type);
  const T limit = static_cast<T>(std::ldexp(1.0, bit_width(type) - is_signed));
  op.step([rounding, y = image.ref, count = static_cast<size_t>(image.size()),
           lowest = is_signed ? -limit : 0, highest = std::floor(std::nextafter(limit, T{0}))](Run& run) {
    using enum IntegerRounding;
    for (T& x : std::span(run.data<T>(y), count)) {
      const T whole = rounding == half_up     ? std::floor(x + T{0.5})
                      : rounding == half_away ? std::round(x)
                                              : std::trunc(x);
      x = std::clamp(whole, lowest, highest);
    }
  });
}

}  // namespace

Operand resize_multilinear(Binding& op, std::span<const ResizeAxis> axes, const ResizeSettings& settings) {
  const ElementType type = op.type(0);
  const size_t rank = axes.size();
  if (!TypeSet{i8, u8, i32}.contains(type) || rank < 2 || rank > 5) return {};
  const bool is_channels_last = rank == 4 && axes[1].changes(settings);
  const size_t count = 2 + rank % 2, first = rank - count - is_channels_last;
  for (size_t i = 0; i < rank; ++i) {
    if ((i < first || i >= first + count) && axes[i].changes(settings)) return {};
  }

  const bool keeps_channels_inside = first == 2 && op.strided_input(0).strides[1] == 1;
  const Shape order = keeps_channels_inside ? channels_last_order(rank) : all_axes(rank);
  const Operand x = op.arranged(op.strided_input(0), order);
  Operand y = op.output(0, order);
  const Shape stored = x.transposed(order).shape, strides = dense_strides(stored);
  const size_t depth = first - keeps_channels_inside;
  const bool has_fixed_weights = is_channels_last && type != i32;
  std::vector<Neighbours> tables[3] = {{}, {}, {Neighbours{}}};  // from the innermost axis on
  for (size_t i = 0; i < count; ++i) {
    tables[count - 1 - i] = neighbours(axes[first + i], settings, strides[depth + i], has_fixed_weights);
  }
  const int64_t channels = element_count(stored.from(depth + count)),
                line_size = channels * std::ssize(tables[0]);
  op.step([=, columns = std::move(tables[0]), rows = std::move(tables[1]), planes = std::move(tables[2]),
           kernel = multilinear_kernel(type, static_cast<int>(count), has_fixed_weights), from = x.ref,
           to = y.ref, image_size = element_count(stored.from(depth)), lines = y.size() / line_size,
           threads = op.threads_for(2 * static_cast<double>(y.size()))](Run& run) {
    const auto element = static_cast<int64_t>(size_of(type));
    run.parallel_ranges(threads, lines, 1, [&](int64_t begin, int64_t end, int) {
      for (int64_t line = begin; line < end; ++line) {
        const int64_t plane = line / std::ssize(rows), image = plane / std::ssize(planes);
        kernel(run.data(to) + line * line_size * element, run.data(from) + image * image_size * element,
               {columns.data(), std::ssize(columns), channels, rows[line % std::ssize(rows)],
                planes[plane % std::ssize(planes)]});
      }
    });
  });
  return y;
}

std::vector<Sample> filter_taps(const ResizeAxis& axis, const ResizeSettings& settings, int64_t stride,
                                bool has_fixed_weights) {
  const bool cubic = settings.interpolation == Interpolation::cubic;
  const float spread = settings.antialias ? std::max(1 / axis.rounded_scale(), 1.0f) : 1;
  const float support = cubic ? 2 * spread : spread;
  const int64_t each = 2 * static_cast<int64_t>(std::ceil(support)) + 1, last = axis.input_size - 1;
  require_memory(element_count(Shape{axis.output_size, each, sizeof(Sample)}));
  std::vector<Sample> all(static_cast<size_t>(axis.output_size * each));
  std::vector<float> weights(static_cast<size_t>(each));
  for (int64_t i = 0; i < axis.output_size; ++i) {
    const double x = limited(axis.rounded_coordinate(i, settings), -1, static_cast<double>(axis.input_size));
    const float centre = 0.5f + static_cast<float>(x);
    const auto begin = static_cast<int64_t>(std::floor(double{centre - support} + 0.5));
    const int64_t end =
        std::min(static_cast<int64_t>(std::floor(double{centre + support} + 0.5)), begin + each);
    const auto weight_at = [&](int64_t position) {
      const float distance = std::abs((static_cast<float>(position) - centre + 0.5f) * (1 / spread));
      return settings.exclude_outside && (position < 0 || position > last) ? 0
             : cubic ? cubic_weight(distance, static_cast<float>(settings.cubic_coefficient))
                     : std::max(1 - distance, 0.0f);
    };
    const int64_t first = std::clamp<int64_t>(begin, 0, last);
    for (int64_t k = 0; k < each; ++k)
      weights[k] = first + k < std::min(end, last + 1) ? weight_at(first + k) : 0;
    float sum = 0;
    for (int64_t position = begin; position < end; ++position) {
      sum += weight_at(position);
      if (position < 0 || position > last) weights[position < 0 ? 0 : last - first] += weight_at(position);
    }
    for (int64_t k = 0; k < each; ++k) {
      const float weight = weights[k] * (sum == 0 ? 1 : 1 / sum);
      all[i * each + k] = {std::min(first + k, last) * stride,
                           has_fixed_weights ? std::round(weight * 0x1p22f) / 0x1p22f : weight};
    }
  }
  return all;
}

void blend_in_order(void* target, const void* source, const Sample* taps, int64_t count, int64_t taps_each,
                    int64_t width) {
  auto* out = static_cast<float*>(target);
  for (int64_t pixel = 0; pixel < count; ++pixel, taps += taps_each) {
    for (int64_t c = 0; c < width; ++c, ++out) {
      *out = 0;
      for (const Sample& tap : std::span(taps, static_cast<size_t>(taps_each)))
        *out += static_cast<const float*>(source)[tap.offset + c] * static_cast<float>(tap.weight);
    }
  }
}

void emit_rounding(Binding& op, const Operand& image, ElementType type, IntegerRounding rounding) {
  (image.type == f32 ? emit_rounding_of<float> : emit_rounding_of<double>)(op, image, type, rounding);
}

}  // namespace lissom
