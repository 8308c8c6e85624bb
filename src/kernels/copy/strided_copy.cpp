#include "kernels/copy/strided_copy.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

constexpr int64_t piece_bytes = 16 << 10;
constexpr int64_t widest_element = 16;
/// The side of a transposed tile, in elements.
constexpr int64_t transposed_side = 64;

/// For any strides.
template <size_t size>
void gather(std::byte* target, const std::byte* source, const Tile& sizes) {
  const Tile tile = sizes;
  for (int64_t row = 0; row < tile.rows; ++row) {
    std::byte* to = target + row * tile.target_row_stride;
    const std::byte* from = source + row * tile.source_row_stride;
#pragma GCC unroll 4
    for (int64_t i = 0; i < tile.columns; ++i) {
      std::memcpy(to + i * tile.target_column_stride, from + i * tile.source_column_stride, size);
    }
  }
}

/// Transposes a square whose rows have 16 bytes, by shuffling its upper half into its lower one until each
/// element is in its place.
template <class T, size_t... lane>
void transpose_narrow_square(std::byte* target, const std::byte* source, const Tile& tile,
                             std::index_sequence<lane...>) {
  typedef T Line __attribute__((vector_size(widest_element)));
  constexpr int side = sizeof...(lane);
  Line lines[2][side];
  for (int i = 0; i < side; ++i)
    std::memcpy(&lines[0][i], source + i * tile.source_column_stride, sizeof(Line));
  constexpr int rounds = std::countr_zero(sizeof...(lane));
  for (int round = 0; round < rounds; ++round) {
    const Line* const from = lines[round % 2];
    Line* const to = lines[1 - round % 2];
#pragma GCC unroll 8
    for (ptrdiff_t i = 0; i < side / 2; ++i) {
      const Line a = from[i], b = from[i + side / 2];
      to[2 * i] = __builtin_shufflevector(a, b, (lane / 2 + lane % 2 * side)...);
      to[2 * i + 1] = __builtin_shufflevector(a, b, (side / 2 + lane / 2 + lane % 2 * side)...);
    }
  }
  for (int i = 0; i < side; ++i)
    std::memcpy(target + i * tile.target_row_stride, &lines[rounds % 2][i], sizeof(Line));
}

/// For elements of 1 or 2 bytes, and sides of at least 16. The last squares overlap those before them.
void transpose_narrow(std::byte* target, const std::byte* source, const Tile& sizes) {
  const Tile tile = sizes;
  const int64_t size = tile.target_column_stride, side = size == 1 ? 16 : 8;
  for (int64_t i = 0; i < tile.rows; i += side) {
    for (int64_t j = 0; j < tile.columns; j += side) {
      const int64_t row = std::min(i, tile.rows - side), column = std::min(j, tile.columns - side);
      std::byte* const to = target + row * tile.target_row_stride + column * size;
      const std::byte* const from = source + column * tile.source_column_stride + row * size;
      size == 1 ? transpose_narrow_square<uint8_t>(to, from, tile, std::make_index_sequence<16>())
                : transpose_narrow_square<uint16_t>(to, from, tile, std::make_index_sequence<8>());
    }
  }
}

/// Repeats an element along each dense row of at least `widest_element` bytes.
template <size_t size>
void fill(std::byte* target, const std::byte* source, const Tile& sizes) {
  const Tile tile = sizes;
  const int64_t last = tile.columns * static_cast<int64_t>(size) - widest_element;
  for (int64_t row = 0; row < tile.rows; ++row) {
    std::byte pattern[widest_element];
#pragma GCC unroll 16
    for (size_t i = 0; i < sizeof(pattern); i += size) {
      std::memcpy(pattern + i, source + row * tile.source_row_stride, size);
    }
    std::byte* to = target + row * tile.target_row_stride;
#pragma GCC unroll 4
    for (int64_t i = 0; i < last; i += widest_element) std::memcpy(to + i, pattern, sizeof(pattern));
    std::memcpy(to + last, pattern, sizeof(pattern));
  }
}

constexpr TileCopy gathers[] = {gather<1>, gather<2>, gather<4>, gather<8>, gather<16>};
constexpr TileCopy fills[] = {fill<1>, fill<2>, fill<4>, fill<8>, fill<16>};

}  // namespace

