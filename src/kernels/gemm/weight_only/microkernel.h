// The inner loops of the product by weights of 2, 4 or 8 bits, which stay in those bits.
//
// A weight is (code - zero) * scale, with a zero and a scale for each block along a column. A panel is
// `panel_width` columns, padded with zeros. Its codes are [word][column], where a word is four consecutive
// bytes of a column, each with its first code in the lowest bits. Its scales and zeros are [block][column].
#pragma once

#include <cstdint>

#include "base/os/cpu.h"

namespace lissom {

struct WeightOnlyFormat {
  int bits;
  int64_t block_size;  // a power of two, 16 or more
  int64_t blocks;      // in a column
  /// If not null, what each 4-bit code stands for before it is scaled. Then there are no zeros and no
  /// rounding.
  const float* codebook = nullptr;

  int64_t depth() const { return blocks * block_size; }
  int64_t words() const { return depth() * bits / 32; }
};

struct WeightOnlyWeights {
  const uint32_t* codes;
  const float* scales;
  const float* zeros;  // less the middle code, 1 << (bits - 1); null if all are that
};

/// One block of a row of activations that are rounded to 8 bits.
struct ActivationBlock {
  float scale;
  int32_t start;  // the sum of its codes, times minus the middle code of the weights
  float sum;
};

struct FewBitPanelProduct {
  WeightOnlyFormat format;
  WeightOnlyWeights panel;
  int64_t rows;
  int64_t columns;
  const float* bias;  // or null
  float* out;
  int64_t out_stride;
};

/// The rows of activations are dense, and as long as the format's depth.
struct FewBitPanelKernels {
  int panel_width;

  /// Rounds a row to signed bytes, in the order in which the words give up their codes.
  void (*round_row)(uint8_t* codes, ActivationBlock* blocks, const float* row, const WeightOnlyFormat&);
  /// With room for a byte for each of the panel's codes in `planes`, it takes the words apart only once.
  void (*multiply_rounded)(const FewBitPanelProduct&, const uint8_t* codes, const ActivationBlock*, ByteDot,
                           uint32_t* planes);

  /// For a few rows in f32: each decodes the panel anew.
  void (*multiply_floats)(const FewBitPanelProduct&, const float* a);
  /// For many rows: makes an f32 panel of the whole words from `first` up to `end`, counted in weights.
  void (*decode)(float* target, const FewBitPanelProduct&, int64_t first, int64_t end);
  /// Adds the bias to sums of `panel_width` a row, and writes them out.
  void (*write)(const FewBitPanelProduct&, const float* sums, int64_t first_row, int64_t rows);
};

}  // namespace lissom
