#include "kernels/gemm/in_place/microkernel.h"

#include "kernels/simd/simd.h"

// Every product here is added to a sum. Where the set can, the two must round once, as `fma` does for floats.
#if LISSOM_AVX2 || LISSOM_AVX512 || LISSOM_NEON
#if defined(__clang__)
#pragma clang fp contract(on)
#else
#pragma GCC optimize("fp-contract=fast")
#endif
#endif

namespace lissom::LISSOM_ISA {
namespace in_place_loops {
namespace {

template <class T>
constexpr bool is_real = static_cast<T>(0.5) != 0;

template <class T>
struct Loops {
  typedef T Vector __attribute__((vector_size(4 * lanes)));
  static constexpr int width = 4 * lanes / sizeof(T);
  /// Whether the loops may take room to be quick. No vector set multiplies 64-bit integers quickly.
  static constexpr bool is_tuned = (is_real<T> || sizeof(T) == 4) && !LISSOM_FALLBACK;
  static constexpr int tile_rows = !is_tuned ? 2 : LISSOM_AVX512 ? 8 : 6;
  static constexpr int tile_vectors = LISSOM_NEON ? 4 : 2;

  static LISSOM_INLINE Vector read(const T* source) { return reinterpret_cast<Vector>(load(source)); }
  static LISSOM_INLINE void write(T* target, Vector x) {
    typedef T Unaligned __attribute__((vector_size(4 * lanes), aligned(sizeof(T))));
    *reinterpret_cast<Unaligned*>(target) = x;
  }
  static LISSOM_INLINE Vector spread(T x) { return x - Vector{}; }

  static LISSOM_INLINE T add_product(T a, T b, T sum) {
    if constexpr (!has_fma || !is_real<T>) {
      return a * b + sum;
    } else if constexpr (sizeof(T) == 4) {
      return __builtin_fmaf(a, b, sum);
    } else {
      return __builtin_fma(a, b, sum);
    }
  }

  static LISSOM_INLINE Vector add_products(Vector a, Vector b, Vector sum) {
    if constexpr (is_real<T> && sizeof(T) == 4) {
      return fma(a, b, sum);
    } else {
      return a * b + sum;
    }
  }

  template <int rows, int columns, class Action>
  static LISSOM_INLINE void each(Action action) {
    LISSOM_UNROLL
    for (int r = 0; r < rows; ++r) {
      LISSOM_UNROLL
      for (int c = 0; c < columns; ++c) action(r, c);
    }
  }

  /// Adds `terms` rows of B, which are as many streams, to `rows` rows of at least a vector.
  template <int rows, int terms>
  static LISSOM_INLINE void add_rows(const MatrixProduct& product, int64_t row, int64_t k) {
    const T* const a = static_cast<const T*>(product.a) + row * product.a_stride + k;
    const T* const b = static_cast<const T*>(product.b) + k * product.b_stride;
    T* const out = static_cast<T*>(product.out) + row * product.out_stride;
    const int64_t last = product.columns - width;
    Vector factors[rows][terms], ends[rows];
    each<rows, terms>([&](int r, int t) { factors[r][t] = spread(a[r * product.a_stride + t]); });
    each<rows, 1>([&](int r, int) { ends[r] = read(out + r * product.out_stride + last); });
    for (int64_t j = 0;; j += width) {
      if (__builtin_expect(j > last, 0)) {
        if (j == product.columns) return;
        // The last vector overlaps the one before, so it starts again from the old sums.
        j = last;
        each<rows, 1>([&](int r, int) { write(out + r * product.out_stride + j, ends[r]); });
      }
      Vector sums[rows], values[terms];
      each<rows, 1>([&](int r, int) { sums[r] = read(out + r * product.out_stride + j); });
      each<terms, 1>([&](int t, int) { values[t] = read(b + t * product.b_stride + j); });
      each<terms, rows>([&](int t, int r) { sums[r] = add_products(factors[r][t], values[t], sums[r]); });
      each<rows, 1>([&](int r, int) { write(out + r * product.out_stride + j, sums[r]); });
    }
  }

