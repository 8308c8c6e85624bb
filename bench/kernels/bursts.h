// Loops that do nothing but what limits a kernel. Each returns how much it did.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/os/cpu.h"

namespace lissom {

struct BurstKernels {
  // Multiplications and additions, in registers.
  double (*fma)(int64_t iterations);
  double (*composed_dot)(int64_t iterations);
  double (*native_dot)(int64_t iterations);
  CpuFeatures dot_feature;  // which `native_dot` needs

  // Bytes read, or read and written. The memory is aligned, and a multiple of 256 bytes.
  double (*read)(const std::byte* source, int64_t bytes);
  double (*copy)(std::byte* target, const std::byte* source, int64_t bytes);
};

}  // namespace lissom
