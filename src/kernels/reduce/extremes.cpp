#include "kernels/reduce/extremes.h"

#include <algorithm>
#include <type_traits>

#include "kernels/simd/gather_dispatch.h"

namespace lissom {
namespace {

/// After this many elements a new extreme is rare, and a branch on it is predicted well.
constexpr int64_t unpredictable_length = 32;

template <class T>
void find_extremes(const ExtremeSearch& given) {
  const ExtremeSearch search = given;
  const auto sign = static_cast<T>(std::is_integral_v<T> ? search.largest - 1 : 2 * search.largest - 1);
  const auto oriented = [sign](T x) {
    if constexpr (std::is_integral_v<T>) {
      return x ^ sign;
    } else {
      return x * sign;
    }
  };
  for (int64_t index = 0; index < search.lines; ++index) {
    const T* line = static_cast<const T*>(search.source) + index * (search.step == 1 ? search.length : 1);
    T best = oriented(*line);
    int64_t position = 0, i = 1;
    for (; i < std::min(search.length, unpredictable_length); ++i) {
      const T value = oriented(line[i * search.step]);
      const int64_t wins = search.last ? value >= best : value > best;
      position = std::max(position, i & -wins);
      best = value > best ? value : best;
    }
    for (; i < search.length; ++i) {
      const T value = oriented(line[i * search.step]);
      if (!(value >= best) || (value == best && !search.last)) [[likely]]
        continue;
      best = value;
      position = i;
    }
    search.positions[index] = position;
  }
}

}  // namespace

ExtremeFinder extreme_finder(ElementType type, int64_t length) {
  using enum ElementType;
  const ExtremeKernels* vectors = gathering_kernels<ExtremeKernels>();
  if (type == f32) return vectors && length <= INT32_MAX ? vectors->floats : find_extremes<float>;
  return type == f64 ? find_extremes<double> : type == i64 ? find_extremes<int64_t> : find_extremes<uint64_t>;
}

}  // namespace lissom
