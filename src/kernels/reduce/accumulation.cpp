#include "kernels/reduce/accumulation.h"

#include <cstring>

namespace lissom {
namespace {

/// Memory bounds these loops, so the vectors that every processor has are wide enough.
template <class T, Reduction reduction>
struct RowCombiner {
  typedef T Vector __attribute__((vector_size(16)));  // NOLINT(modernize-use-using): an alias drops the size
  static constexpr int64_t width = 16 / sizeof(T);

  template <class Value>
  static Value join(Value a, Value b) {
    if constexpr (reduction == Reduction::sum) return static_cast<Value>(a + b);
    if constexpr (reduction == Reduction::product) return static_cast<Value>(a * b);
    if constexpr (reduction == Reduction::max) return (b > a) | (b != b) ? b : a;
    if constexpr (reduction == Reduction::min) return (b < a) | (b != b) ? b : a;
  }

  /// Vectors compare without a branch.
  static T join_one(T a, T b) {
    if constexpr (reduction == Reduction::max || reduction == Reduction::min) {
      return join(Vector{a}, Vector{b})[0];
    } else {
      return join(a, b);
    }
  }

  /// `step` is that of `target` and `a`.
  [[gnu::always_inline]] static void combine(T* target, const T* a, const T* b, int64_t count, int64_t step) {
    int64_t i = 0;
    for (const int64_t end = step == 1 ? count & -width : 0; i < end; i += width) {
      Vector x, y;
      std::memcpy(&x, a + i, sizeof x);
      std::memcpy(&y, b + i, sizeof y);
      x = join(x, y);
      std::memcpy(target + i, &x, sizeof x);
    }
    for (; i < count; ++i) target[i * step] = join_one(a[i * step], b[i]);
  }

  static void run(const RunningRows& given) {
    const RunningRows job = given;
    for (int64_t row = 0; row < job.rows; ++row) {
      T* const totals = static_cast<T*>(job.totals) + row * job.stride;
      combine(totals + job.stride, totals, static_cast<const T*>(job.terms) + row * job.stride, job.columns,
              1);
    }
  }

  static int64_t scatter(const ScatteredRows& given) {
    const ScatteredRows job = given;
    const T* row = static_cast<const T*>(job.rows);
    for (int64_t i = 0; i < job.count; ++i, row += job.length) {
      const int64_t index = job.indices[i] + (job.indices[i] < 0 ? job.extent : 0);
      if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(job.extent)) return i;
      T* const target = static_cast<T*>(job.array) + index * job.index_stride;
      if (job.length == 1) {
        *target = join_one(*target, *row);
      } else {
        combine(target, target, row, job.length, job.step);
      }
    }
    return job.count;
  }
};

}  // namespace

template <Reduction reduction>
RunningKernel running_kernel(ElementType type) {
  if (type == ElementType::f32) return RowCombiner<float, reduction>::run;
  if (type == ElementType::f64) return RowCombiner<double, reduction>::run;
  return size_of(type) == 4 ? RowCombiner<uint32_t, reduction>::run : RowCombiner<uint64_t, reduction>::run;
}

template RunningKernel running_kernel<Reduction::sum>(ElementType);
template RunningKernel running_kernel<Reduction::product>(ElementType);

ScatterKernel scatter_kernel(ElementType type, Reduction reduction) {
  using enum ElementType;
  using enum Reduction;
  if (type == f32) {
    return reduction == sum       ? RowCombiner<float, sum>::scatter
           : reduction == product ? RowCombiner<float, product>::scatter
           : reduction == max     ? RowCombiner<float, max>::scatter
                                  : RowCombiner<float, min>::scatter;
  }
  if (reduction != sum) return nullptr;
  if (type == i64 || type == u64) return RowCombiner<uint64_t, sum>::scatter;
  if (type == i32 || type == u32) return RowCombiner<uint32_t, sum>::scatter;
  return type == i8 || type == u8 ? RowCombiner<uint8_t, sum>::scatter : nullptr;
}

}  // namespace lissom
