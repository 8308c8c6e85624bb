// What the packed filters of both forms of Winograd's method share.
//
// They hold a header, each input channel's gain, and then the transformed filters. The taps themselves are
// not kept. A tile that needs them transforms the filters back, and a short list gives the taps that this
// loses.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "base/function.h"
#include "base/os/cpu.h"

namespace lissom {

/// A tap that transforming back does not give. Lists of them are in the order of the panels.
struct LostTap {
  uint32_t index;  // in the filters as pack_matrix would pack them
  float value;
};

/// No more weights than this may take Winograd's method.
inline constexpr int64_t most_winograd_weights = 1 << 27;

/// A view of packed filters.
class WinogradFilters {
 public:
  /// The floats before the transformed filters: whole cache lines.
  static int64_t points_offset(int64_t inputs) { return header_size + round_up(inputs, header_size); }

  /// Packs [outputs][inputs][taps] weights at any alignment. `transform` writes the points of one panel
  /// [taps][size], and returns their end.
  static std::vector<LostTap> pack(
      Isa isa, float* packed, const void* weights, int64_t inputs, int64_t outputs, int64_t taps,
      FunctionRef<float*(float* points, const float* panel, int64_t size)> transform);

  explicit WinogradFilters(const float* packed) : packed_(packed) {}

  uint32_t lost_tap_count() const {
    uint32_t count = 0;
    std::memcpy(&count, packed_, sizeof count);
    return count;
  }
  /// NaN for a channel with a weight that the transforms cannot take.
  const float* gains() const { return packed_ + header_size; }

 private:
  static constexpr int64_t header_size = 16;

  const float* packed_;
};

}  // namespace lissom
