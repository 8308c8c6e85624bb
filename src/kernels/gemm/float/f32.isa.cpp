// The micro-kernel for f32 weights.
#include "kernels/gemm/float/tile.h"

namespace lissom::LISSOM_ISA {
namespace {

using namespace float_tiles;

struct F32Weights {
  using Element = float;
  static LISSOM_INLINE Floats widened(const float* source) { return load(source); }
};

void multiply_by_column(const PanelGemm& original) {
  const PanelGemm gemm = original;
  const Epilogue epilogue = gemm.epilogue ? *gemm.epilogue : Epilogue{};
  const float shift = epilogue.shift ? epilogue.shift[gemm.column] : -0.0f;
  const float scale = epilogue.scale ? epilogue.scale[gemm.column] : 1;
  const float bias = epilogue.bias ? epilogue.bias[gemm.column] : -0.0f;
  for (int64_t row = 0; row < gemm.rows; row += 4) {
    // A short last group repeats its last row.
    const int64_t count = lesser<int64_t>(gemm.rows - row, 4);
    const auto row_in = [&](const Address* table, int r) {
      return floats_at(table[row + lesser<int64_t>(r, count - 1)]);
    };
    const auto column_in = [&](const Address* table) {
      return Floats{row_in(table, 0)[gemm.column], row_in(table, 1)[gemm.column],
                    row_in(table, 2)[gemm.column], row_in(table, 3)[gemm.column]};
    };
    Floats sums[4] = {};
    for (int64_t tap = 0; tap < gemm.taps; ++tap) {
      const float* b = static_cast<const float*>(gemm.panel) + tap * gemm.depth;
      const float* a[4];
      LISSOM_UNROLL
      for (int r = 0; r < 4; ++r) a[r] = row_in(gemm.a + tap * gemm.rows, r) + gemm.first;
      for (int64_t k = 0; k < gemm.depth; k += lanes) {
        const int64_t rest = gemm.depth - k;
        const Floats weights = load_up_to(b + k, rest);
        LISSOM_UNROLL
        for (int r = 0; r < 4; ++r) sums[r] = fma(load_up_to(a[r] + k, rest), weights, sums[r]);
      }
    }
    transpose_quads(sums[0], sums[1], sums[2], sums[3]);
    Floats totals = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    if constexpr (lanes > 8) totals += swap_lanes<8 % lanes>(totals);
    if constexpr (lanes > 4) totals += swap_lanes<4 % lanes>(totals);

    if (gemm.resume) totals += column_in(gemm.out);
    totals = (totals + shift) * scale + bias;
    if (gemm.epilogue && gemm.residual) totals += column_in(gemm.residual);
    if (epilogue.activation.function == Unary::clamp) {
      totals = min(splat(epilogue.activation.beta), max(splat(epilogue.activation.alpha), totals));
    }
    LISSOM_UNROLL
    for (int r = 0; r < 4; ++r) row_in(gemm.out, r)[gemm.column] = totals[r];
  }
}

template <int vectors = max_vectors>
void multiply(const PanelGemm& gemm) {
  if constexpr (vectors > 1) {
    if (gemm.columns <= (vectors - 1) * lanes) return multiply<vectors - 1>(gemm);
  } else if (gemm.columns == 1) {
    return multiply_by_column(gemm);
  }
  multiply_panel<F32Weights, vectors>(gemm);
}

/// Packs up to `lanes` columns whose own elements are consecutive.
void pack_transposed(PanelRows<float> target, const char* source, int64_t stride, int64_t rows,
                     int64_t columns) {
  for (int64_t row = 0; row < rows; row += lanes) {
    const int64_t count = lesser<int64_t>(rows - row, lanes);
    Floats square[lanes];
    LISSOM_UNROLL
    for (int i = 0; i < lanes; ++i) {
      square[i] = i < columns ? load_partial(source + 4 * (i * stride + row), count) : Floats{};
    }
    transpose(square);
    LISSOM_UNROLL
    for (int i = 0; i < lanes; ++i) {
      if (i < count) store(target.next(), square[i]);
    }
  }
}

void pack(float* panel, const MatrixView& source, int64_t taps, int64_t depth, int64_t columns) {
  const auto* bytes = static_cast<const char*>(source.data);
  const int64_t width = columns == 1 ? 1 : (columns + lanes - 1) / lanes * lanes;
  const int64_t rows = taps * depth;
  const int64_t row_stride = source.row_stride, column_stride = source.column_stride;
  PanelRows<float> target(panel, width, taps, depth);
  if (columns == 1) {
    for (int64_t row = 0; row < rows; ++row) __builtin_memcpy(target.next(), bytes + 4 * row * row_stride, 4);
  } else if (column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      float* to = target.next();
      const char* from = bytes + 4 * row * row_stride;
      for (int64_t j = 0; j < columns; j += lanes) store(to + j, load_up_to(from + 4 * j, columns - j));
    }
  } else if (row_stride == 1) {
    for (int64_t j = 0; j < columns; j += lanes) {
      pack_transposed({panel + j, width, taps, depth}, bytes + 4 * j * column_stride, column_stride, rows,
                      columns - j);
    }
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      float* to = target.next();
      store(to + width - lanes, Floats{});
      for (int64_t j = 0; j < columns; ++j) {
        __builtin_memcpy(to + j, bytes + 4 * (row * row_stride + j * column_stride), 4);
      }
    }
  }
}

}  // namespace

const MicroKernel& f32_fma() {
  static constexpr FloatMicroKernel kernel = {
      float_gemm::describe("f32_fma", Isa::LISSOM_ISA, WeightFormat::f32, float_tile),
      compiled_kernels<F32GemmKernels, Isa::LISSOM_ISA>, nullptr};
  return kernel;
}

}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const F32GemmKernels& compiled_kernels<F32GemmKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr F32GemmKernels table = {lanes, max_vectors * lanes, max_rows(max_vectors), pack,
                                           multiply<>};
  return table;
}

}  // namespace lissom
