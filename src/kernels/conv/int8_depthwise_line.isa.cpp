#include "kernels/conv/int8_depthwise_line.h"

#include "kernels/simd/byte_dots.h"
#include "kernels/simd/dispatch.h"

namespace lissom::LISSOM_ISA {
namespace {

[[gnu::flatten]] void interleave_lines(uint32_t* quads, const uint8_t* const (&given)[4], int64_t count,
                                       bool flips) {
  const uint8_t* const sources[4] = {given[0], given[1], given[2], given[3]};
  const Bits flip = sign_flip(flips);
  const auto move = [&](int64_t at, int64_t bytes) {
    Bits x[4];
    for_tile<4, 1>([&](int i, int) { x[i] = load_some(sources[i] + at, bytes) ^ flip; });
    interleave(x);
    for_tile<4, 1>([&](int i, int) { store_bits(quads + at + i * lanes, x[i]); });
  };
  if (count < vector_bytes) return move(0, count);
  // The last vector may overlap the one before it.
  for (int64_t at = 0; at < count; at += vector_bytes) move(lesser(at, count - vector_bytes), vector_bytes);
}

using Sixteen = uint8_t __attribute__((vector_size(16)));

/// Bytes `i` of 48 that hold 16 pixels.
template <int... i>
LISSOM_INLINE Sixteen mix_colours(Sixteen red, Sixteen green, Sixteen blue) {
  const Sixteen two = __builtin_shufflevector(red, green, (i / 3 + (i % 3 == 1 ? 16 : 0))...);
  return __builtin_shufflevector(two, blue, (i % 3 == 2 ? i / 3 + 16 : i % 16)...);
}

template <int first>
LISSOM_INLINE void store_colours(uint8_t* pixels, const Sixteen (&x)[3]) {
  constexpr int i = first;
  const Sixteen mixed = mix_colours<i, i + 1, i + 2, i + 3, i + 4, i + 5, i + 6, i + 7, i + 8, i + 9, i + 10,
                                    i + 11, i + 12, i + 13, i + 14, i + 15>(x[0], x[1], x[2]);
  __builtin_memcpy(pixels + first, &mixed, 16);
}

void interleave_colours(uint8_t* pixels, const uint8_t* planes, int64_t plane_stride, int64_t count) {
  int64_t at = 0;
  // The portable set may have no shuffle of bytes.
  for (; has_native_dots && at + 16 <= count; at += 16) {
    Sixteen x[3];
    for_tile<3, 1>([&](int c, int) { __builtin_memcpy(&x[c], planes + c * plane_stride + at, 16); });
    store_colours<0>(pixels + 3 * at, x);
    store_colours<16>(pixels + 3 * at, x);
    store_colours<32>(pixels + 3 * at, x);
  }
  for (; at < count; ++at)
    for_tile<3, 1>([&](int c, int) { pixels[3 * at + c] = planes[c * plane_stride + at]; });
}

/// Adds to the sums of the pixels from `x` on. `add(at, v)` gives the function that adds the products of
/// vector `v` of a pixel and vector `at` of a panel.
template <int pixels, int vectors, class Add>
LISSOM_INLINE void sum_steps(Bits (&sums)[pixels][vectors], const Int8DepthwiseLine& line, int64_t x,
                             Add add) {
  int64_t i = 0;
  do {
    const uint32_t* a = line.quads + x * line.pixel_step + line.offsets[i];
    for_tile<1, vectors>([&](int, int v) {
      const auto step = add(i * panel_vectors + v, v);
      for_tile<pixels, 1>(
          [&](int r, int) { sums[r][v] = step(sums[r][v], load_bits(a + r * line.pixel_step + v * lanes)); });
    });
  } while (++i < line.offset_count);
}

template <DotMethod dot, int vectors, bool has_zero_points>
[[gnu::noinline, gnu::flatten]] void multiply_pixels(const Int8DepthwiseLine& given) {
  // Where weights are widened and their products take 32 bits, the zero points can simply be subtracted from
  // them.
  constexpr bool centres = has_zero_points && has_pair_sums && dot == DotMethod::composed;
  constexpr int pixels = has_fma ? int8_depthwise_block : int8_depthwise_block / 2;
  const Int8DepthwiseLine line = given;  // which no store can change
  const auto* const weights = reinterpret_cast<const Bits*>(line.weights);
  const auto* const ones = reinterpret_cast<const Bits*>(line.ones);
  const auto times = [](Bits b) { return [b](Bits sums, Bits a) { return add_dots<dot>(sums, a, b); }; };
  for (int64_t x = 0; x < line.pixels; x += pixels) {
    Bits sums[pixels][vectors] = {};
    if constexpr (has_zero_points && !centres)
      sum_steps(sums, line, x, [&](int64_t at, int) { return times(ones[at]); });
    for_tile<pixels, vectors>([&](int r, int v) {
      const Bits start = load_bits(line.start + v * lanes);
      sums[r][v] =
          has_zero_points && !centres ? start - sums[r][v] * load_bits(line.zero_points + v * lanes) : start;
    });
    sum_steps(sums, line, x, [&](int64_t at, [[maybe_unused]] int v) {
      if constexpr (centres) {
        const Bits zero_points = ones[at] * (load_bits(line.zero_points + v * lanes) & 0xff);
        const Shorts low = low_signed(weights[at]) - low_signed(zero_points),
                     high = high_signed(weights[at]) - high_signed(zero_points);
        return [=](Bits sum, Bits a) {
          return add_pairs(add_pairs(sum, low_unsigned(a), low), high_unsigned(a), high);
        };
      } else {
        return times(weights[at]);
      }
    });
    for_tile<pixels, vectors>(
        [&](int r, int v) { store_bits(line.sums + (x + r) * panel_width + v * lanes, sums[r][v]); });
  }
}

template <DotMethod dot, int vectors = panel_vectors>
void multiply_line(const Int8DepthwiseLine& line) {
  if constexpr (vectors > 1) {
    if (line.columns <= (vectors - 1) * lanes) return multiply_line<dot, vectors - 1>(line);
  }
  (line.zero_points ? multiply_pixels<dot, vectors, true> : multiply_pixels<dot, vectors, false>)(line);
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const Int8DepthwiseKernels& compiled_kernels<Int8DepthwiseKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  constexpr DotMethod best = has_native_dots ? DotMethod::native : DotMethod::composed;
  static constexpr Int8DepthwiseKernels table = {
      interleave_lines,    interleave_colours, multiply_line<DotMethod::composed>,
      multiply_line<best>, native_dot_feature, native_dots_are_signed};
  return table;
}

}  // namespace lissom
