// What the operators on blocks of quantised values share.
#pragma once

#include <bit>

#include "base/check.h"
#include "graph/node.h"

namespace lissom {

/// Value number `i` of bytes that hold their first value in the lowest bits. `bits` divides 8.
inline unsigned bits_at(const uint8_t* bytes, int64_t i, int bits) {
  return bytes[i * bits >> 3] >> (i * bits & 7) & ((1u << bits) - 1);
}

inline int bits_attribute(const Node& node) {
  const int64_t bits = node.integer("bits");
  check(bits == 2 || bits == 4 || bits == 8, "bits must be 2, 4 or 8, not {}", bits);
  return static_cast<int>(bits);
}

inline int64_t block_size_attribute(const Node& node) {
  const int64_t size = node.integer("block_size");
  check(size >= 16 && size <= 1 << 30 && std::has_single_bit(static_cast<uint64_t>(size)),
        "block_size must be a power of two from 16 to 2^30, not {}", size);
  return size;
}

}  // namespace lissom
