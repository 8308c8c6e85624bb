// The inner loops of the GEMM by weights of 2, 4 or 8 bits, which stay in those bits.
//
// A panel is `panel_width` columns, padded with zeros. Its quantised values are [word][column], where a word
// is four consecutive bytes of a column, each with its first value in the lowest bits. Its scales and zero
// points are [block][column].
//
// Decoding is as fast as one core reads memory, and a core reads several streams a quarter faster than one.
// So the rows of words are dealt out in turn to `weight_streams` parts of the packed matrix, in each of which
// the panels follow each other.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/gemm/microkernel.h"
#include "kernels/gemm/weight_only/format.h"

namespace lissom {

inline constexpr int weight_streams = 4;

struct WeightOnlyPanel {
  const uint32_t* quantized;  // in the first stream
  int64_t stream_words;       // from there to the next
  const std::byte* scales;
  const std::byte* zero_points;  // less the middle value, 1 << (bits - 1); null if all are that
};

/// A part of a block of activations that are rounded to 8 bits. A block of 16 fills half of one.
struct ActivationPart {
  /// The most products with 4-bit values whose sums fit in 16 bits.
  static constexpr int size = 32;

  int8_t bytes[size];  // in the order in which the words give up their values
  // Of the whole block:
  float scale;
  int32_t start;  // the sum of its bytes, times minus the middle value of the weights
  float offset;   // start * scale, divided among its parts
};

struct WeightOnlyPanelGemm {
  WeightOnlyFormat format;
  WeightOnlyPanel panel;
  int64_t rows;
  int64_t columns;
  const float* bias;  // or null
  float* out;
  int64_t out_stride;
};

/// The rows of activations are as long as the format's depth. Each micro-kernel has only the loops
/// that it calls.
struct WeightOnlyMicroKernel : MicroKernel {
  void (*quantize_row)(ActivationPart* target, const float* row, const WeightOnlyFormat&) = nullptr;
  /// Goes on through the following panels, for as many columns as there are. Given the memory to unpack a
  /// panel into, a byte for each weight and a float for each block, it takes the words apart only once.
  void (*multiply_quantized)(const WeightOnlyPanelGemm&, const ActivationPart* a,
                             uint32_t* unpacked) = nullptr;

  /// For a few rows in f32: each dequantises the panel anew.
  void (*multiply_floats)(const WeightOnlyPanelGemm&, const float* a, int64_t stride) = nullptr;

  /// For many rows: makes an f32 panel of the whole words from `first` up to `end`, counted in weights.
  void (*dequantize)(float* target, const WeightOnlyPanelGemm&, int64_t first, int64_t end) = nullptr;
  /// Adds the bias to sums of `panel_width` a row, and writes them out.
  void (*write)(const WeightOnlyPanelGemm&, const float* sums, int64_t first_row, int64_t rows) = nullptr;
};

namespace weight_only_gemm {

inline constexpr int row_unit = 12;  // a multiple of every tile's height

int64_t measure_b(const MicroKernel&, int64_t rows, int64_t columns);
void pack_b(const MicroKernel&, void* packed, const WeightMatrix&);

bool may_quantize(const GemmShape&);
bool gains_from_pairing(const GemmShape&);
double quantized_nanoseconds(const GemmShape&);
int64_t quantized_row_bytes(const GemmShape&);
void quantize_row(const GemmPlan&, std::byte* target, int64_t row, const void* source);
int64_t unpacked_bytes(const GemmPlan&);
void multiply_quantized(const GemmBlock&, const GemmPanel&);

bool has_few_rows(const GemmShape&);
double f32_nanoseconds(const GemmShape&);
int64_t no_scratch(const GemmPlan&);
void multiply_each_row(const GemmBlock&, const GemmPanel&);
int64_t dequantizing_bytes(const GemmPlan&);
void multiply_dequantized(const GemmBlock&, const GemmPanel&);

/// Of a micro-kernel that dequantises slices of a panel, and multiplies by them in f32.
consteval MicroKernel describe_dequantizing(const char* name, Isa isa, TileShape tile) {
  return {.name = name,
          .isa = isa,
          .activations = ElementType::f32,
          .weights = WeightFormat::blockwise,
          .layout = "words",
          .accumulator = ElementType::f32,
          .tile = tile,
          .blocking = {.row_unit = row_unit,
                       .narrow_row_unit = row_unit,
                       .min_rows = 8 * row_unit,
                       .max_rows = 22 * row_unit,
                       .a_element_bytes = 4,
                       .long_block_bytes = 384 << 10,
                       .column_tasks = 16,
                       .window_column_tasks = 16,
                       .always_divides_columns = true},
          .nanoseconds = f32_nanoseconds,
          .measure_b = measure_b,
          .pack_b = pack_b,
          .scratch_bytes = dequantizing_bytes,
          .multiply = multiply_dequantized};
}

/// Of one that dequantises in registers, for one row at a time.
consteval MicroKernel describe_gemv(const char* name, Isa isa, TileShape tile) {
  MicroKernel kernel = describe_dequantizing(name, isa, tile);
  kernel.accepts = has_few_rows;
  kernel.scratch_bytes = no_scratch;
  kernel.multiply = multiply_each_row;
  return kernel;
}

/// Of one that quantises each block of activations to 8 bits, and sums it exactly.
consteval MicroKernel describe_quantizing(const char* name, Isa isa, CpuFeatures needs, TileShape tile) {
  MicroKernel kernel = describe_dequantizing(name, isa, tile);
  kernel.needs = needs;
  kernel.accumulator = ElementType::i32;
  kernel.blocking.a_element_bytes = 1;
  kernel.blocking.joins_panels = true;
  kernel.accepts = may_quantize;
  kernel.nanoseconds = quantized_nanoseconds;
  kernel.convert_row = quantize_row;
  kernel.converted_row_bytes = quantized_row_bytes;
  kernel.scratch_bytes = unpacked_bytes;
  kernel.multiply = multiply_quantized;
  return kernel;
}

/// Of one that does so for two rows and two columns at a time, and must shuffle its operands for that.
consteval MicroKernel describe_pairing(const char* name, Isa isa, CpuFeatures needs, TileShape tile) {
  MicroKernel kernel = describe_quantizing(name, isa, needs, tile);
  kernel.accepts = gains_from_pairing;
  return kernel;
}

}  // namespace weight_only_gemm
}  // namespace lissom
