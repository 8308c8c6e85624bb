#include <algorithm>
#include <cstring>
#include <type_traits>

#include "base/arithmetic.h"
#include "kernels/gemm/float/microkernel.h"
#include "kernels/gemm/in_place/microkernel.h"
#include "kernels/gemm/plan.h"

namespace lissom {
namespace in_place_gemm {
namespace {

/// The part of B that is packed at once, which stays in the second-level cache.
constexpr int64_t packed_depth = 256, packed_columns = 64;
constexpr int64_t widest_panel = 16;
/// The rows that meet all packed panels in turn, a multiple of every tile's height.
constexpr int64_t band_rows = 24;
/// The most rows for which the two kinds of pass over B beat packing it.
constexpr int64_t most_accumulating_rows = 12, most_dot_rows = 8;
/// The bytes of all rows' sums that a pass works on.
constexpr int64_t pass_bytes = 16 << 10;

enum class Method { panels, accumulation, dots };

Method method_for(const GemmShape& shape) {
  if (shape.b_row_stride == 1 && shape.depth >= shortest_dot &&
      (shape.rows() <= most_dot_rows || shape.columns <= 4))
    return Method::dots;
  const bool is_worth_a_pass = shape.rows() <= (shape.columns >= 64 ? most_accumulating_rows : 1);
  return shape.b_column_stride == 1 && is_worth_a_pass ? Method::accumulation : Method::panels;
}

/// The loops of any type, whose elements have `size` bytes.
struct Task {
  template <class T>
  Task(const InPlaceLoops<T>& loops, const GemmBlock& block, const GemmPanel& panel)
      : Task(block, panel, sizeof(T)) {
    accumulate = loops.accumulate;
    dots = loops.dots;
  }

  [[gnu::noinline]] Task(const GemmBlock& block, const GemmPanel& panel, int64_t element_size)
      : shape(block.plan.shape()), size(element_size) {
    whole = {.rows = block.rows,
             .depth = shape.depth,
             .columns = panel.columns,
             .a = moved(block.data.a, block.first_row * shape.a_steps[3]),
             .a_stride = shape.a_steps[3],
             .b = moved(block.data.b, panel.column * shape.b_column_stride),
             .b_stride = shape.b_row_stride,
             .out = moved(block.data.out, block.first_row * shape.out_steps[3] + panel.column),
             .out_stride = shape.out_steps[3]};
  }

  /// An operand without elements may be null.
  void* moved(const void* start, int64_t elements) const {
    return reinterpret_cast<void*>(reinterpret_cast<Address>(start) + static_cast<Address>(elements * size));
  }

  /// By dots or by accumulation.
  [[gnu::noinline]] void stream(Method method) const {
    MatrixProduct part = whole;
    if (method == Method::dots) {
      part.b_stride = shape.b_column_stride;
      if (whole.columns >= std::min<int64_t>(whole.rows, 4)) return dots(part, 1);
      dots({whole.columns, whole.depth, whole.rows, part.b, part.b_stride, whole.a, whole.a_stride, whole.out,
            1},
           whole.out_stride);
      return;
    }
    const int64_t height = std::min(whole.rows, whole.columns < 8 ? whole.rows : most_accumulating_rows);
    const int64_t passes = ceil_div(whole.columns * size, std::max<int64_t>(pass_bytes / height, 4096));
    const int64_t step = round_up(ceil_div(whole.columns, passes), 16);
    for (int64_t column = 0; column < whole.columns; column += step) {
      part.columns = std::min(step, whole.columns - column);
      part.b = moved(whole.b, column);
      for (int64_t first = 0; first < whole.rows; first += height) {
        part.rows = std::min(height, whole.rows - first);
        part.a = moved(whole.a, first * whole.a_stride);
        part.out = moved(whole.out, first * whole.out_stride + column);
        const int64_t joined = part.columns == whole.out_stride ? part.rows : 1;
        for (int64_t row = 0; row < part.rows; row += joined)
          std::memset(moved(part.out, row * whole.out_stride), 0, joined * part.columns * size);
        accumulate(part);
      }
    }
  }

