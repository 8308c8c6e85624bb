#include "base/os/cpu.h"

#include <cstdlib>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#include "base/check.h"
#include "base/os/os.h"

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

bool has_byte_dot([[maybe_unused]] Isa isa) {
#if defined(LISSOM_HAS_AVX2) || defined(LISSOM_HAS_AVX512)
  constexpr unsigned avx512_vnni = 1 << 11, avx_vnni = 1 << 4;
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (isa == Isa::portable || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return false;
  if (isa == Isa::avx512) return has_all(c, avx512_vnni);
  const bool has_second_leaf = a >= 1;
  return has_second_leaf && __get_cpuid_count(7, 1, &a, &b, &c, &d) && has_all(a, avx_vnni);
#elif defined(LISSOM_HAS_NEON) && defined(__ARM_FEATURE_DOTPROD)
  return isa == Isa::neon;
#elif defined(LISSOM_HAS_NEON)
  return isa == Isa::neon && os::has_arm_dot_product();
#else
  return false;
#endif
}

struct ChosenSet {
  Isa isa;
  ByteDot dot;
};

ChosenSet choose_set() {
  const std::vector<Isa> available = available_isas();
  const char* forced = std::getenv("LISSOM_ISA");
  if (!forced || !*forced) return {available.back(), best_byte_dot(available.back())};
  std::string names;
  for (const Isa isa : available) {
    for (const ByteDot dot : {ByteDot::composed, ByteDot::native}) {
      if (dot > best_byte_dot(isa)) continue;
      if (name_of(isa, dot) == forced) return {isa, dot};
      append_item(names, name_of(isa, dot));
    }
  }
  fail(ErrorCode::invalid_argument, "LISSOM_ISA is '{}', but this machine and build have only: {}", forced,
       names);
}

const ChosenSet& chosen_set() {
  static const ChosenSet set = choose_set();
  return set;
}

}  // namespace

std::string_view name_of(Isa isa, ByteDot dot) {
  static constexpr char names[][2][11] = {
      {"portable"}, {"avx2", "avxvnni"}, {"avx512", "avx512vnni"}, {"neon", "dotprod"}};
  return names[static_cast<int>(isa)][static_cast<int>(dot)];
}

std::string_view name_of(Isa isa) { return name_of(isa, ByteDot::composed); }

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

ByteDot best_byte_dot(Isa isa) { return has_byte_dot(isa) ? ByteDot::native : ByteDot::composed; }

Isa active_isa() { return chosen_set().isa; }
ByteDot active_byte_dot() { return chosen_set().dot; }

}  // namespace lissom
