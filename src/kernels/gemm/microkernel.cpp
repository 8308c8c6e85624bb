#include "kernels/gemm/microkernel.h"

#include <string_view>

namespace lissom {

const MicroKernel& MicroKernels::packer() const {
  const MicroKernelEntry* entry = entries_;
  while (!includes(features_, (*entry)().needs)) ++entry;
  return (*entry)();
}

const MicroKernel& MicroKernels::choose(const GemmShape& shape) const {
  const std::string_view layout = packer().layout;
  for (const MicroKernelEntry* entry = entries_;; ++entry) {
    const MicroKernel& kernel = (*entry)();
    if (includes(features_, kernel.needs) && kernel.layout == layout &&
        (!kernel.accepts || kernel.accepts(shape)))
      return kernel;
  }
}

std::vector<const MicroKernel*> all_microkernels(const CpuTarget& target) {
  std::vector<const MicroKernel*> found;
  const auto add = [&](const MicroKernelEntry* entry) {
    for (; *entry; ++entry) {
      if (includes(target.features, (*entry)().needs)) found.push_back(&(*entry)());
    }
  };
#define LISSOM_WEIGHT_FORMAT(format) add(kernels<MicroKernelTable<WeightFormat::format>>(target.isa).entries);
#define LISSOM_MICROKERNEL(format, function)
#include "kernels/gemm/microkernels.def"
  return found;
}

}  // namespace lissom
