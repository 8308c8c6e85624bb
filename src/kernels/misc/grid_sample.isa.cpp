#include "kernels/misc/grid_sample.h"

#include "kernels/simd/dispatch.h"
#include "kernels/simd/gather.h"

namespace lissom::LISSOM_ISA {
namespace {

/// One neighbour of each of a vector of points.
struct Neighbour {
  Ints offsets;
  Floats weights;
};

/// A NaN becomes `lowest`.
LISSOM_INLINE Floats limited(Floats x, float lowest, float highest) {
  return select(x > lowest, min(splat(highest), x), splat(lowest));
}

LISSOM_INLINE Floats cubic_weights(Floats d) {
  return select(d <= 1.0f, (1.25f * d - 2.25f) * d * d + 1.0f, -0.75f * (((d - 5.0f) * d + 8.0f) * d - 4.0f));
}

/// Multiplies `count` neighbours by those along one more axis.
LISSOM_INLINE void add_axis(const GridSampler& sampler, int axis, Floats coordinates, Neighbour* neighbours,
                            int count) {
  const auto size = static_cast<float>(sampler.sizes[axis]);
  const float margin = sampler.align_corners ? 0 : 1, span = size - 1 + margin, period = 2 * span;
  const bool reflects = sampler.padding == GridPadding::reflection && size > 1;
  Floats x = ((coordinates + 1.0f) * span - margin) * 0.5f;
  x = limited(x, reflects ? -0x1p52f : -4, reflects ? 0x1p52f : size + 3);
  if (any(abs(x) > 0x1p22f)) [[unlikely]] {
    for (int i = 0; i < lanes; ++i) {
      if (__builtin_fabsf(x[i]) > 0x1p22f) x[i] = __builtin_fmodf(x[i], period);
    }
  }
  if (sampler.taps == 1) x = round(x);
  const Floats first = floor(x) - (sampler.taps == 4 ? 1.0f : 0.0f);
  for (int tap = sampler.taps; tap-- > 0;) {
    Floats position = first + static_cast<float>(tap);
    const Floats distance = abs(position - x);
    Floats weights = sampler.taps == 4 ? cubic_weights(distance) : 1.0f - distance;
    if (reflects) {
      position -= floor(position / period) * period;
      position = select(position >= size, period - margin - position, position);
    }
    const Floats inside = min(splat(size - 1), max(Floats{}, position));
    if (sampler.padding == GridPadding::zeros) weights = select(inside == position, weights, Floats{});
    const Ints offsets = to_ints(inside) * sampler.strides[axis];
    for (int i = 0; i < count; ++i)
      neighbours[tap * count + i] = {neighbours[i].offsets + offsets, neighbours[i].weights * weights};
  }
}

LISSOM_INLINE Floats add_weighted(Floats sum, Floats weights, Floats values) {
  return fma(weights, from_bits(bits_of(values) & (weights != 0.0f)), sum);
}

void sample(const GridSampler& given, float* out, const float* image, const float* points, int64_t total) {
  const GridSampler sampler = given;
  const int64_t channels = sampler.channels;
  Neighbour neighbours[4 * 4 * 4];
  for (int64_t first = 0; first < total; first += lanes) {
    const int64_t length = lesser<int64_t>(total - first, lanes);
    neighbours[0] = {Ints{}, splat(1)};
    int count = 1;
    for (int axis = 0; axis < sampler.axes; ++axis, count *= sampler.taps) {
      add_axis(sampler, axis,
               gather(points + first * sampler.axes + axis, spaced_offsets(length, sampler.axes)), neighbours,
               count);
    }
    if (!sampler.channels_last) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const float* plane = image + channel * sampler.image_channel_stride;
        Floats sum = splat(-0.0f);
        for (int i = 0; i < count; ++i)
          sum = add_weighted(sum, neighbours[i].weights, gather(plane, neighbours[i].offsets));
        store_up_to(out + channel * sampler.out_channel_stride + first, sum, length);
      }
      continue;
    }
    for (int64_t point = 0; point < length; ++point) {
      for (int64_t next = 0; next < channels; next += lanes) {
        const int64_t channel = lesser(next, channels - lanes);  // the last vector overlaps the one before it
        Floats sum = splat(-0.0f);
        for (int i = 0; i < count; ++i) {
          sum = add_weighted(sum, splat(neighbours[i].weights[point]),
                             load(image + neighbours[i].offsets[point] + channel));
        }
        store(out + (first + point) * channels + channel, sum);
      }
    }
  }
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const GridSampleKernels& compiled_kernels<GridSampleKernels, Isa::LISSOM_ISA>() {
  static constexpr GridSampleKernels table = {.sample = LISSOM_ISA::sample, .lanes = LISSOM_ISA::lanes};
  return table;
}

}  // namespace lissom