StridedCopy::StridedCopy(size_t element_size, const Shape& shape, const Shape& target_strides,
                         const Shape& source_strides) {
  // The axes that matter, from the target's innermost outward.
  auto size = static_cast<int64_t>(element_size);
  SmallVector<Axis, 8> axes;
  for (size_t i = shape.size(); i-- > 0;) {
    if (shape[i] == 0) return;
    if (shape[i] == 1) continue;
    const Axis axis{shape[i], target_strides[i] * size, source_strides[i] * size};
    size_t position = axes.size();
    while (position > 0 && std::abs(axes[position - 1].target) > std::abs(axis.target)) --position;
    axes.insert(position, axis);
  }
  for (size_t i = axes.size(); i-- > 1;) {
    Axis& inner = axes[i - 1];
    if (axes[i].target != inner.target * inner.size || axes[i].source != inner.source * inner.size) continue;
    inner.size *= axes[i].size;
    axes.erase(i);
  }
  const auto take_axis = [&](size_t position) {
    if (position >= axes.size()) return Axis{1, size, size};
    const Axis axis = axes[position];
    axes.erase(position);
    return axis;
  };

  Axis columns = take_axis(0);
  const int64_t row_bytes = columns.size * size;
  if (columns.target == size && columns.source == size && row_bytes <= widest_element &&
      std::has_single_bit(static_cast<uint64_t>(row_bytes))) {
    size = row_bytes;  // such a row moves as one element
    columns = take_axis(0);
  }
  // Rows follow the source's dense axis if the columns do not, so that a tile uses whole cache lines.
  // Otherwise they pass over a very short axis, which would make for tiny tiles.
  size_t row_axis = axes.size() > 1 && axes[0].size < 8 && axes[1].size >= 8;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].source == size && std::abs(columns.source) > size) row_axis = i;
  }
  plan_tiles(take_axis(row_axis), columns, size);
  loops_.append(axes);

  tile_count_ = 1;
  for (const Axis& loop : loops_) tile_count_ *= loop.size;
  piece_count_ = tile_count_ == 1 ? 1 : ceil_div(tile_count_, tiles_per_piece_);
}

void StridedCopy::plan_tiles(Axis rows, Axis columns, int64_t element_size) {
  const int size_class = std::countr_zero(static_cast<uint64_t>(element_size));
  const bool dense_target = columns.target == element_size;
  const bool transposed =
      rows.size > 1 && rows.source == element_size && std::abs(columns.source) > element_size;
  int64_t capacity = piece_bytes >> size_class;  // of a tile, in elements
  int64_t width = capacity;
  if (dense_target && columns.source == element_size) {
    copy_tile_ = kernels<TileCopyKernels>().move_rows;
    columns = {columns.size * element_size, 1, 1};
    width = capacity = piece_bytes;
  } else if (dense_target && columns.source == 0 && columns.size * element_size >= widest_element) {
    copy_tile_ = fills[size_class];
  } else if (dense_target && element_size == 4 && (transposed || (columns.source == 0 && rows.source == 4))) {
    copy_tile_ = kernels<TileCopyKernels>().transpose;
  } else if (dense_target && transposed && element_size <= 2 && std::min(rows.size, columns.size) >= 16) {
    copy_tile_ = transpose_narrow;
  } else {
    copy_tile_ = gathers[size_class];
    if (columns.size < 8 && rows.size > columns.size) std::swap(rows, columns);  // for a longer inner loop
  }
  if (transposed) width = transposed_side * std::max<int64_t>(1, capacity / transposed_side / rows.size);

  // The last tile takes the remainder as well, so that none is too narrow for its kernel.
  const auto cut = [&](const Axis& axis, int64_t length, int64_t& last_length) {
    const int64_t count = axis.size < 2 * length ? 1 : axis.size / length;
    last_length = axis.size - (count - 1) * length;
    if (count == 1) length = axis.size;
    loops_.push_back({count, axis.target * length, axis.source * length});
    return length;
  };
  width = cut(columns, width, last_columns_);
  const int64_t fitting_rows = std::max<int64_t>(1, capacity / width);
  const int64_t height = cut(rows, transposed ? round_up(fitting_rows, 16) : fitting_rows, last_rows_);
  tile_ = {height, width, rows.target, columns.target, rows.source, columns.source};
  tiles_per_piece_ = std::max<int64_t>(1, fitting_rows / height);
}

void StridedCopy::run(void* target, const void* source, int64_t begin, int64_t end) const {
  if (begin >= end) return;
  auto* to = static_cast<std::byte*>(target);
  const auto* from = static_cast<const std::byte*>(source);
  if (tile_count_ == 1) return copy_tile_(to, from, tile_);

  // A shape has fewer than 64 axes longer than 1, or it could not be addressed.
  int64_t counters[64];
  const Axis* const loops = loops_.data();
  const int64_t first = begin * tiles_per_piece_;
  int64_t rest = first;
  for (size_t i = 0; i < loops_.size(); ++i) {
    counters[i] = rest ? rest % loops[i].size : 0;
    if (rest) rest /= loops[i].size;
    to += counters[i] * loops[i].target;
    from += counters[i] * loops[i].source;
  }
  Tile tile = tile_;
  for (int64_t left = std::min(end * tiles_per_piece_, tile_count_) - first;;) {
    tile.columns = counters[0] + 1 == loops[0].size ? last_columns_ : tile_.columns;
    tile.rows = counters[1] + 1 == loops[1].size ? last_rows_ : tile_.rows;
    copy_tile_(to, from, tile);
    if (--left == 0) return;
    size_t i = 0;
    for (; counters[i] + 1 == loops[i].size; counters[i++] = 0) {
      to -= counters[i] * loops[i].target;
      from -= counters[i] * loops[i].source;
    }
    ++counters[i];
    to += loops[i].target;
    from += loops[i].source;
  }
}

}  // namespace lissom
