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

/// How kernels sum products of bytes. `native` is an extension of a set that does four in one instruction:
/// "avxvnni" of avx2, "avx512vnni" of avx512, and "dotprod" of neon.
enum class ByteDot { composed, native };

/// For one of available_isas().
ByteDot best_byte_dot(Isa isa);

/// The extension's name if `native`, and otherwise the set's.
std::string_view name_of(Isa isa, ByteDot dot);

// The best available set and extension, or those that LISSOM_ISA names. These throw if it is not available.
Isa active_isa();
ByteDot active_byte_dot();

}  // namespace lissom
