// The micro-kernel for f32 weights.
#include "kernels/gemm/float/tile.h"

namespace lissom::LISSOM_ISA {
namespace {

using namespace float_tiles;

struct F32Weights {
  using Element = float;
  static LISSOM_INLINE Floats widened(const float* source) { return load(source); }
};

void multiply_by_column(const PanelProduct& original) {
  const PanelProduct product = original;
  const Epilogue epilogue = product.epilogue ? *product.epilogue : Epilogue{};
  const float shift = epilogue.shift ? epilogue.shift[product.column] : -0.0f;
  const float scale = epilogue.scale ? epilogue.scale[product.column] : 1;
  const float bias = epilogue.bias ? epilogue.bias[product.column] : -0.0f;
  for (int64_t row = 0; row < product.rows; row += 4) {
    // A short last group repeats its last row.
    const int64_t count = lesser<int64_t>(product.rows - row, 4);
    const auto row_in = [&](const Address* table, int r) {
      return floats_at(table[row + lesser<int64_t>(r, count - 1)]);
    };
    const auto column_in = [&](const Address* table) {
      return Floats{row_in(table, 0)[product.column], row_in(table, 1)[product.column],
                    row_in(table, 2)[product.column], row_in(table, 3)[product.column]};
    };
    Floats sums[4] = {};
    for (int64_t tap = 0; tap < product.taps; ++tap) {
      const float* b = static_cast<const float*>(product.panel) + tap * product.depth;
      const float* a[4];
      LISSOM_UNROLL
      for (int r = 0; r < 4; ++r) a[r] = row_in(product.a + tap * product.rows, r) + product.first;
      for (int64_t k = 0; k < product.depth; k += lanes) {
        const int64_t rest = product.depth - k;
        const Floats weights = load_up_to(b + k, rest);
        LISSOM_UNROLL
        for (int r = 0; r < 4; ++r) sums[r] = fma(load_up_to(a[r] + k, rest), weights, sums[r]);
      }
    }
    transpose_quads(sums[0], sums[1], sums[2], sums[3]);
    Floats totals = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    if constexpr (lanes > 8) totals += swap_lanes<8 % lanes>(totals);
    if constexpr (lanes > 4) totals += swap_lanes<4 % lanes>(totals);

    if (product.resume) totals += column_in(product.out);
    totals = (totals + shift) * scale + bias;
    if (product.epilogue && product.residual) totals += column_in(product.residual);
    if (epilogue.activation.function == Unary::clamp) {
      totals = min(splat(epilogue.activation.beta), max(splat(epilogue.activation.alpha), totals));
    }
    LISSOM_UNROLL
    for (int r = 0; r < 4; ++r) row_in(product.out, r)[product.column] = totals[r];
  }
}

template <int vectors = max_vectors>
void multiply(const PanelProduct& product) {
  if constexpr (vectors > 1) {
    if (product.columns <= (vectors - 1) * lanes) return multiply<vectors - 1>(product);
  } else if (product.columns == 1) {
    return multiply_by_column(product);
  }
  multiply_panel<F32Weights, vectors>(product);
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
      compiled_kernels<PanelKernels, Isa::LISSOM_ISA>, nullptr};
  return kernel;
}

}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const PanelKernels& compiled_kernels<PanelKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  static constexpr PanelKernels table = {lanes, max_vectors * lanes, max_rows(max_vectors), pack, multiply<>};
  return table;
}

}  // namespace lissom