  static LISSOM_INLINE void add_to_short_rows(const MatrixProduct& product) {
    for (int64_t row = 0; row < product.rows; ++row) {
      const T* const a = static_cast<const T*>(product.a) + row * product.a_stride;
      T* const out = static_cast<T*>(product.out) + row * product.out_stride;
      for (int64_t j = 0; j < product.columns; ++j) {
        T sum = out[j];
        for (int64_t k = 0; k < product.depth; ++k)
          sum = add_product(a[k], static_cast<const T*>(product.b)[k * product.b_stride + j], sum);
        out[j] = sum;
      }
    }
  }

  [[gnu::flatten]] static void accumulate(const MatrixProduct& given) {
    const MatrixProduct product = given;
    if (product.columns < width) return add_to_short_rows(product);
    int64_t k = 0;
    if constexpr (is_tuned) {
      for (; k + 4 <= product.depth; k += 4) {
        int64_t row = 0;
        if constexpr (is_real<T>) {
          for (; row + 2 <= product.rows; row += 2) add_rows<2, 4>(product, row, k);
        }
        for (; row < product.rows; ++row) add_rows<1, 4>(product, row, k);
      }
    }
    for (; k < product.depth; ++k) {
      for (int64_t row = 0; row < product.rows; ++row) add_rows<1, 1>(product, row, k);
    }
  }

  template <int count>
  static LISSOM_INLINE void sum_lanes(Vector (&sums)[count], T (&totals)[count]) {
    if constexpr (is_real<T> && sizeof(T) == 4 && count == 4) {
      transpose_quads(sums[0], sums[1], sums[2], sums[3]);
      Floats all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
      if constexpr (lanes > 8) all += swap_lanes<8 % lanes>(all);
      if constexpr (lanes > 4) all += swap_lanes<4 % lanes>(all);
      each<count, 1>([&](int c, int) { totals[c] = all[c]; });
    } else {
      T stored[count][width];
      each<count, 1>([&](int c, int) { write(stored[c], sums[c]), totals[c] = 0; });
      for (int i = 0; i < width; ++i) each<count, 1>([&](int c, int) { totals[c] += stored[c][i]; });
    }
  }

  [[gnu::flatten]] static void dots(const MatrixProduct& given, int64_t step) {
    constexpr int count = is_tuned && is_real<T> ? 4 : 1;
    const MatrixProduct product = given;
    for (int64_t first = 0; first < product.columns; first += count) {
      // A short last group repeats its last column.
      const auto column = [&](int c) { return lesser(first + c, product.columns - 1); };
      const T* b[count];
      each<count, 1>(
          [&](int c, int) { b[c] = static_cast<const T*>(product.b) + column(c) * product.b_stride; });
      for (int64_t row = 0; row < product.rows; ++row) {
        const T* const a = static_cast<const T*>(product.a) + row * product.a_stride;
        T totals[count] = {};
        int64_t k = 0;
        if constexpr (is_real<T> || is_tuned) {
          Vector sums[count] = {};
          for (; k + width <= product.depth; k += width)
            each<count, 1>([&](int c, int) { sums[c] = add_products(read(a + k), read(b[c] + k), sums[c]); });
          sum_lanes(sums, totals);
        }
        for (; k < product.depth; ++k)
          each<count, 1>([&](int c, int) { totals[c] = add_product(a[k], b[c][k], totals[c]); });
        T* const out = static_cast<T*>(product.out) + row * product.out_stride;
        each<count, 1>([&](int c, int) { out[column(c) * step] = totals[c]; });
      }
    }
  }

