#include "kernels/quantize/quantize.h"

#include "kernels/simd/bytes.h"
#include "kernels/simd/dispatch.h"

namespace lissom::LISSOM_ISA {
namespace {

/// Calls `action(position, count)` for whole vectors, and then for the rest.
template <class Action>
LISSOM_INLINE void for_vectors(int64_t count, Action action) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) action(i, lanes);
  if (i < count) action(i, count - i);
}

[[gnu::flatten]] void quantize(const Block& block) {
  auto* target = static_cast<uint8_t*>(block.result);
  const auto* x = static_cast<const float*>(block.arguments[0]);
  const auto* scales = static_cast<const float*>(block.arguments[1]);
  const auto* zero_points = static_cast<const float*>(block.arguments[2]);
  const float lowest = block.settings.to == ElementType::i8 ? -128 : 0;
  for_vectors(block.count, [&](int64_t i, int64_t count) {
    const Floats quotient = load_up_to(x + i, count) / load_up_to(scales + i, count);
    store_bytes(target + i, quantize_lanes(quotient, load_up_to(zero_points + i, count), lowest), count);
  });
}

[[gnu::flatten]] void dequantize(const Block& block) {
  auto* target = static_cast<float*>(block.result);
  const auto* x = static_cast<const uint8_t*>(block.arguments[0]);
  const auto* scales = static_cast<const float*>(block.arguments[1]);
  const auto* zero_points = static_cast<const float*>(block.arguments[2]);
  const int32_t sign = block.settings.from == ElementType::i8 ? 128 : 0;
  for_vectors(block.count, [&](int64_t i, int64_t count) {
    const Floats quantized = to_floats((load_bytes(x + i, count) ^ sign) - sign);
    store_up_to(target + i, (quantized - load_up_to(zero_points + i, count)) * load_up_to(scales + i, count),
                count);
  });
}

QuantParams quant_params_of(const BlockSettings& settings, ElementType type) {
  const bool is_signed = type == ElementType::i8;
  return {settings.unary.alpha, static_cast<int32_t>(settings.unary.beta) + (is_signed ? 128 : 0), is_signed};
}

[[gnu::flatten]] void quantize_evenly(const Block& block) {
  const auto* x = static_cast<const float*>(block.arguments[0]);
  const QuantParams quant = quant_params_of(block.settings, block.settings.to);
  encode_all(static_cast<uint8_t*>(block.result), block.count, quant,
             [&](int64_t i, int64_t count) { return load_up_to(x + i, count) / quant.scale; });
}

[[gnu::flatten]] void dequantize_evenly(const Block& block) {
  auto* target = static_cast<float*>(block.result);
  const auto* x = static_cast<const uint8_t*>(block.arguments[0]);
  const QuantParams quant = quant_params_of(block.settings, block.settings.from);
  for_vectors(block.count, [&](int64_t i, int64_t count) {
    store_up_to(target + i, load_reals(x + i, count, quant), count);
  });
}

void extend_range(ValueRange& range, const float* source, int64_t count) {
  constexpr int chains = 4;
  Floats low[chains] = {splat(range.low)}, high[chains] = {splat(range.high)};
  const auto extend = [&](int chain, Floats x) {
#if LISSOM_AVX2 || LISSOM_AVX512
    // Here a NaN in the first operand gives the second.
    low[chain] = min(x, low[chain]);
    high[chain] = max(x, high[chain]);
#else
    low[chain] = select(x < low[chain], x, low[chain]);
    high[chain] = select(x > high[chain], x, high[chain]);
#endif
  };
  int64_t i = 0;
  for (; i + chains * lanes <= count; i += chains * lanes) {
    LISSOM_UNROLL
    for (int chain = 0; chain < chains; ++chain) extend(chain, load(source + i + chain * lanes));
  }
  for (; i < count; i += lanes) extend(0, load_up_to(source + i, count - i));
  range.low = reduce_min(min(min(low[0], low[1]), min(low[2], low[3])));
  range.high = reduce_max(max(max(high[0], high[1]), max(high[2], high[3])));
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const QuantizeKernels& compiled_kernels<QuantizeKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr QuantizeKernels table = {quantize, dequantize, quantize_evenly, dequantize_evenly,
                                            extend_range};
  return table;
}

}  // namespace lissom
