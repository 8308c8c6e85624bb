// The register tile for floating-point weights. Only `.isa.cpp` files include this.
//
// `Weights` is how a panel stores them: its `Element`, and `widened`, which loads the next vector of them as
// Floats.
#pragma once

#include "kernels/gemm/float/microkernel.h"
#include "kernels/simd/simd.h"

namespace lissom {

template <>
const F32GemmKernels& compiled_kernels<F32GemmKernels, Isa::LISSOM_ISA>();

}  // namespace lissom

namespace lissom::LISSOM_ISA::float_tiles {

inline constexpr int max_vectors = register_count / 8;
inline constexpr int cache_line = 64;

/// The sums of a tile, one row of the panel and a broadcast must all fit in registers.
constexpr int max_rows(int vectors) {
  if (!has_fma) return vectors == 1 && !LISSOM_FALLBACK ? tallest_float_tile : 4;
  return vectors == max_vectors || (LISSOM_NEON && vectors > 1) ? 6 : tallest_float_tile;
}

inline constexpr TileShape float_tile = {max_rows(max_vectors), max_vectors * lanes, lanes};

LISSOM_INLINE float* floats_at(Address address) { return reinterpret_cast<float*>(address); }

/// How many lines a step over `vectors` of a panel may prefetch: enough for two tiles to fetch the next.
constexpr int fetched_lines(int vectors) {
  return (vectors * lanes * 4 + 2 * cache_line - 1) / (2 * cache_line);
}

/// The next address to prefetch, and how far each step moves it.
struct Cursor {
  Address at;
  Address step;
};

/// A block of sums that lives in registers. Only its last vector may be partial.
template <class Weights, int rows, int vectors>
class Tile {
  using Element = typename Weights::Element;

 public:
  LISSOM_INLINE Tile(const PanelGemm& gemm, int64_t first_row, Weights weights = {})
      : gemm_(gemm), weights_(weights), row_(first_row), last_count_(gemm.columns - (vectors - 1) * lanes) {
    if (gemm.resume) {
      each([&](int r, int v) { sums_[r][v] = load_vector(row_of(gemm.out, r), v); });
    } else {
      each([&](int r, int v) { sums_[r][v] = Floats{}; });
    }
  }

  /// Returns where the cursor ends. If `half`, only the first half of the last vector matters.
  template <bool half>
  LISSOM_INLINE Address accumulate(Cursor ahead) {
    const auto* b = static_cast<const Element*>(gemm_.panel);
    const Address* table = gemm_.a + row_;
#if LISSOM_AVX512
    if constexpr (half) each([&](int r, int) { halves_[r] = _mm512_castps512_ps256(sums_[r][vectors - 1]); });
#endif
    for (int64_t tap = gemm_.taps; tap > 0; --tap, table += gemm_.rows) {
      const float* a[rows];
      LISSOM_UNROLL
      for (int r = 0; r < rows; ++r) a[r] = floats_at(table[r]);
      int64_t k = gemm_.first;
      const int64_t end = k + gemm_.depth;
#if LISSOM_NEON
      for (; k + 4 <= end; k += 4) {
        fetch<4>(ahead);
        add_four(a, k, b);
      }
#endif
      for (; k < end; ++k) {
        fetch<1>(ahead);
        add_one<half>(a, k, b);
      }
    }
#if LISSOM_AVX512
    if constexpr (half) each([&](int r, int) { sums_[r][vectors - 1] = _mm512_zextps256_ps512(halves_[r]); });
#endif
    return ahead.at;
  }

