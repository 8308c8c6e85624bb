// Integer helpers for sizes and indices.
#pragma once

#include <cstdint>

namespace lissom {

/// For a >= 0 and b > 0.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// These throw if the result does not fit. Use them on numbers that come from a model.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);

/// Folds a word into a hash. Not for cryptography.
constexpr uint64_t mix(uint64_t hash, uint64_t word) {
  uint64_t bits = (hash ^ (hash >> 29)) * 0xbf58476d1ce4e5b9 + word + 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 32)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace lissom
