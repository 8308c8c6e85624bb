// Which instructions this CPU runs.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace lissom {

/// The vector instruction sets that kernels are compiled for.
enum class Isa { portable, avx2, avx512, neon };

/// A set of instruction set extensions.
enum class CpuFeatures : uint32_t {
  none = 0,

  avx2 = 1 << 0,  // with FMA and F16C
  avx_vnni = 1 << 1,
  avx512 = 1 << 2,  // its F, BW, DQ and VL parts
  avx512_vnni = 1 << 3,
  avx512_bf16 = 1 << 4,
  amx_int8 = 1 << 5,
  amx_bf16 = 1 << 6,

  neon = 1 << 16,
  dotprod = 1 << 17,
  i8mm = 1 << 18,
  neon_bf16 = 1 << 19,
};

constexpr CpuFeatures operator|(CpuFeatures a, CpuFeatures b) {
  return static_cast<CpuFeatures>(static_cast<uint32_t>(a) | static_cast<uint32_t>(b));
}

constexpr bool includes(CpuFeatures set, CpuFeatures wanted) { return (set | wanted) == set; }

/// What kernels may use: a vector set and some features. The environment variable LISSOM_ISA takes the names.
/// A feature is detected, and joins a target, when the first kernel needs it.
struct CpuTarget {
  const char* name;
  Isa isa;
  CpuFeatures features;
};

/// The targets that are compiled in and that this CPU runs, from worst to best.
std::vector<CpuTarget> available_targets();
/// Their vector sets.
std::vector<Isa> available_isas();

/// The best available target, or the one that LISSOM_ISA names. Throws if that is not available.
const CpuTarget& active_target();
Isa active_isa();

std::string_view name_of(Isa isa);

}  // namespace lissom
