// GatherBlockQuantized.

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "base/types/convert.h"
#include "base/types/element_traits.h"
#include "ops/core/binding.h"
#include "ops/weight_only/sub_byte.h"

namespace lissom {
namespace {

using enum ElementType;

/// How many of the bits of an element in memory make a quantised value. Only uint8 holds several.
int value_bits(const Inference& op) { return op.type(0) == u8 ? bits_attribute(op.node) : 8; }

/// Without a block size, the whole axis is one block.
int block_shift(const Inference& op) {
  if (types::narrow_floats.contains(op.type(0)) && op.node.integer("block_size") == 0) return 62;
  return std::countr_zero(static_cast<uint64_t>(block_size_attribute(op.node)));
}

Dim rounded_up_quotient(Dim size, int64_t divisor) {
  return size.known() ? Dim(ceil_div(size.value(), divisor)) : Dim::unknown();
}

void infer_gather(Inference& op) {
  Dims table = op.dims(0);
  const size_t axis = normalize_axis(op.node.integer("gather_axis"), table.size());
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
  Dims result(table.slice(0, axis));
  result.append(op.dims(1));
  result.append(table.from(axis + 1));
  op.set_dims(0, std::move(result));
}

/// Decodes lines of the table: runs along its last axis, or single quantised values if that is the gathered
/// one.
struct LineDecoder {
  /// `start` counts the table's quantised values in row-major order.
  void decode(const Run& run, float* target, int64_t start, int64_t count) const {
    const size_t last = shape.size() - 1;
    const int64_t first = start % shape[last];
    int64_t scale_line = 0, zero_point_line = 0, rest = start / shape[last];
    for (size_t axis = last; axis-- > 0; rest /= shape[axis]) {
      const int64_t block = rest % shape[axis] >> (axis == blocked_axis ? shift : 0);
      scale_line += block * scales.strides[axis];
      if (zero_points) zero_point_line += block * zero_points.strides[axis];
    }
    const int line_shift = blocked_axis == last ? shift : 0;
    const uint8_t* bytes = run.data<uint8_t>(quantized);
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
      for (; i < end; ++i) target[i] = (values[bits_at(bytes, start + i, bits)] - zero_point) * scale;
    }
  }

  Shape shape;  // in quantised values
  size_t blocked_axis;
  int shift;
  int bits;
  Ref quantized;
  Operand scales, zero_points;
  float default_zero_point;
  float values[256];  // of the quantised values
};

void bind_gather(Binding& op) {
  const int bits = value_bits(op);
  LineDecoder decoder{.shape = op.shape(0),
                      .blocked_axis = normalize_axis(op.node.integer("quantize_axis"), op.rank(0)),
                      .shift = block_shift(op),
                      .bits = bits,
                      .quantized = op.input(0).ref,
                      .scales = op.strided_input(2),
                      .zero_points = op.input(3),
                      .default_zero_point = op.type(0) == u8 ? static_cast<float>(1 << (bits - 1)) : 0};
  Shape& shape = decoder.shape;
  shape.back() *= 8 / bits;
  for (size_t i = 0; i < shape.size(); ++i) decoder.scales.strides[i] *= decoder.scales.shape[i] > 1;
  uint8_t all_bytes[256];
  std::iota(std::begin(all_bytes), std::end(all_bytes), uint8_t{0});
  convert(decoder.values, f32, all_bytes, op.type(0), 1 << bit_width(op.type(0)));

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
        if (index < -size || index >= size) {
          std::fill_n(target, inner, 0.0f);  // as the operator's schema says
          continue;
        }
        const int64_t start = (slice / count * size + (index < 0 ? index + size : index)) * inner;
        for (int64_t i = 0; i < inner; i += line) decoder.decode(run, target + i, start + i, line);
      }
    });
  });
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
    .traits = {.family = Family::gather, .expands_weights = true},
};

}  // namespace lissom
