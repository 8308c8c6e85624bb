// The micro-kernels for fp16 and bf16 weights.
#include "kernels/gemm/float/tile.h"
#include "kernels/simd/narrow_floats.h"

namespace lissom::LISSOM_ISA {
namespace {

using namespace float_tiles;

struct F16Weights {
  using Element = uint16_t;
  static LISSOM_INLINE Floats widened(const uint16_t* source) { return load_f16(source); }
};

struct Bf16Weights {
  using Element = uint16_t;
  static LISSOM_INLINE Floats widened(const uint16_t* source) { return load_bf16(source); }
};

template <class Weights>
void multiply(const PanelGemm& gemm) {
  multiply_panel<Weights, max_vectors>(gemm);
}

/// Stores each vector that it widens, which costs little beside a tile's multiplications.
template <class Weights>
struct Keeping {
  using Element = uint16_t;
  LISSOM_INLINE Floats widened(const uint16_t* source) {
    const Floats weights = Weights::widened(source);
    store(next, weights);
    next += lanes;
    return weights;
  }

  float* next;
};

template <class Weights, int vectors = max_vectors>
[[gnu::noinline, gnu::flatten]] uint32_t multiply_and_widen(const PanelGemm& gemm, float* panel) {
  if constexpr (vectors > 1) {
    if (gemm.columns <= (vectors - 1) * lanes) return multiply_and_widen<Weights, vectors - 1>(gemm, panel);
  }
  Tile<Keeping<Weights>, max_rows(vectors), vectors> tile(gemm, 0, {panel});
  tile.template accumulate<false>({reinterpret_cast<Address>(gemm.panel), 0});
  if (gemm.epilogue) tile.apply(*gemm.epilogue);
  tile.write();
  return max_rows(vectors);
}

template <class Weights>
void widen(float* target, const uint16_t* source, int64_t count) {
  for (; count >= lanes; count -= lanes, source += lanes, target += lanes)
    store(target, Weights::widened(source));
  if (count == 0) return;
  uint16_t rest[lanes] = {};
  __builtin_memcpy(rest, source, static_cast<size_t>(2 * count));
  store(target, Weights::widened(rest));
}

/// Packs `2 * lanes` rows of up to `lanes` columns whose own elements are consecutive. Two rows travel
/// together, as one row of floats.
void pack_transposed(PanelRows<uint16_t>& target, const char* source, int64_t stride, int64_t columns) {
  Floats square[lanes];
  LISSOM_UNROLL
  for (int i = 0; i < lanes; ++i) square[i] = i < columns ? load(source + 2 * i * stride) : Floats{};
  transpose(square);
  for (const Floats pairs : square) {
    for (int shift = 0; shift < 32; shift += 16) {
      const int place = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 16 - shift : shift;
      const auto row = __builtin_convertvector(reinterpret_cast<Bits>(pairs) >> place, LaneShorts);
      __builtin_memcpy(target.next(), &row, sizeof row);
    }
  }
}

void pack(uint16_t* panel, const MatrixView& source, int64_t taps, int64_t depth, int64_t columns) {
  const int64_t rows = taps * depth, row_stride = source.row_stride, column_stride = source.column_stride;
  const int64_t width = columns == 1 ? 1 : (columns + lanes - 1) / lanes * lanes;
  for (int64_t j = 0; j < columns; j += lanes) {
    const char* const from = static_cast<const char*>(source.data) + 2 * j * column_stride;
    const int64_t count = lesser<int64_t>(columns - j, lanes);
    PanelRows<uint16_t> target(panel + j, width, taps, depth);
    int64_t row = 0;
    for (; column_stride == 1 && count == lanes && row < rows; ++row)
      __builtin_memcpy(target.next(), from + 2 * row * row_stride, 2 * lanes);
    for (; row_stride == 1 && columns > 1 && row + 2 * lanes <= rows; row += 2 * lanes)
      pack_transposed(target, from + 2 * row, column_stride, count);
    for (; row < rows; ++row) {
      uint16_t* const to = target.next();
      if (columns > 1) __builtin_memset(to, 0, 2 * lanes);
      for (int64_t i = 0; i < count; ++i)
        __builtin_memcpy(to + i, from + 2 * (row * row_stride + i * column_stride), 2);
    }
  }
}

template <class Weights>
constexpr NarrowLoops loops = {pack, multiply<Weights>, multiply_and_widen<Weights>, widen<Weights>};

}  // namespace

const MicroKernel& f16_widening() {
  static constexpr FloatMicroKernel kernel = {
      float_gemm::describe("f16_widening", Isa::LISSOM_ISA, WeightFormat::f16, float_tile),
      compiled_kernels<F32GemmKernels, Isa::LISSOM_ISA>, &loops<F16Weights>};
  return kernel;
}

const MicroKernel& bf16_widening() {
  static constexpr FloatMicroKernel kernel = {
      float_gemm::describe("bf16_widening", Isa::LISSOM_ISA, WeightFormat::bf16, float_tile),
      compiled_kernels<F32GemmKernels, Isa::LISSOM_ISA>, &loops<Bf16Weights>};
  return kernel;
}

}  // namespace lissom::LISSOM_ISA
