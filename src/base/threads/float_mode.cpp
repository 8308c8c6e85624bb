#include "base/threads/float_mode.h"

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace lissom {
namespace {

#if defined(__SSE2__)
constexpr uint32_t flush_bits = 0x8040, rounding_bits = 0x6000;
uint64_t control_register() { return _mm_getcsr(); }
void set_control_register(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
constexpr uint32_t flush_bits = 1 << 24, rounding_bits = 3 << 22;
uint64_t control_register() {
  uint64_t bits;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_control_register(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else
constexpr uint32_t flush_bits = 0, rounding_bits = 0;
uint64_t control_register() { return 0; }
void set_control_register(uint64_t) {}
#endif

constexpr uint64_t mode_bits = flush_bits | rounding_bits;

}  // namespace

FloatMode FloatMode::current() {
  FloatMode mode;
  mode.bits_ = static_cast<uint32_t>(control_register() & mode_bits);
  return mode;
}

FloatMode FloatMode::flushing_subnormals() const {
  FloatMode mode;
  mode.bits_ = bits_ | flush_bits;
  return mode;
}

void FloatMode::install() const {
  // Writing the register is slow, and rarely needed.
  const uint64_t now = control_register();
  if ((now & mode_bits) != bits_) set_control_register((now & ~mode_bits) | bits_);
}

}  // namespace lissom
