#include "kernels/conv/int8_pool_window.h"

#include "kernels/simd/byte_dots.h"
#include "kernels/simd/dispatch.h"

namespace lissom::LISSOM_ISA {
namespace {

template <class Action>
LISSOM_INLINE void for_pixels(const Int8PoolWindow& window, int64_t channel, Action action) {
  for (int64_t z = 0; z < window.counts[0]; ++z) {
    for (int64_t y = 0; y < window.counts[1]; ++y) {
      const uint8_t* line = window.corner + z * window.steps[0] + y * window.steps[1] + channel;
      for (int64_t x = 0; x < window.counts[2]; ++x) action(line + x * window.steps[2]);
    }
  }
}

[[gnu::flatten]] void maximum(uint8_t* out, const Int8PoolWindow& window) {
  const Bits flip = sign_flip(window.quant.is_signed);
  for (int64_t channel = 0; channel < window.channels; channel += vector_bytes) {
    const int64_t count = window.channels - channel;
    Bytes best{};
    for_pixels(window, channel, [&](const uint8_t* pixel) {
      const auto quantized = reinterpret_cast<Bytes>(load_some(pixel, count) ^ flip);
      best = best > quantized ? best : quantized;
    });
    store_some(out + channel, reinterpret_cast<Bits>(best) ^ flip, count);
  }
}

/// Of `vectors` from a channel on, of which the last has `count` lanes.
template <int vectors>
LISSOM_INLINE void average_vectors(float* out, const Int8PoolWindow& window, float divisor, int64_t channel,
                                   int64_t count) {
  const int32_t flip = window.quant.is_signed ? 128 : 0;
  const auto pixels = static_cast<int32_t>(window.counts[0] * window.counts[1] * window.counts[2]);
  Ints sums[vectors];
  for_tile<1, vectors>([&](int, int v) { sums[v] = splat_int(-pixels * window.quant.zero_point); });
  for_pixels(window, channel, [&](const uint8_t* pixel) {
    for_tile<1, vectors>([&](int, int v) { sums[v] += load_bytes(pixel + v * lanes, count) ^ flip; });
  });
  for_tile<1, vectors>([&](int, int v) {
    store_up_to(out + channel + v * lanes, to_floats(sums[v]) * window.quant.scale / divisor, count);
  });
}

[[gnu::flatten]] void average(float* out, const Int8PoolWindow& window, float divisor) {
  int64_t channel = 0;
  for (; channel + 4 * lanes <= window.channels; channel += 4 * lanes)
    average_vectors<4>(out, window, divisor, channel, lanes);
  for (; channel < window.channels; channel += lanes)
    average_vectors<1>(out, window, divisor, channel, window.channels - channel);
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const Int8PoolKernels& compiled_kernels<Int8PoolKernels, Isa::LISSOM_ISA>() {
  static constexpr Int8PoolKernels table = {LISSOM_ISA::maximum, LISSOM_ISA::average};
  return table;
}

}  // namespace lissom
