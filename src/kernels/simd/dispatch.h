// How a kernel family reaches the code for an instruction set.
//
// A family is a struct of function pointers, declared in `family.h`. Its source, `family.isa.cpp`, is
// compiled once per set, with LISSOM_ISA naming the set and the namespace for everything in the file.
// Such a file must use no inline function or template from outside that namespace, not even std::min:
// the linker could keep its AVX-512 copy for all callers.
#pragma once

#include "base/os/cpu.h"

namespace lissom {

/// Each `family.isa.cpp` defines the specialisation for its own set.
template <class Family, Isa isa>
const Family& compiled_kernels();

/// For one of available_isas().
template <class Family>
const Family& kernels(Isa isa) {
#if defined(LISSOM_HAS_AVX512)
  if (isa == Isa::avx512) return compiled_kernels<Family, Isa::avx512>();
#endif
#if defined(LISSOM_HAS_AVX2)
  if (isa == Isa::avx2) return compiled_kernels<Family, Isa::avx2>();
#endif
#if defined(LISSOM_HAS_NEON)
  if (isa == Isa::neon) return compiled_kernels<Family, Isa::neon>();
#endif
  static_cast<void>(isa);
  return compiled_kernels<Family, Isa::portable>();
}

template <class Family>
const Family& kernels() {
  return kernels<Family>(active_isa());
}

}  // namespace lissom
