#include "kernels/gemm/gemv.h"

#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {
namespace {

void dot_rows(float* out, const float* vector, const MatrixRows& original) {
  const MatrixRows matrix = original;
  for (int64_t i = 0; i < matrix.rows; ++i) {
    const float* row = matrix.data + i * matrix.stride;
    Floats sum{};
    int64_t j = 0;
    for (; j + lanes <= matrix.columns; j += lanes) sum = fma(load(row + j), load(vector + j), sum);
    if (const int64_t left = matrix.columns - j)
      sum = fma(load_partial(row + j, left), load_partial(vector + j, left), sum);
    out[i] = reduce_sum(sum);
  }
}

void sum_rows(float* out, const float* weights, const MatrixRows& original, bool resume) {
  const MatrixRows matrix = original;
  constexpr int vectors = 4;
  int64_t j = 0;
  for (; j + vectors * lanes <= matrix.columns; j += vectors * lanes) {
    Floats sums[vectors];
#pragma GCC unroll 4
    for (int n = 0; n < vectors; ++n) sums[n] = resume ? load(out + j + n * lanes) : Floats{};
    for (int64_t i = 0; i < matrix.rows; ++i) {
      const float* row = matrix.data + i * matrix.stride + j;
#pragma GCC unroll 4
      for (int n = 0; n < vectors; ++n) sums[n] = fma(splat(weights[i]), load(row + n * lanes), sums[n]);
    }
#pragma GCC unroll 4
    for (int n = 0; n < vectors; ++n) store(out + j + n * lanes, sums[n]);
  }
  for (; j < matrix.columns; j += lanes) {
    const int64_t left = matrix.columns - j;
    Floats sum = resume ? load_up_to(out + j, left) : Floats{};
    for (int64_t i = 0; i < matrix.rows; ++i)
      sum = fma(splat(weights[i]), load_up_to(matrix.data + i * matrix.stride + j, left), sum);
    store_up_to(out + j, sum, left);
  }
}

void combine(float* out, float a, const float* x, float b, const float* y, int64_t count) {
  for (int64_t j = 0; j < count; j += lanes) {
    const int64_t left = count - j;
    store_up_to(out + j, fma(splat(b), load_up_to(y + j, left), load_up_to(x + j, left) * a), left);
  }
}

void rotate(float* out, const float* x, const float* cosines, const float* sines, int64_t pairs) {
  for (int64_t j = 0; j < pairs; j += lanes) {
    const int64_t left = pairs - j;
    const Floats real = load_up_to(x + j, left), imaginary = load_up_to(x + pairs + j, left);
    const Floats cosine = load_up_to(cosines + j, left), sine = load_up_to(sines + j, left);
    store_up_to(out + j, cosine * real - sine * imaginary, left);
    store_up_to(out + pairs + j, sine * real + cosine * imaginary, left);
  }
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const GemvKernels& compiled_kernels<GemvKernels, Isa::LISSOM_ISA>() {
  static constexpr GemvKernels table = {LISSOM_ISA::dot_rows, LISSOM_ISA::sum_rows, LISSOM_ISA::combine,
                                        LISSOM_ISA::rotate};
  return table;
}

}  // namespace lissom