  LISSOM_INLINE void apply(const Epilogue& epilogue) {
    if (epilogue.scale) {
      LISSOM_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const Floats shift = epilogue.shift ? load_vector(epilogue.shift + gemm_.column, v) : splat(-0.0f);
        const Floats scale = load_vector(epilogue.scale + gemm_.column, v);
        LISSOM_UNROLL
        for (int r = 0; r < rows; ++r) sums_[r][v] = (sums_[r][v] + shift) * scale;
      }
    }
    if (epilogue.bias) {
      LISSOM_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const Floats bias = load_vector(epilogue.bias + gemm_.column, v);
        LISSOM_UNROLL
        for (int r = 0; r < rows; ++r) sums_[r][v] += bias;
      }
    }
    if (gemm_.residual) {
      each([&](int r, int v) { sums_[r][v] += load_vector(row_of(gemm_.residual, r), v); });
    }
    if (epilogue.activation.function == Unary::clamp) {
      const Floats low = splat(epilogue.activation.alpha);
      const Floats high = splat(epilogue.activation.beta);
      each([&](int r, int v) { sums_[r][v] = min(high, max(low, sums_[r][v])); });
    }
  }

  LISSOM_INLINE void write() {
    float* out[rows];
    LISSOM_UNROLL
    for (int r = 0; r < rows; ++r) out[r] = row_of(gemm_.out, r);
    if (last_count_ == lanes) {
      each([&](int r, int v) { store(out[r] + v * lanes, sums_[r][v]); });
    } else {
      each([&](int r, int v) {
        v < vectors - 1 ? store(out[r] + v * lanes, sums_[r][v])
                        : store_partial(out[r] + v * lanes, sums_[r][v], last_count_);
      });
    }
  }

 private:
  template <class Action>
  static LISSOM_INLINE void each(Action action) {
    LISSOM_UNROLL
    for (int r = 0; r < rows; ++r) {
      LISSOM_UNROLL
      for (int v = 0; v < vectors; ++v) action(r, v);
    }
  }

  template <int steps>
  static LISSOM_INLINE void fetch(Cursor& ahead) {
    constexpr int lines = fetched_lines(steps * vectors);
    LISSOM_UNROLL
    for (int i = 0; i < lines; ++i) __builtin_prefetch(floats_at(ahead.at + i * cache_line), 0, 2);
    ahead.at += steps * ahead.step;
  }

  LISSOM_INLINE float* row_of(const Address* table, int r) const {
    return floats_at(table[row_ + r]) + gemm_.column;
  }

  LISSOM_INLINE Floats load_vector(const float* row, int v) const {
    return v < vectors - 1 ? load(row + v * lanes) : load_partial(row + v * lanes, last_count_);
  }

  template <bool half>
  LISSOM_INLINE void add_one(const float* const (&a)[rows], int64_t k, const Element*& b) {
    Floats weights[vectors];
    LISSOM_UNROLL
    for (int v = 0; v < vectors; ++v) weights[v] = weights_.widened(b + v * lanes);
    each([&](int r, int v) {
#if LISSOM_AVX512
      // Where AVX-512 runs on 256-bit units, this takes half the time of a whole vector.
      if constexpr (half) {
        if (v == vectors - 1) {
          const __m256 value = vectors > 1 ? _mm512_castps512_ps256(splat(a[r][k])) : _mm256_set1_ps(a[r][k]);
          halves_[r] = _mm256_fmadd_ps(value, _mm256_loadu_ps(b + v * lanes), halves_[r]);
          return;
        }
      }
#endif
      sums_[r][v] = fma(splat(a[r][k]), weights[v], sums_[r][v]);
    });
    b += vectors * lanes;
  }

#if LISSOM_NEON
  /// NEON multiplies by a lane for free, so one load serves four steps.
  LISSOM_INLINE void add_four(const float* const (&a)[rows], int64_t k, const Element*& b) {
    Floats values[rows];
    LISSOM_UNROLL
    for (int r = 0; r < rows; ++r) values[r] = load(a[r] + k);
    LISSOM_UNROLL
    for (int i = 0; i < 4 * vectors; ++i, b += lanes) {
      const Floats weights = weights_.widened(b);
      LISSOM_UNROLL
      for (int r = 0; r < rows; ++r) {
        Floats& sum = sums_[r][i % vectors];
        sum = fma(weights, splat(values[r][i / vectors]), sum);
      }
    }
  }
#endif

  const PanelGemm& gemm_;
  Weights weights_;
  const int64_t row_;
  const int64_t last_count_;
  Floats sums_[rows][vectors];
