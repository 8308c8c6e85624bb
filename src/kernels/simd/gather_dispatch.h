// Which copy serves a family of kernels that mostly gathers single elements.
#pragma once

#include "kernels/simd/dispatch.h"

namespace lissom {

/// Wider vectors gather no faster, so on x86-64 only the copy for AVX2 is linked. Processors without it get
/// null, and take the caller's general path.
template <class Family>
const Family* gathering_kernels() {
#if defined(LISSOM_HAS_AVX2)
  return active_isa() == Isa::portable ? nullptr : &compiled_kernels<Family, Isa::avx2>();
#else
  return &kernels<Family>();
#endif
}

}  // namespace lissom
