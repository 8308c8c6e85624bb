// GatherBlockQuantized and GatherDequantized: look-ups in a quantised table.

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.h"
#include "base/types/convert.h"
#include "base/types/element_traits.h"
#include "ops/core/binding.h"
#include "ops/core/preparation.h"
#include "ops/indexing/lookup.h"
#include "ops/weight_only/sub_byte.h"

namespace lissom {
namespace {

using enum ElementType;

/// How many of the bits of an element in memory make a quantised value. Only uint8 holds several.
int value_bits(const Inference& op) { return op.type(0) == u8 ? bits_attribute(op.node) : 8; }

/// The shift that makes one block of any axis.
constexpr int whole_axis = 62;

/// Without a block size, the whole axis is one block.
int block_shift(const Inference& op) {
  if (types::narrow_floats.contains(op.type(0)) && op.node.integer("block_size") == 0) return whole_axis;
  return std::countr_zero(static_cast<uint64_t>(block_size_attribute(op.node)));
}

Dim rounded_up_quotient(Dim size, int64_t divisor) {
  return size.known() ? Dim(ceil_div(size.value(), divisor)) : Dim::unknown();
}

Dims gathered_dims(const Inference& op, const Dims& table) {
  const size_t axis = normalize_axis(op.node.integer("gather_axis"), table.size());
  Dims result(table.slice(0, axis));
  result.append(op.dims(1));
  result.append(table.from(axis + 1));
  return result;
}

void infer_gather(Inference& op) {
  Dims table = op.dims(0);
  const size_t blocked_axis = normalize_axis(op.node.integer("quantize_axis"), table.size());
  const bool is_real = types::narrow_floats.contains(op.type(0));
  const int values_per_byte = 8 / value_bits(op);
  table.back() = table.back() * values_per_byte;

  Dims blocks = table;
  blocks[blocked_axis] = rounded_up_quotient(table[blocked_axis], int64_t{1} << block_shift(op));
  const Dims& scales = op.dims(2);
  bool fits = scales.size() == blocks.size();
  for (size_t i = 0; fits && i < blocks.size(); ++i)
    fits = may_equal(scales[i], blocks[i]) || (is_real && i != blocked_axis && may_equal(scales[i], 1));
  check(fits, "the scales must have the shape {}, not {}", blocks, scales);
  if (op.has_input(3)) {
    check(!is_real, "data of type {} has no zero points", op.type(0));
    blocks.back() = rounded_up_quotient(blocks.back(), values_per_byte);
    check(may_equal(op.dims(3), blocks), "the zero points must have the shape {}, not {}", blocks,
          op.dims(3));
  }
  op.set_dims(0, gathered_dims(op, table));
}

/// A table of 2- or 4-bit elements stays packed as its file has it.
std::shared_ptr<const void> keep_table_packed(Preparation& op) { return op.keep_stored(0); }

/// Dequantises lines of the table: runs along its last axis, or single values if that is the gathered one.
struct LineDecoder {
  /// `start` counts the table's values in row-major order.
  void decode(const Run& run, float* target, int64_t start, int64_t count) const {
    const size_t last = shape.size() - 1;
    const int64_t first = start % shape[last];
    int64_t scale_line = 0, zero_point_line = 0, rest = start / shape[last];
    for (size_t axis = last; axis-- > 0; rest /= shape[axis]) {
      const int64_t block = rest % shape[axis] >> (axis == blocked_axis ? shift : 0);
      scale_line += block * scales.strides[axis];
      if (zero_points) zero_point_line += block * zero_points.strides[axis];
    }
    const int line_shift = scales.shape[last] == 1 ? whole_axis : blocked_axis == last ? shift : 0;
    const uint8_t* bytes = packed ? packed : run.data<uint8_t>(table);
    const int table_bits = packed ? packed_bits : bits;
    const auto scale_size = static_cast<int64_t>(size_of(scales.type));
    for (int64_t i = 0; i < count;) {
      const int64_t block = (first + i) >> line_shift,
                    end = std::min(count, ((block + 1) << line_shift) - first);
      float scale = 0;
      convert(&scale, f32, run.data(scales) + (scale_line + block * scales.strides[last]) * scale_size,
              scales.type, 1);
      const float zero_point =
          zero_points ? values[bits_at(run.data<uint8_t>(zero_points) + zero_point_line, block, bits)]
                      : default_zero_point;
      for (; i < end; ++i) target[i] = (values[bits_at(bytes, start + i, table_bits)] - zero_point) * scale;
    }
  }

