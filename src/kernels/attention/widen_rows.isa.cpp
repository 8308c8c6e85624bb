#include "kernels/attention/widen_rows.h"

#include "kernels/simd/bytes.h"
#include "kernels/simd/dispatch.h"
#include "kernels/simd/narrow_floats.h"

namespace lissom::LISSOM_ISA {
namespace {

/// `widen(source)` gives the `lanes` elements at `source`, which have `bits` each. Those of 8 bits or fewer
/// are quantised.
template <int bits, class Widen>
LISSOM_INLINE void widen_rows(float* out, const StoredRows& original, Widen widen) {
  constexpr int bytes = lanes * bits / 8;
  const StoredRows stored = original;
  const int64_t rest = stored.columns % lanes, whole = stored.columns - rest;
  for (int64_t i = 0; i < stored.rows; ++i, out += stored.columns) {
    const auto* source = reinterpret_cast<const uint8_t*>(stored.data + i * stored.stride);
    for (int64_t j = 0; j < whole; j += lanes, source += bytes)
      store(out + j, bits > 8 ? widen(source) : widen(source) * load(stored.scales + j));
    if (rest <= 0) continue;
    const Bits padded = load_some(source, rest * bits / 8);
    const Floats last = widen(reinterpret_cast<const uint8_t*>(&padded));
    store_partial(out + whole, bits > 8 ? last : last * load_partial(stored.scales + whole, rest), rest);
  }
}

void widen_f16(float* out, const StoredRows& stored) {
  widen_rows<16>(out, stored, [](const uint8_t* source) { return load_f16(source); });
}

void widen_bf16(float* out, const StoredRows& stored) {
  widen_rows<16>(out, stored, [](const uint8_t* source) { return load_bf16(source); });
}

void widen_int8(float* out, const StoredRows& stored) {
  widen_rows<8>(out, stored,
                [](const uint8_t* source) { return to_floats((load_bytes(source, lanes) ^ 128) - 128); });
}

void widen_int4(float* out, const StoredRows& stored) {
  widen_rows<4>(out, stored, [](const uint8_t* source) {
    // Each lane takes the 32 bits that hold its value, and shifts that down.
    int32_t words[2] = {};
    __builtin_memcpy(words, source, lanes / 2);
    const Ints word = select(lane_indices() < 8, splat_int(words[0]), splat_int(words[1]));
    return to_floats(((word >> (lane_indices() % 8 * 4)) & 15) - int4_zero_point);
  });
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const WidenRowsKernels& compiled_kernels<WidenRowsKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr WidenRowsKernels table = {widen_f16, widen_bf16, widen_int8, widen_int4};
  return table;
}

}  // namespace lissom
