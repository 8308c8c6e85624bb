#include "kernels/elementwise/unary.h"

#include "kernels/simd/vector_math.h"

namespace lissom::LISSOM_ISA {
namespace {

/// Vectors per iteration of the loop, which hide each other's latencies.
constexpr int interleaved = lanes >= 8 ? 4 : LISSOM_FALLBACK ? 1 : 2;

struct Tile {
  float* target;
  int64_t target_stride;
  const float* source;
  int64_t source_stride;
  int64_t rows;
  int64_t columns;
};

template <class Function>
__attribute__((noinline, flatten)) void map(const Tile& given, Function function) {
  const Tile tile = given;
  for (int64_t row = 0; row < tile.rows; ++row) {
    float* target = tile.target + row * tile.target_stride;
    const float* source = tile.source + row * tile.source_stride;
    int64_t i = 0;
    for (; i + interleaved * lanes <= tile.columns; i += interleaved * lanes) {
      Floats results[interleaved];
      LISSOM_UNROLL
      for (int k = 0; k < interleaved; ++k) results[k] = function(load(source + i + k * lanes));
      LISSOM_UNROLL
      for (int k = 0; k < interleaved; ++k) store(target + i + k * lanes, results[k]);
    }
    for (; i < tile.columns; i += lanes) {
      store_up_to(target + i, function(load_up_to(source + i, tile.columns - i)), tile.columns - i);
    }
  }
}

void apply(const UnaryOperation& operation, float* target, int64_t target_stride, const float* source,
           int64_t source_stride, int64_t rows, int64_t columns) {
  const bool dense = target_stride == columns && source_stride == columns;
  const Tile tile = {target,        target_stride,    source,
                     source_stride, dense ? 1 : rows, dense ? rows * columns : columns};
  const float alpha = operation.alpha;
  const float beta = operation.beta;
  switch (operation.function) {
    case Unary::identity:
      if (target != source) map(tile, [](Floats x) { return x; });
      return;
    case Unary::affine: return map(tile, [=](Floats x) { return x * alpha + beta; });
    case Unary::clamp: return map(tile, [=](Floats x) { return clamp(x, alpha, beta); });
    case Unary::leaky_relu: return map(tile, [=](Floats x) { return select(x < 0.0f, x * alpha, x); });
    case Unary::hard_sigmoid: return map(tile, [=](Floats x) { return hard_sigmoid(x, alpha, beta); });
    case Unary::hard_swish: return map(tile, [=](Floats x) { return x * hard_sigmoid(x, alpha, beta); });
    case Unary::swish: return map(tile, [=](Floats x) { return x / one_plus_exp(x * -alpha); });
    case Unary::gelu: return map(tile, [](Floats x) { return gelu(x); });
    case Unary::gelu_tanh: return map(tile, [](Floats x) { return gelu_tanh(x); });
    case Unary::sigmoid: return map(tile, [](Floats x) { return 1.0f / one_plus_exp(-x); });
    case Unary::softplus: return map(tile, [](Floats x) { return softplus(x); });
    case Unary::tanh: return map(tile, [](Floats x) { return tanh(x); });
    case Unary::erf: return map(tile, [](Floats x) { return erf(x); });
    case Unary::exp: return map(tile, [](Floats x) { return exp(x); });
    case Unary::log: return map(tile, [](Floats x) { return log(x); });
    case Unary::sin:
    case Unary::cos:
      return map(tile, [ahead = operation.function == Unary::cos](Floats x) { return sine(x, ahead); });
    case Unary::sqrt: return map(tile, [](Floats x) { return sqrt(x); });
    case Unary::reciprocal: return map(tile, [](Floats x) { return 1.0f / x; });
    case Unary::square: return map(tile, [](Floats x) { return x * x; });
    case Unary::abs: return map(tile, [](Floats x) { return abs(x); });
    case Unary::neg: return map(tile, [](Floats x) { return -x; });
    case Unary::floor: return map(tile, [](Floats x) { return floor(x); });
    case Unary::ceil: return map(tile, [](Floats x) { return ceil(x); });
    case Unary::round: return map(tile, [](Floats x) { return round(x); });
  }
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const UnaryKernels& compiled_kernels<UnaryKernels, Isa::LISSOM_ISA>() {
  static constexpr UnaryKernels table = {.apply = LISSOM_ISA::apply};
  return table;
}

}  // namespace lissom