#if LISSOM_AVX512
  __m256 halves_[rows];
#endif
};

/// Where the tiles of one GEMM have got to. They take turns at the lookaheads.
class Progress {
 public:
  Progress(const PanelGemm& gemm, uint32_t tiles, uint32_t max_step)
      : row(gemm.rows_done), count_(lesser(gemm.lookahead_count, tiles)) {
    cursors_[0] = {reinterpret_cast<Address>(gemm.panel), 0};
    const auto steps = static_cast<uint32_t>(gemm.taps * gemm.depth);
    for (uint32_t i = 0; i < count_ && steps > 0; ++i) {
      const uint32_t all_steps = (tiles - i + count_ - 1) / count_ * steps;
      const Lookahead& lookahead = gemm.lookaheads[i];
      cursors_[i] = {lookahead.start, lesser((lookahead.bytes + all_steps - 1) / all_steps, max_step)};
    }
  }

  LISSOM_INLINE Cursor& next_cursor() {
    if (next_ >= count_) next_ = 0;
    return cursors_[next_++];
  }

  int64_t row;

 private:
  Cursor cursors_[max_lookaheads] = {};
  uint32_t count_;
  uint32_t next_ = 0;
};

template <class Weights, int rows, int vectors, bool half = false>
[[gnu::noinline, gnu::flatten]] void multiply_tiles(const PanelGemm& gemm, Progress& progress,
                                                    int64_t count) {
  for (; count > 0; --count, progress.row += rows) {
    Tile<Weights, rows, vectors> tile(gemm, progress.row);
    Cursor& cursor = progress.next_cursor();
    cursor.at = tile.template accumulate<half>(cursor);
    if (gemm.epilogue) tile.apply(*gemm.epilogue);
    tile.write();
  }
}

template <class Weights, int vectors, int rows = max_rows(vectors)>
LISSOM_INLINE void multiply_tiles_of(int64_t height, const PanelGemm& gemm, Progress& progress,
                                     int64_t count) {
  if constexpr (LISSOM_AVX512 && vectors <= 2 && rows == max_rows(vectors)) {
    if (height == rows && gemm.columns <= vectors * lanes - lanes / 2)
      return multiply_tiles<Weights, rows, vectors, true>(gemm, progress, count);
  }
  if (height == rows) return multiply_tiles<Weights, rows, vectors>(gemm, progress, count);
  if constexpr (rows > 1) multiply_tiles_of<Weights, vectors, rows - 1>(height, gemm, progress, count);
}

/// For a panel whose rows are `vectors` long.
template <class Weights, int vectors>
LISSOM_INLINE void multiply_panel(const PanelGemm& gemm) {
  // Tiles of nearly equal height, since a very low one would wait for its own results.
  const auto rows = static_cast<uint32_t>(gemm.rows) - gemm.rows_done;
  const uint32_t tiles = (rows + max_rows(vectors) - 1) / max_rows(vectors);
  const uint32_t height = rows / tiles;
  const uint32_t taller = rows % tiles;

  Progress progress(gemm, tiles, fetched_lines(vectors) * cache_line);
  if (taller > 0) multiply_tiles_of<Weights, vectors>(height + 1, gemm, progress, taller);
  multiply_tiles_of<Weights, vectors>(height, gemm, progress, tiles - taller);
}

/// Walks the rows of a panel in the order of the source's.
template <class Element>
class PanelRows {
 public:
  PanelRows(Element* start, int64_t width, int64_t taps, int64_t depth)
      : start_(start), width_(width), taps_(taps), tap_size_(depth * width) {}

  LISSOM_INLINE Element* next() {
    Element* row = start_ + offset_ + tap_ * tap_size_;
    if (++tap_ == taps_) {
      tap_ = 0;
      offset_ += width_;
    }
    return row;
  }

 private:
  Element* start_;
  int64_t width_, taps_, tap_size_;
  int64_t tap_ = 0, offset_ = 0;
};

}  // namespace lissom::LISSOM_ISA::float_tiles
