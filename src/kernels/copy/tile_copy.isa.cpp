#include "kernels/copy/tile_copy.h"

#include <utility>

#include "kernels/simd/dispatch.h"
#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {
namespace {

// Tiles come in every size, so these loops need vectors of several widths. They only move bits.
template <int width>
struct VectorOf {
  typedef float Type __attribute__((vector_size(4 * width)));
};
template <int width>
using Words = typename VectorOf<width>::Type;

template <int width>
LISSOM_INLINE Words<width> load_words(const std::byte* source) {
  Words<width> words;
  __builtin_memcpy(&words, source, sizeof(words));
  return words;
}

template <class Vector>
LISSOM_INLINE void store_words(std::byte* target, Vector words) {
  __builtin_memcpy(target, &words, sizeof(words));
}

/// Lane i of the result is lane `pick(i, argument)` of a followed by b.
template <auto pick, int argument, class Vector, int... indices>
LISSOM_INLINE Vector shuffle(Vector a, Vector b, std::integer_sequence<int, indices...>) {
  return __builtin_shufflevector(a, b, pick(indices, sizeof...(indices), argument)...);
}
template <auto pick, int argument, class Vector>
LISSOM_INLINE Vector shuffle(Vector a, Vector b) {
  return shuffle<pick, argument>(a, b, std::make_integer_sequence<int, sizeof(Vector) / 4>());
}

/// Within each four lanes, alternates the elements of both vectors from `first` on.
constexpr int zip(int lane, int width, int first) {
  return (lane & ~3) + first + lane % 4 / 2 + lane % 2 * width;
}
/// Alternates the even, or else the odd, groups of lanes of both vectors.
[[maybe_unused]] constexpr int even_groups(int lane, int width, int group) {
  return lane & group ? width + lane - group : lane;
}
[[maybe_unused]] constexpr int odd_groups(int lane, int width, int group) {
  return lane & group ? width + lane : lane + group;
}

template <int width, int group>
LISSOM_INLINE void exchange_groups(Words<width> (&lines)[width]) {
  if constexpr (group < width) {
    LISSOM_UNROLL
    for (int i = 0; i < width; ++i) {
      if (i & group) continue;
      const Words<width> a = lines[i], b = lines[i + group];
      lines[i] = shuffle<even_groups, group>(a, b);
      lines[i + group] = shuffle<odd_groups, group>(a, b);
    }
    exchange_groups<width, 2 * group>(lines);
  }
}

template <int width>
LISSOM_INLINE void transpose_square(std::byte* target, int64_t target_stride, const std::byte* source,
                                    int64_t source_stride) {
  Words<width> lines[width];
  LISSOM_UNROLL
  for (int i = 0; i < width; i += 4) {
    const auto a = load_words<width>(source + i * source_stride);
    const auto b = load_words<width>(source + (i + 1) * source_stride);
    const auto c = load_words<width>(source + (i + 2) * source_stride);
    const auto d = load_words<width>(source + (i + 3) * source_stride);
    const auto low_ac = shuffle<zip, 0>(a, c), high_ac = shuffle<zip, 2>(a, c);
    const auto low_bd = shuffle<zip, 0>(b, d), high_bd = shuffle<zip, 2>(b, d);
    lines[i] = shuffle<zip, 0>(low_ac, low_bd);
    lines[i + 1] = shuffle<zip, 2>(low_ac, low_bd);
    lines[i + 2] = shuffle<zip, 0>(high_ac, high_bd);
    lines[i + 3] = shuffle<zip, 2>(high_ac, high_bd);
  }
  exchange_groups<width, 4>(lines);
  LISSOM_UNROLL
  for (int i = 0; i < width; ++i) store_words(target + i * target_stride, lines[i]);
}

/// Where a block starts that would start at `position`: the last one overlaps the one before it.
constexpr int64_t within(int64_t position, int64_t size, int64_t block) {
  return position + block <= size ? position : size - block;
}

template <int width>
void transpose_squares(std::byte* target, const std::byte* source, const Tile tile) {
  for (int64_t i = 0; i < tile.rows; i += width) {
    const int64_t row = within(i, tile.rows, width);
    for (int64_t j = 0; j < tile.columns; j += width) {
      const int64_t column = within(j, tile.columns, width);
      transpose_square<width>(target + row * tile.target_row_stride + column * 4, tile.target_row_stride,
                              source + column * tile.source_column_stride + row * 4,
                              tile.source_column_stride);
    }
  }
}

// Two or three channels: vector `part` of the result picks its lanes from as many vectors.

template <int channels, bool interleave>
constexpr int origin(int lane, int width, int part) {
  const int position = part * width + lane;
  return interleave ? position % channels * width + position / channels : lane * channels + part;
}
template <int channels, bool interleave>
constexpr int from_first_two(int lane, int width, int part) {
  return origin<channels, interleave>(lane, width, part) % (2 * width);
}
template <bool interleave>
constexpr int from_third(int lane, int width, int part) {
  const int index = origin<3, interleave>(lane, width, part);
  return index < 2 * width ? lane : index - width;
}

template <int channels, bool interleave, int part>
LISSOM_INLINE Words<lanes> mixed(Words<lanes> a, Words<lanes> b, Words<lanes> c) {
  const Words<lanes> two = shuffle<from_first_two<channels, interleave>, part>(a, b);
  return channels == 2 ? two : shuffle<from_third<interleave>, part>(two, c);
}

/// Between planes that lie `plane_stride` apart and dense pixels.
template <int channels, bool interleave>
void mix_channels(std::byte* target, const std::byte* source, int64_t pixels, int64_t plane_stride) {
  const int64_t source_step = interleave ? plane_stride : 4 * lanes;
  const int64_t target_step = interleave ? 4 * lanes : plane_stride;
  for (int64_t i = 0; i < pixels; i += lanes) {
    const int64_t offset = 4 * within(i, pixels, lanes);
    const std::byte* from = source + (interleave ? offset : offset * channels);
    std::byte* to = target + (interleave ? offset * channels : offset);
    const auto a = load_words<lanes>(from), b = load_words<lanes>(from + source_step);
    const auto c = load_words<lanes>(from + (channels - 1) * source_step);
    store_words(to, mixed<channels, interleave, 0>(a, b, c));
    store_words(to + target_step, mixed<channels, interleave, 1>(a, b, c));
    if constexpr (channels == 3) store_words(to + 2 * target_step, mixed<channels, interleave, 2>(a, b, c));
  }
}

void transpose_tile(std::byte* target, const std::byte* source, const Tile& sizes) {
  const Tile tile = sizes;
  const int64_t narrow = lesser(tile.rows, tile.columns);
  if constexpr (lanes >= 16) {
    if (narrow >= 16) return transpose_squares<16>(target, source, tile);
  }
  if constexpr (lanes >= 8) {
    if (narrow >= 8) return transpose_squares<8>(target, source, tile);
  }
  if (narrow >= 4) return transpose_squares<4>(target, source, tile);
  if (narrow >= 2 && tile.rows >= lanes && tile.target_row_stride == 4 * narrow) {
    return (narrow == 2 ? mix_channels<2, true> : mix_channels<3, true>)(target, source, tile.rows,
                                                                         tile.source_column_stride);
  }
  if (narrow >= 2 && tile.columns >= lanes && tile.source_column_stride == 4 * narrow) {
    return (narrow == 2 ? mix_channels<2, false> : mix_channels<3, false>)(target, source, tile.columns,
                                                                           tile.target_row_stride);
  }
  for (int64_t row = 0; row < tile.rows; ++row) {
    for (int64_t column = 0; column < tile.columns; ++column) {
      __builtin_memcpy(target + row * tile.target_row_stride + column * 4,
                       source + column * tile.source_column_stride + row * 4, 4);
    }
  }
}

/// Moves each row in the largest blocks that fit it, of at most `block` bytes.
template <int block>
void move_blocks(std::byte* target, const std::byte* source, const Tile& sizes) {
  if constexpr (block > 1) {
    if (sizes.columns < block) return move_blocks<block / 2>(target, source, sizes);
  }
  const Tile tile = sizes;
  const int64_t last = tile.columns - block;
  for (int64_t row = 0; row < tile.rows; ++row) {
    std::byte* to = target + row * tile.target_row_stride;
    const std::byte* from = source + row * tile.source_row_stride;
    if constexpr (block == 4 * lanes) {
      for (int64_t i = 0; i < last; i += block) store_words(to + i, load_words<lanes>(from + i));
      store_words(to + last, load_words<lanes>(from + last));
    } else {
      __builtin_memcpy(to, from, block);
      __builtin_memcpy(to + last, from + last, block);
    }
  }
}

void move_rows(std::byte* target, const std::byte* source, const Tile& tile) {
  // The C library aligns its stores, which pays for its call once a row is long.
  // But on Zen it is ten times slower if the target's place in its page is just after the source's.
  const uintptr_t lead = reinterpret_cast<uintptr_t>(target) - reinterpret_cast<uintptr_t>(source);
  if (tile.columns <= 64 * lanes || (lead - 1) % 4096 < 31)
    return move_blocks<4 * lanes>(target, source, tile);
  for (int64_t row = 0; row < tile.rows; ++row) {
    __builtin_memcpy(target + row * tile.target_row_stride, source + row * tile.source_row_stride,
                     static_cast<size_t>(tile.columns));
  }
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const TileCopyKernels& compiled_kernels<TileCopyKernels, Isa::LISSOM_ISA>() {
  static constexpr TileCopyKernels table{.move_rows = LISSOM_ISA::move_rows,
                                         .transpose = LISSOM_ISA::transpose_tile};
  return table;
}

}  // namespace lissom
