#include "kernels/attention/rotation.h"

#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {
namespace {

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
const RotationKernels& compiled_kernels<RotationKernels, Isa::LISSOM_ISA>() {
  static constexpr RotationKernels table = {LISSOM_ISA::rotate};
  return table;
}

}  // namespace lissom
