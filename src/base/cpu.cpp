#include "base/cpu.h"

#include <cstdlib>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#include "base/check.h"
#include "base/os.h"

namespace lissom {
namespace {

#if defined(LISSOM_HAS_AVX2) || defined(LISSOM_HAS_AVX512)
bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/// A set counts only if the system also saves its registers.
Isa best_x86_isa() {
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) {
    return Isa::portable;
  }
  unsigned saved = 0;
  __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  constexpr unsigned ymm_state = 0x6, zmm_state = 0xe6;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, bit_AVX2) || !has_all(saved, ymm_state)) {
    return Isa::portable;
  }
  const bool avx512 = has_all(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
  return avx512 && (has_all(saved, zmm_state) || os::saves_avx512_on_demand()) ? Isa::avx512 : Isa::avx2;
}
#endif

Isa choose_isa() {
  const std::vector<Isa> available = available_isas();
  const char* forced = std::getenv("LISSOM_ISA");
  if (!forced || !*forced) return available.back();
  std::string names;
  for (const Isa isa : available) {
    if (name_of(isa) == forced) return isa;
    append_item(names, name_of(isa));
  }
  fail(ErrorCode::invalid_argument, "LISSOM_ISA is '{}', but this machine and build have only: {}", forced,
       names);
}

}  // namespace

std::string_view name_of(Isa isa) {
  static constexpr char names[][9] = {"portable", "avx2", "avx512", "neon"};
  return names[static_cast<int>(isa)];
}

std::vector<Isa> available_isas() {
  std::vector<Isa> isas{Isa::portable};
#if defined(LISSOM_HAS_AVX2)
  if (best_x86_isa() != Isa::portable) isas.push_back(Isa::avx2);
#endif
#if defined(LISSOM_HAS_AVX512)
  if (best_x86_isa() == Isa::avx512) isas.push_back(Isa::avx512);
#endif
#if defined(LISSOM_HAS_NEON)
  isas.push_back(Isa::neon);
#endif
  return isas;
}

Isa active_isa() {
  static const Isa isa = choose_isa();
  return isa;
}

bool has_vnni() {
#if defined(LISSOM_HAS_AVX512)
  static const bool found = [] {
    unsigned a = 0, b = 0, c = 0, d = 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && has_all(c, bit_AVX512VNNI);
  }();
  return found;
#else
  return false;
#endif
}

}  // namespace lissom
