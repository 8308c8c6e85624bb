#include "kernels/conv/depthwise_line.h"

#include "kernels/simd/dispatch.h"
#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {
namespace {

using enum DepthwiseKind;

LISSOM_INLINE void fetch(Address address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

/// Asks for the inputs that the next line will be first to read, and for the results two blocks on.
template <int stride, int width>
LISSOM_INLINE void look_ahead(const DepthwiseLine& line, int64_t x, int64_t channel) {
  const Address* newest = line.table + (line.table_rows - 1) * line.table_width + x * stride;
  LISSOM_UNROLL
  for (int j = 0; j < width * stride; ++j) fetch(newest[j] + line.lookahead + 4 * channel);
  const auto out = reinterpret_cast<Address>(line.out + channel);
  LISSOM_UNROLL
  for (int i = 0; i < width; ++i) fetch(out + 4 * (x + i + 2 * width) * line.channels);
}

/// One vector of channels for up to `width` pixels. If `narrow`, there are fewer channels than lanes.
template <DepthwiseKind kind, int span, int stride, int width, bool narrow>
LISSOM_INLINE void make_block(const DepthwiseLine& line, int64_t x, int64_t count, int64_t channel) {
  const int64_t channels = line.channels;
  const auto read = [&](const float* pixel) {
    return narrow ? load_partial(pixel, channels) : load(pixel + channel);
  };

  Floats results[width];
  LISSOM_UNROLL
  for (int i = 0; i < width; ++i) results[i] = splat(kind == maximum ? -__builtin_inff() : 0);

  const Address* inputs = line.table + x * stride;
  const float* next_weights = line.weights;
  for (int64_t row = line.table_rows; row > 0; --row, inputs += line.table_width) {
    Floats weights[span];
    if constexpr (kind == weighted_sum) {
      LISSOM_UNROLL
      for (int t = 0; t < span; ++t, next_weights += channels) weights[t] = read(next_weights);
    }
    LISSOM_UNROLL
    for (int j = 0; j < (width - 1) * stride + span; ++j) {
      Floats value = read(reinterpret_cast<const float*>(inputs[j]));
#if LISSOM_AVX2 || LISSOM_AVX512
      // Keeps the compiler from loading it again for each use.
      if constexpr (span > 1) asm("" : "+v"(value));
#endif
      LISSOM_UNROLL
      for (int i = 0; i < width; ++i) {
        const int t = j - i * stride;
        if (t < 0 || t >= span) continue;
        if constexpr (kind == weighted_sum) results[i] = fma(value, weights[t], results[i]);
        if constexpr (kind == maximum) results[i] = select(value == value, max(value, results[i]), value);
        if constexpr (kind == average) results[i] += value;
      }
    }
  }

  if constexpr (kind == weighted_sum) {
    const Epilogue& epilogue = *line.epilogue;
    if (epilogue.scale) {
      const Floats shift = epilogue.shift ? read(epilogue.shift) : splat(-0.0f), scale = read(epilogue.scale);
      LISSOM_UNROLL
      for (int i = 0; i < width; ++i) results[i] = (results[i] + shift) * scale;
    }
    const Floats bias = epilogue.bias ? read(epilogue.bias) : splat(-0.0f);
    LISSOM_UNROLL
    for (int i = 0; i < width; ++i) results[i] += bias;
    if (line.residual) {
      LISSOM_UNROLL
      for (int i = 0; i < width; ++i) {
        if (i < count) results[i] += read(line.residual + (x + i) * line.residual_stride);
      }
    }
    if (epilogue.activation.function == Unary::clamp) {
      const Floats low = splat(epilogue.activation.alpha);
      const Floats high = splat(epilogue.activation.beta);
      LISSOM_UNROLL
      for (int i = 0; i < width; ++i) results[i] = min(high, max(low, results[i]));
    }
  }

  float* out = line.out + x * channels + channel;
  LISSOM_UNROLL
  for (int i = 0; i < width; ++i) {
    if (i >= count) break;
    if constexpr (kind == average) results[i] /= line.divisor * line.divisors[x + i];
    narrow ? store_partial(out + i * channels, results[i], channels) : store(out + i * channels, results[i]);
  }
}

template <DepthwiseKind kind, int span, int stride, int width, bool narrow>
LISSOM_INLINE void make_pixels(const DepthwiseLine& line, int64_t x) {
  const int64_t count = line.pixels - x;
  // The last vector may overlap the one before it.
  const int64_t last = narrow ? 0 : line.channels - lanes;
  for (int64_t channel = 0; channel < line.channels; channel += lanes) {
    if (!narrow && line.lookahead != 0 && channel % 16 == 0) look_ahead<stride, width>(line, x, channel);
    make_block<kind, span, stride, width, narrow>(line, x, count, lesser(channel, last));
  }
}

template <DepthwiseKind kind, int span = 1, int stride = 1, bool narrow = false>
[[gnu::flatten]] void make_line(const DepthwiseLine& original) {
  const DepthwiseLine line = original;  // which no store can change
  constexpr int half = depthwise_block / 2;
  int64_t x = 0;
  if constexpr (kind == weighted_sum && !narrow) {
    for (; x + half < line.pixels; x += depthwise_block)
      make_pixels<kind, span, stride, depthwise_block, false>(line, x);
  }
  for (; x < line.pixels; x += half) make_pixels<kind, span, stride, half, narrow>(line, x);
}

DepthwiseKernel find(DepthwiseKind kind, int64_t span, int64_t stride, int64_t channels) {
  const bool narrow = channels < lanes;
  if (span == 1 && stride == 1) {
    switch (kind) {
      case weighted_sum: return narrow ? make_line<weighted_sum, 1, 1, true> : make_line<weighted_sum>;
      case maximum: return narrow ? make_line<maximum, 1, 1, true> : make_line<maximum>;
      case average: return narrow ? make_line<average, 1, 1, true> : make_line<average>;
    }
  }
  if constexpr (has_fma) {
    if (kind != weighted_sum || narrow) return nullptr;
    if (span == 3 && stride == 1) return make_line<weighted_sum, 3, 1>;
    if (span == 3 && stride == 2) return make_line<weighted_sum, 3, 2>;
    if (span == 5 && stride == 1) return make_line<weighted_sum, 5, 1>;
    if (span == 5 && stride == 2) return make_line<weighted_sum, 5, 2>;
    if (span == 7 && stride == 1) return make_line<weighted_sum, 7, 1>;
  }
  return nullptr;
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const DepthwiseKernels& compiled_kernels<DepthwiseKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr DepthwiseKernels table = {find};
  return table;
}

}  // namespace lissom