  Shape shape;  // in quantised values
  size_t blocked_axis;
  int shift;                    // the logarithm of the block size
  int bits;                     // that each value takes in the operands
  Operand scales, zero_points;  // of the table's rank
  float default_zero_point = 0;
  Ref table;
  const uint8_t* packed = nullptr;  // instead of `table`
  int packed_bits = 0;
  float values[256];  // by their bits
};

/// An index that is out of range is an error if `checks_indices`, and otherwise gives zeros.
void emit_lookup(Binding& op, LineDecoder decoder, bool checks_indices) {
  const Shape shape = decoder.shape;
  for (Operand* parameter : {&decoder.scales, &decoder.zero_points}) {
    for (size_t i = 0; i < parameter->rank(); ++i) parameter->strides[i] *= parameter->shape[i] > 1;
  }
  decoder.packed = op.prepared<uint8_t>();
  decoder.packed_bits = bit_width(op.type(0));
  if (!decoder.packed) decoder.table = op.input(0).ref;
  uint8_t all_values[256];
  std::iota(std::begin(all_values), std::end(all_values), uint8_t{0});
  convert(decoder.values, f32, all_values, op.type(0), 1 << bit_width(op.type(0)));

  const size_t axis = normalize_axis(op.node.integer("gather_axis"), shape.size());
  const int64_t size = shape[axis], inner = element_count(shape.from(axis + 1)),
                line = axis + 1 < shape.size() ? shape.back() : 1;
  const Operand indices = op.input_as(1, i64), out = op.output_as(0, f32);
  op.step([=, decoder = std::move(decoder), count = indices.size(), slices = out.size() / inner,
           indices = indices.ref, threads = op.threads_for(static_cast<double>(out.size())),
           out = out.ref](Run& run) {
    run.parallel_ranges(threads, slices, 1, [&](int64_t begin, int64_t end, int) {
      for (int64_t slice = begin; slice < end; ++slice) {
        float* target = run.data<float>(out) + slice * inner;
        const int64_t index = run.data<int64_t>(indices)[slice % count];
        if (!checks_indices && (index < -size || index >= size)) {
          std::fill_n(target, inner, 0.0f);
          continue;
        }
        const int64_t start = (slice / count * size + checked_index(index, size)) * inner;
        for (int64_t i = 0; i < inner; i += line) decoder.decode(run, target + i, start + i, line);
      }
    });
  });
}

void bind_gather(Binding& op) {
  const int bits = value_bits(op);
  LineDecoder decoder{.shape = op.shape(0),
                      .blocked_axis = normalize_axis(op.node.integer("quantize_axis"), op.rank(0)),
                      .shift = block_shift(op),
                      .bits = bits,
                      .scales = op.strided_input(2),
                      .zero_points = op.input(3),
                      .default_zero_point = op.type(0) == u8 ? static_cast<float>(1 << (bits - 1)) : 0};
  decoder.shape.back() *= 8 / bits;
  emit_lookup(op, std::move(decoder), /*checks_indices=*/false);
}

// GatherDequantized

void infer_gather_dequantized(Inference& op) { op.set_dims(0, gathered_dims(op, op.dims(0))); }

void bind_gather_dequantized(Binding& op) {
  const size_t axis = normalize_axis(op.node.integer("quantize_axis"), op.rank(0));
  const auto block_size = static_cast<uint64_t>(op.node.integer("block_size"));
  LineDecoder decoder{.shape = op.shape(0),
                      .blocked_axis = axis,
                      .shift = block_size ? std::countr_zero(block_size) : 0,
                      .bits = 8,
                      .scales = op.input(2),
                      .zero_points = op.input(3)};
  Shape along_axis(op.rank(0), 1);
  along_axis[axis] = decoder.scales.size();
  for (Operand* parameter : {&decoder.scales, &decoder.zero_points}) {
    if (*parameter && !block_size) *parameter = op.reshaped(*parameter, along_axis);
  }
  emit_lookup(op, std::move(decoder), /*checks_indices=*/true);
}

}  // namespace

extern const Operator op_ms_GatherBlockQuantized = {
    .name = "GatherBlockQuantized",
    .domain = microsoft_domain,
    .inputs = "data:T1 indices:Tind scales:T2 zero_points:T1?",
    .outputs = "output:T2",
    .types =
        "T1=int4|uint4|uint8|float8e4m3fn|float8e4m3fnuz|float8e5m2|float8e5m2fnuz|float4e2m1 "
        "T2=float|float16|bfloat16 Tind=int32|int64",
    .attributes = "bits:int=4 block_size:int=128 gather_axis:int=0 quantize_axis:int=1",
    .infer = infer_gather,
    .bind = bind_gather,
    .prepare = keep_table_packed,
    .traits = {.family = Family::gather, .expands_weights = true, .named_in_formulas = true},
};

/// Gather of what DequantizeLinear makes of constants, whose shapes that node has checked. The block size is
/// 0 or a power of two.
extern const Operator op_GatherDequantized = {
    .name = "GatherDequantized",
    .domain = internal_domain,
    .inputs = "data:T1 indices:int32|int64 scales:T2 zero_points:T1?",
    .outputs = "output:T2",
    .types = "T1=narrow_integers|float4e2m1|int8|uint8 T2=float|float16|bfloat16",
    .attributes = "block_size:int gather_axis:int quantize_axis:int",
    .infer = infer_gather_dequantized,
    .bind = bind_gather_dequantized,
    .prepare = keep_table_packed,
    .traits = {.family = Family::gather, .expands_weights = true},
};

}  // namespace lissom
