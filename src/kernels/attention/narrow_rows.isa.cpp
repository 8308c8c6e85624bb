#include "kernels/attention/row_streams.h"
#include "kernels/simd/dispatch.h"
#include "kernels/simd/narrow_floats.h"

namespace lissom::LISSOM_ISA {
namespace {

/// `widen` gives the `lanes` elements at its argument, which have `bits` each. Those of 8 bits or fewer are
/// quantised.
template <int bits, Floats (*widen)(const void*)>
struct NarrowRows {
  static constexpr bool has_partial_vectors = false;

  static LISSOM_INLINE Floats load(const std::byte* row, const float* scales, int64_t j, int64_t) {
    const Floats values = widen(row + (bits < 8 ? j >> 1 : j * (bits / 8)));
    return bits > 8 ? values : values * LISSOM_ISA::load(scales + j);
  }

  static void widen_rows(float* out, const StoredRows& original) {
    const StoredRows stored = original;
    const int64_t rest = stored.columns % lanes, whole = stored.columns - rest;
    for (int64_t i = 0; i < stored.rows; ++i, out += stored.columns) {
      const std::byte* const row = stored.data + i * stored.stride;
      for (int64_t j = 0; j < whole; j += lanes) store(out + j, load(row, stored.scales, j, lanes));
      if (rest <= 0) continue;
      const Bits padded =
          load_some(reinterpret_cast<const uint8_t*>(row) + whole * bits / 8, rest * bits / 8);
      const Floats last = widen(&padded);
      store_partial(out + whole, bits > 8 ? last : last * load_partial(stored.scales + whole, rest), rest);
    }
  }

  static constexpr RowKernels kernels() {
    using namespace row_streams;
    return {multiply<Dot<NarrowRows>>, multiply<Accumulate<NarrowRows>>, widen_rows};
  }
};

LISSOM_INLINE Floats load_int8(const void* source) {
#if LISSOM_AVX2
  return to_floats(reinterpret_cast<Ints>(_mm256_cvtepi8_epi32(_mm_loadu_si64(source))));
#else
  return to_floats((load_bytes(static_cast<const uint8_t*>(source), lanes) ^ 128) - 128);
#endif
}

/// Each lane takes the 32 bits that hold its value, and shifts that down.
LISSOM_INLINE Floats load_int4(const void* source) {
  int32_t words[2] = {};
  __builtin_memcpy(words, source, lanes / 2);
  const Ints word = select(lane_indices() < 8, splat_int(words[0]), splat_int(words[1]));
  return to_floats(((word >> (lane_indices() % 8 * 4)) & 15) - int4_zero_point);
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const NarrowRowKernels& compiled_kernels<NarrowRowKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr NarrowRowKernels table = {
      NarrowRows<16, load_f16>::kernels(), NarrowRows<16, load_bf16>::kernels(),
      NarrowRows<8, load_int8>::kernels(), NarrowRows<4, load_int4>::kernels()};
  return table;
}

}  // namespace lissom
