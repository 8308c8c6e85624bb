// Exact GEMM of 8-bit activations by 8-bit weights. Sums wrap at 32 bits.
//
// Its micro-kernels take a GemmShape with one group, a packed B, and rows of the result and of the residual
// that lie evenly, at the last of their steps. Padding counts as A's zero point. Each position of a batch
// takes further rows and columns of the zero points, scales and biases.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/gemm/int8/microkernel.h"
#include "kernels/gemm/plan.h"

namespace lissom {

struct Int8Quantization {
  bool a_is_signed = false;
  Spread<uint8_t> row_zero_points;  // in A's type; only one if there is padding
  Spread<float> row_scales;
  Int8Epilogue epilogue;
};

// The rest is shared with the depthwise kernels.

/// The size of a panel that has a list of `list_bytes` for each row of quads.
int64_t int8_panel_bytes(const Int8GemmKernels& loops, int64_t depth, int list_bytes = 0);
/// Packs a matrix as consecutive panels, into memory aligned to 64 bytes.
void pack_int8_panels(PackInt8Panel pack, int64_t panel_width, int64_t panel_bytes, std::byte* packed,
                      const ByteMatrix& source, int64_t depth, int64_t columns);

/// A's zero point, from the stored one or null, as a kernel that takes signed or unsigned rows sees it.
inline int32_t zero_point_of(const uint8_t* stored, bool is_signed, bool takes_signed_rows) {
  return ((stored ? *stored : 0) ^ (is_signed ? 128 : 0)) - (takes_signed_rows ? 128 : 0);
}

/// Whether a zero point of B in these columns is not 0 once packed, so that the sums of A's bytes matter.
bool has_column_zero_points(const Int8Epilogue& epilogue, int64_t begin, int64_t end);

/// Points a tile to its result and its residual, by offsets in elements.
void place_tile(Int8Tile& tile, const GemmData& data, int64_t out_offset, int64_t residual_offset);
/// Writes the tile through its epilogue, and moves its result and its residual on to the next rows.
void write_tile(Isa isa, const Int8GemmKernels& loops, Int8Tile& tile);

/// Whether a tap is inside the image somewhere on the line of a position.
inline bool crosses_line(const Tap& tap, const GridVector& position) {
  return position[1] >= tap.begin[1] && position[1] < tap.end[1] && position[2] >= tap.begin[2] &&
         position[2] < tap.end[2];
}

}  // namespace lissom
