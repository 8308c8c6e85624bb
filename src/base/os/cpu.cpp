#include "base/os/cpu.h"

#include <cstdlib>
#include <string>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#include "base/check.h"
#include "base/os/os.h"

namespace lissom {
namespace {

/// From worst to best.
constexpr CpuTarget cpu_targets[] = {
    {"portable", Isa::portable, CpuFeatures::none},
#if defined(LISSOM_HAS_AVX2)
    {"avx2", Isa::avx2, CpuFeatures::avx2},
    {"avxvnni", Isa::avx2, CpuFeatures::avx2 | CpuFeatures::avx_vnni},
#endif
#if defined(LISSOM_HAS_AVX512)
    {"avx512", Isa::avx512, CpuFeatures::avx2 | CpuFeatures::avx512},
    {"avx512vnni", Isa::avx512, CpuFeatures::avx2 | CpuFeatures::avx512 | CpuFeatures::avx512_vnni},
#endif
#if defined(LISSOM_HAS_NEON)
    {"neon", Isa::neon, CpuFeatures::neon},
#if defined(__APPLE__)
    // Apple's cores are reported to multiply no more bytes in a cycle with i8mm, which also needs shuffles.
    {"i8mm", Isa::neon, CpuFeatures::neon | CpuFeatures::dotprod | CpuFeatures::i8mm},
    {"dotprod", Isa::neon, CpuFeatures::neon | CpuFeatures::dotprod},
#else
    {"dotprod", Isa::neon, CpuFeatures::neon | CpuFeatures::dotprod},
    {"i8mm", Isa::neon, CpuFeatures::neon | CpuFeatures::dotprod | CpuFeatures::i8mm},
#endif
#endif
};

#if defined(LISSOM_HAS_AVX2) || defined(LISSOM_HAS_AVX512)

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/// A feature counts only if the system also saves its registers.
CpuFeatures detect_features() {
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
    return CpuFeatures::none;
  unsigned saved = 0;
  __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  constexpr unsigned ymm_state = 0x6, zmm_state = 0xe6;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, bit_AVX2) || !has_all(saved, ymm_state))
    return CpuFeatures::none;

  constexpr unsigned avx512_vnni_bit = 1 << 11, avx_vnni_bit = 1 << 4;
  CpuFeatures found = CpuFeatures::avx2;
  if (has_all(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL) &&
      (has_all(saved, zmm_state) || os::saves_avx512_on_demand())) {
    found = found | CpuFeatures::avx512;
    if (has_all(c, avx512_vnni_bit)) found = found | CpuFeatures::avx512_vnni;
  }
  const bool has_second_leaf = a >= 1;
  if (has_second_leaf && __get_cpuid_count(7, 1, &a, &b, &c, &d) && has_all(a, avx_vnni_bit))
    found = found | CpuFeatures::avx_vnni;
  return found;
}

#elif defined(LISSOM_HAS_NEON)

CpuFeatures detect_features() {
#if !defined(__ARM_FEATURE_DOTPROD)
  if (!os::has_arm_dot_product()) return CpuFeatures::neon;
#endif
  return CpuFeatures::neon | CpuFeatures::dotprod |
         (os::has_arm_int8_matrices() ? CpuFeatures::i8mm : CpuFeatures::none);
}

#else

CpuFeatures detect_features() { return CpuFeatures::none; }

#endif

CpuTarget choose_target() {
  const std::vector<CpuTarget> available = available_targets();
  const char* forced = std::getenv("LISSOM_ISA");
  if (!forced || !*forced) return available.back();
  std::string names;
  for (const CpuTarget& target : available) {
    if (std::string_view(target.name) == forced) return target;
    append_item(names, target.name);
  }
  fail(ErrorCode::invalid_argument, "LISSOM_ISA is '{}', but this machine and build have only: {}", forced,
       names);
}

}  // namespace

std::vector<CpuTarget> available_targets() {
  const CpuFeatures detected = detect_features();
  std::vector<CpuTarget> targets;
  for (const CpuTarget& target : cpu_targets) {
    if (includes(detected, target.features)) targets.push_back(target);
  }
  return targets;
}

std::vector<Isa> available_isas() {
  std::vector<Isa> isas;
  for (const CpuTarget& target : available_targets()) {
    if (isas.empty() || isas.back() != target.isa) isas.push_back(target.isa);
  }
  return isas;
}

const CpuTarget& active_target() {
  static const CpuTarget target = choose_target();
  return target;
}

Isa active_isa() { return active_target().isa; }

std::string_view name_of(Isa isa) {
  static constexpr char names[][9] = {"portable", "avx2", "avx512", "neon"};
  return names[static_cast<int>(isa)];
}

}  // namespace lissom
