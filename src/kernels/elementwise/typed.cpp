#include "kernels/elementwise/typed.h"

namespace lissom {

const TypedKernels* typed_kernels() {
#if defined(LISSOM_HAS_AVX2)
  if (active_isa() != Isa::portable) return &compiled_kernels<TypedKernels, Isa::avx2>();
#elif defined(LISSOM_HAS_NEON)
  if (active_isa() != Isa::portable) return &compiled_kernels<TypedKernels, Isa::neon>();
#endif
  return nullptr;
}

}  // namespace lissom