  const GemmShape& shape;
  int64_t size;
  MatrixProduct whole;
  void (*accumulate)(const MatrixProduct&) = nullptr;
  void (*dots)(const MatrixProduct&, int64_t) = nullptr;
};

/// For elements of 8 bytes. The strides are in bytes.
[[gnu::noinline]] void copy_matrix(std::byte* target, int64_t target_stride, const std::byte* source,
                                   int64_t row_stride, int64_t column_stride, int64_t rows, int64_t columns) {
  int64_t j = 0;
  for (; column_stride == 8 && j + 4 <= columns; j += 4) {
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(target + row * target_stride + 8 * j, source + row * row_stride + 8 * j, 32);
  }
  for (; j + 2 <= columns; j += 2) {
    for (int64_t row = 0; row < rows; ++row) {
      const std::byte* const from = source + row * row_stride + j * column_stride;
      uint64_t pair[2];
      std::memcpy(&pair[0], from, 8);
      std::memcpy(&pair[1], from + column_stride, 8);
      std::memcpy(target + row * target_stride + 8 * j, pair, 16);
    }
  }
  for (int64_t row = 0; j < columns && row < rows; ++row)
    std::memcpy(target + row * target_stride + 8 * j, source + row * row_stride + j * column_stride, 8);
}

void multiply_panels(const Task& task, void (*multiply_panel)(const MatrixProduct&, bool), int64_t width,
                     std::byte* scratch) {
  const MatrixProduct& whole = task.whole;
  const int64_t column_stride = task.shape.b_column_stride;
  std::byte* const edge = scratch;  // the sums of a panel that the result has no room for
  std::byte* const panels = scratch + 8 * band_rows * widest_panel;
  if (whole.depth > packed_depth) std::memset(edge, 0, panels - edge);
  const auto at = [&](const void* start, int64_t offset) {
    return static_cast<std::byte*>(task.moved(start, offset));
  };
  for (int64_t k = 0; k == 0 || k < whole.depth; k += packed_depth) {
    const int64_t depth = std::min(packed_depth, whole.depth - k);
    for (int64_t first = 0; first < whole.columns; first += packed_columns) {
      const int64_t columns = std::min(packed_columns, whole.columns - first);
      if (const int64_t rest = columns % width)
        std::memset(panels + 8 * (columns - rest) * depth, 0, 8 * width * depth);
      // A few rows at a time keep the source in cache for all panels.
      for (int64_t row = 0, step = column_stride == 1 ? 8 : depth; row < depth; row += step) {
        for (int64_t j = 0; j < columns; j += width) {
          copy_matrix(panels + 8 * (j * depth + row * width), 8 * width,
                      at(whole.b, (k + row) * whole.b_stride + (first + j) * column_stride),
                      8 * whole.b_stride, 8 * column_stride, std::min(step, depth - row),
                      std::min(width, columns - j));
        }
      }
      for (int64_t row = 0; row < whole.rows; row += band_rows) {
        MatrixProduct part = whole;
        part.rows = std::min(band_rows, whole.rows - row);
        part.depth = depth;
        part.a = at(whole.a, row * whole.a_stride + k);
        for (int64_t j = 0; j < columns; j += width) {
          std::byte* const out = at(whole.out, row * whole.out_stride + first + j);
          const bool is_edge = j + width > columns;
          part.b = panels + 8 * j * depth;
          part.out = is_edge ? edge : out;
          part.out_stride = is_edge ? width : whole.out_stride;
          if (is_edge && k > 0)
            copy_matrix(edge, 8 * width, out, 8 * whole.out_stride, 8, part.rows, columns - j);
          multiply_panel(part, k > 0);
          if (is_edge) copy_matrix(out, 8 * whole.out_stride, edge, 8 * width, 8, part.rows, columns - j);
        }
      }
    }
  }
}

/// By the tiles for packed weights, with nothing left to add.
void apply_epilogue(const Task& task, const GemmBlock& block, const GemmPanel& panel) {
  const Epilogue& epilogue = block.data.epilogue;
  const Isa isa = block.plan.kernel().isa;
  const F32GemmKernels& tiles = kernels<F32GemmKernels>(isa);
  const int64_t stride = task.whole.out_stride;
  if (epilogue.scale || epilogue.bias || block.data.residual ||
      epilogue.activation.function == Unary::clamp) {
    auto* const out = reinterpret_cast<Address*>(block.scratch);
    Address* const residual = out + block.rows;
    for (int64_t i = 0, row = block.first_row; i < block.rows; ++i, ++row) {
      out[i] = reinterpret_cast<Address>(task.moved(block.data.out, row * stride));
      residual[i] =
          reinterpret_cast<Address>(task.moved(block.data.residual, row * task.shape.residual_steps[3]));
    }
    PanelGemm gemm{.rows = block.rows,
                   .taps = 0,
                   .a = out,
                   .out = out,
                   .resume = true,
                   .epilogue = &epilogue,
                   .residual = block.data.residual ? residual : nullptr};
    for (int64_t j = 0; j < panel.columns; j += tiles.panel_width) {
      gemm.column = panel.column + j;
      gemm.columns = std::min<int64_t>(tiles.panel_width, panel.columns - j);
      tiles.multiply(gemm);
    }
  }
  if (!activates_in_registers(epilogue.activation))
    apply_activation(isa, epilogue.activation, static_cast<float*>(task.whole.out), block.rows, panel.columns,
                     stride);
}

}  // namespace

double nanoseconds(const GemmShape& shape) {
  return static_cast<double>(shape.result_size) / 4 * float_gemm::nanoseconds(shape);
}

int64_t measure_b(const MicroKernel&, int64_t, int64_t) { return 0; }

int64_t scratch_bytes(const GemmPlan& plan) {
  const GemmShape& shape = plan.shape();
  if (plan.kernel().accumulator != ElementType::f64) return 2 * plan.block_rows() * int64_t{sizeof(Address)};
  const int64_t columns = std::min(round_up(shape.columns, widest_panel), packed_columns);
  return 8 * (band_rows * widest_panel + std::min(shape.depth, packed_depth) * columns);
}

template <class T>
void multiply(const GemmBlock& block, const GemmPanel& panel) {
  const Isa isa = block.plan.kernel().isa;
  const Task task(kernels<InPlaceLoops<T>>(isa), block, panel);
  if constexpr (std::is_integral_v<T>) {
    const bool takes_dots = task.shape.b_row_stride == 1 && task.shape.depth >= shortest_dot;
    task.stream(takes_dots ? Method::dots : Method::accumulation);
  } else if constexpr (std::is_same_v<T, float>) {
    task.stream(method_for(task.shape));
    apply_epilogue(task, block, panel);
  } else if (const Method method = method_for(task.shape); method != Method::panels) {
    task.stream(method);
  } else {
    const F64PanelLoop& loop = kernels<F64PanelLoop>(isa);
    multiply_panels(task, loop.multiply, loop.width, block.scratch);
  }
}

template void multiply<float>(const GemmBlock&, const GemmPanel&);
template void multiply<double>(const GemmBlock&, const GemmPanel&);
template void multiply<uint32_t>(const GemmBlock&, const GemmPanel&);
template void multiply<uint64_t>(const GemmBlock&, const GemmPanel&);

}  // namespace in_place_gemm

bool streams_b(const GemmShape& shape, bool may_take_dots) {
  using enum in_place_gemm::Method;
  const in_place_gemm::Method method = in_place_gemm::method_for(shape);
  return method == dots ? may_take_dots && shape.columns > 4 : method == accumulation && shape.columns >= 64;
}

}  // namespace lissom
