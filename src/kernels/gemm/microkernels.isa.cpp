// Makes the tables of one vector set from microkernels.def.
#include "kernels/gemm/microkernel.h"
#include "kernels/simd/simd.h"

namespace lissom::LISSOM_ISA {

#define LISSOM_WEIGHT_FORMAT(format)
#define LISSOM_MICROKERNEL(format, function) const MicroKernel& function();
#include "kernels/gemm/microkernels.def"

namespace {

template <WeightFormat wanted>
consteval MicroKernelTable<wanted> table_of() {
  MicroKernelTable<wanted> table{};
  int count = 0;
#define LISSOM_WEIGHT_FORMAT(format)
#define LISSOM_MICROKERNEL(format, function) \
  if (wanted == WeightFormat::format) table.entries[count++] = function;
#include "kernels/gemm/microkernels.def"
  table.entries[count] = nullptr;  // which does not compile if the table is too short
  return table;
}

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

#define LISSOM_WEIGHT_FORMAT(format)                                            \
  template <>                                                                   \
  const MicroKernelTable<WeightFormat::format>&                                 \
  compiled_kernels<MicroKernelTable<WeightFormat::format>, Isa::LISSOM_ISA>() { \
    static constexpr auto table = LISSOM_ISA::table_of<WeightFormat::format>(); \
    return table;                                                               \
  }
#define LISSOM_MICROKERNEL(format, function)
#include "kernels/gemm/microkernels.def"

}  // namespace lissom
