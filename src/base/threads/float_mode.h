#pragma once

#include <cstdint>

namespace lissom {

/// How a thread's arithmetic rounds, and whether it reads and writes subnormal numbers as zero.
/// The default value is IEEE 754's. It does nothing on processors other than x86 and 64-bit Arm.
class FloatMode {
 public:
  /// The calling thread's.
  static FloatMode current();

  FloatMode flushing_subnormals() const;

  /// While one of these lives, the calling thread computes in the given mode.
  class Scope;

 private:
  void install() const;

  uint32_t bits_ = 0;
};

class FloatMode::Scope {
 public:
  explicit Scope(FloatMode mode) : saved_(current()) { mode.install(); }
  ~Scope() { saved_.install(); }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  FloatMode saved_;
};

}  // namespace lissom
