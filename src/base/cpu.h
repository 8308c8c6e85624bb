// Which instruction sets this CPU runs.
#pragma once

#include <string_view>
#include <vector>

namespace lissom {

/// `avx2` includes FMA and F16C; `avx512` includes its F, BW, DQ and VL parts.
enum class Isa { portable, avx2, avx512, neon };

std::string_view name_of(Isa isa);

/// The sets that are compiled in and that this CPU runs, from worst to best.
std::vector<Isa> available_isas();

/// The best available set, or the one that LISSOM_ISA names. Throws if that one is not available.
Isa active_isa();

/// Whether the CPU has AVX-512's dot products of bytes. They need the `avx512` set too.
bool has_vnni();

}  // namespace lissom