  [[gnu::flatten]] static void multiply_panel(const MatrixProduct& product, bool resume) {
    for (int64_t first = 0; first < product.rows; first += tile_rows) {
      // A short last tile repeats its last row.
      const T* a[tile_rows];
      T* out[tile_rows];
      for (int r = 0; r < tile_rows; ++r) {
        const int64_t row = lesser(first + r, product.rows - 1);
        a[r] = static_cast<const T*>(product.a) + row * product.a_stride;
        out[r] = static_cast<T*>(product.out) + row * product.out_stride;
      }
      Vector sums[tile_rows][tile_vectors];
      each<tile_rows, tile_vectors>([&](int r, int v) { sums[r][v] = Vector{}; });
      if (resume) each<tile_rows, tile_vectors>([&](int r, int v) { sums[r][v] = read(out[r] + v * width); });
      const T* b = static_cast<const T*>(product.b);
      for (int64_t k = 0, depth = product.depth; k < depth; ++k, b += tile_vectors * width) {
        Vector values[tile_vectors];
        each<tile_vectors, 1>([&](int v, int) { values[v] = read(b + v * width); });
        each<tile_rows, tile_vectors>(
            [&](int r, int v) { sums[r][v] = add_products(spread(a[r][k]), values[v], sums[r][v]); });
      }
      each<tile_rows, tile_vectors>([&](int r, int v) { write(out[r] + v * width, sums[r][v]); });
    }
  }

  static consteval MicroKernel describe(const char* name, WeightFormat weights, ElementType type) {
    return in_place_gemm::describe<T>(name, Isa::LISSOM_ISA, weights, type, tile_rows, width);
  }
};

}  // namespace
}  // namespace in_place_loops

const MicroKernel& f32_streaming() {
  static constexpr MicroKernel kernel =
      in_place_loops::Loops<float>::describe("f32_streaming", WeightFormat::f32_in_place, ElementType::f32);
  return kernel;
}

const MicroKernel& f64_fma() {
  static constexpr MicroKernel kernel =
      in_place_loops::Loops<double>::describe("f64_fma", WeightFormat::f64, ElementType::f64);
  return kernel;
}

const MicroKernel& int32_wrapping() {
  static constexpr MicroKernel kernel =
      in_place_loops::Loops<uint32_t>::describe("int32_wrapping", WeightFormat::int32, ElementType::u32);
  return kernel;
}

const MicroKernel& int64_wrapping() {
  static constexpr MicroKernel kernel =
      in_place_loops::Loops<uint64_t>::describe("int64_wrapping", WeightFormat::int64, ElementType::u64);
  return kernel;
}

}  // namespace lissom::LISSOM_ISA

namespace lissom {

// Memory limits these, so those of AVX2 serve AVX-512 too.
#if LISSOM_AVX512 && defined(LISSOM_HAS_AVX2)
#define LISSOM_IN_PLACE_LOOPS(T)                                            \
  template <>                                                               \
  const InPlaceLoops<T>& compiled_kernels<InPlaceLoops<T>, Isa::avx512>() { \
    return compiled_kernels<InPlaceLoops<T>, Isa::avx2>();                  \
  }
#else
#define LISSOM_IN_PLACE_LOOPS(T)                                                \
  template <>                                                                   \
  const InPlaceLoops<T>& compiled_kernels<InPlaceLoops<T>, Isa::LISSOM_ISA>() { \
    using Loops = LISSOM_ISA::in_place_loops::Loops<T>;                         \
    static constexpr InPlaceLoops<T> table = {Loops::accumulate, Loops::dots};  \
    return table;                                                               \
  }
#endif
LISSOM_IN_PLACE_LOOPS(float)
LISSOM_IN_PLACE_LOOPS(double)
LISSOM_IN_PLACE_LOOPS(uint32_t)
LISSOM_IN_PLACE_LOOPS(uint64_t)
#undef LISSOM_IN_PLACE_LOOPS

template <>
const F64PanelLoop& compiled_kernels<F64PanelLoop, Isa::LISSOM_ISA>() {
  using Loops = LISSOM_ISA::in_place_loops::Loops<double>;
  static constexpr F64PanelLoop table = {Loops::multiply_panel, Loops::tile_vectors * Loops::width};
  return table;
}

}  // namespace lissom
