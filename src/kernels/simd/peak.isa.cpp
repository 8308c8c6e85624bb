#include "kernels/simd/peak.h"

#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {
namespace {

int64_t multiply_add(int64_t rounds, float* value) {
  constexpr int chains = register_count * 3 / 4;  // more than any CPU has multiply-adds in flight
  const Floats factor = splat(*value), term = splat(*value + 1);
  Floats sums[chains];
  LISSOM_UNROLL
  for (int i = 0; i < chains; ++i) sums[i] = splat(*value + static_cast<float>(i));
  for (int64_t iteration = 0; iteration < rounds; ++iteration) {
    LISSOM_UNROLL
    for (Floats& sum : sums) sum = fma(sum, factor, term);
  }
  Floats total{};
  LISSOM_UNROLL
  for (const Floats sum : sums) total += sum;
  *value = reduce_sum(total);
  return rounds * chains * lanes * 2;
}

/// In several streams, since one does not keep the prefetchers busy.
void read_streams(const float* source, int64_t count, float* result) {
  constexpr int streams = 4, width = 2;
  const int64_t length = count / streams;
  Ints seen[streams][width] = {};
  for (int64_t at = 0; at < length; at += width * lanes) {
    LISSOM_UNROLL
    for (int s = 0; s < streams; ++s) {
      LISSOM_UNROLL
      for (int v = 0; v < width; ++v) seen[s][v] |= bits_of(load(source + s * length + at + v * lanes));
    }
  }
  Ints all{};
  LISSOM_UNROLL
  for (int s = 0; s < streams; ++s) all |= seen[s][0] | seen[s][1];
  *result = reduce_sum(to_floats(all));
}

constexpr PeakKernels table = {.multiply_add = multiply_add, .read = read_streams};

}  // namespace
}  // namespace lissom::LISSOM_ISA

template <>
const lissom::PeakKernels& lissom::compiled_kernels<lissom::PeakKernels, lissom::Isa::LISSOM_ISA>() {
  return LISSOM_ISA::table;
}
