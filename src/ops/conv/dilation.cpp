#include "ops/conv/dilation.h"

#include <algorithm>
#include <cstring>

#include "kernels/gemm/float/gemm.h"

namespace lissom {
namespace {

void skip_padding(GemmShape& shape) {
  double taps_inside = 0;  // of the average row
  for (const Tap& tap : shape.taps) {
    double share = 1;
    for (size_t axis = 1; axis < shape.grid.size(); ++axis) {
      const int64_t inside = std::min(tap.end[axis], shape.grid[axis]) - tap.begin[axis];
      share *= static_cast<double>(std::max<int64_t>(inside, 0)) / static_cast<double>(shape.grid[axis]);
    }
    taps_inside += share;
  }
  // The sums then go through memory for each tap and twice more, which costs as much as a few terms.
  constexpr double terms_per_pass = 10;
  if (taps_inside * static_cast<double>(shape.depth) + (taps_inside + 2) * terms_per_pass <
      0.9 * static_cast<double>(shape.terms()))
    shape.multiply_inside = float_gemm::multiply_inside;
}

}  // namespace

PaddingSkipper padding_skipper(const Tensor& weights) {
  // An exponent of all ones carries into the sign when it is incremented.
  const bool is_f32 = weights.type() == ElementType::f32;
  const uint64_t signs = is_f32 ? 0x8000'0000'8000'0000 : 0x8000'8000'8000'8000;
  const uint64_t ones = signs >> (weights.type() == ElementType::f16 ? 5 : 8);
  const auto* bytes = static_cast<const char*>(weights.data());
  size_t left = static_cast<size_t>(weights.size()) * size_of(weights.type());
  uint64_t carries = 0, word = 0;
  for (; left >= sizeof word; left -= sizeof word, bytes += sizeof word) {
    std::memcpy(&word, bytes, sizeof word);
    carries |= (word & ~signs) + ones;
  }
  std::memcpy(&word, bytes, left);
  carries |= (word & ~signs) + ones;
  return carries & signs ? nullptr : skip_padding;
}

}  // namespace lissom
