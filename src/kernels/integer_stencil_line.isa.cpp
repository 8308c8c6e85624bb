#include "kernels/integer_stencil_line.h"

#include "kernels/dispatch.h"
#include "kernels/simd_dots.h"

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

template <ByteDot dot, int vectors = panel_vectors>
[[gnu::noinline, gnu::flatten]] void multiply_line(const IntegerStencilLine& given) {
  if constexpr (vectors > 1) {
    if (given.columns <= (vectors - 1) * lanes) return multiply_line<dot, vectors - 1>(given);
  }
  // Widening needs registers of its own.
  constexpr int pixels = dot == ByteDot::native ? integer_stencil_block : integer_stencil_block / 2;
  const IntegerStencilLine line = given;  // which no store can change
  for (int64_t x = 0; x < line.pixels; x += pixels) {
    Bits sums[pixels][vectors];
    for_tile<pixels, vectors>([&](int r, int v) { sums[r][v] = load_bits(line.start + v * lanes); });
    const auto* b = reinterpret_cast<const Bits*>(line.weights);
    int64_t i = 0;
    do {
      const uint32_t* a = line.quads + x * line.pixel_step + line.offsets[i];
      Bits weights[vectors];
      for_tile<1, vectors>([&](int, int v) { weights[v] = b[i * panel_vectors + v]; });
      for_tile<pixels, vectors>([&](int r, int v) {
        sums[r][v] = add_dots<dot>(sums[r][v], load_bits(a + r * line.pixel_step + v * lanes), weights[v]);
      });
    } while (++i < line.offset_count);
    for_tile<pixels, vectors>(
        [&](int r, int v) { store_bits(line.sums + (x + r) * panel_width + v * lanes, sums[r][v]); });
  }
}

void subtract_zeros(uint32_t* sums, const uint32_t* input_sums, const ColumnTerms& terms, int64_t pixels) {
  for (int64_t at = 0; at < pixels * panel_width; at += lanes)
    store_bits(sums + at,
               load_bits(sums + at) - load_bits(input_sums + at) * load_bits(terms.zeros + at % panel_width));
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const IntegerStencilKernels& compiled_kernels<IntegerStencilKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  constexpr ByteDot best = has_native_dots ? ByteDot::native : ByteDot::composed;
  static constexpr IntegerStencilKernels table = {
      interleave_lines, {multiply_line<ByteDot::composed>, multiply_line<best>}, subtract_zeros};
  return table;
}

}  // namespace lissom
