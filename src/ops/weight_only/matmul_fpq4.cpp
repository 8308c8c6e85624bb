// MatMulFpQ4. Its blob holds each column as blocks of 32 weights: a scale, perhaps a byte with a zero point,
// and 16 bytes whose low halves come before their high halves.

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "ops/core/preparation.h"
#include "ops/weight_only/steps.h"

namespace lissom {
namespace {

struct Q4Blob {
  /// The packed form has these one after another.
  enum Section : int { quantized, scales, zero_points, end };

  static bool takes(std::span<const int64_t> shape) {
    return shape.size() == 2 && shape[0] > 0 && shape[0] <= INT32_MAX && shape[1] > 0 &&
           shape[1] <= INT32_MAX;
  }

  Q4Blob(const Node& node, std::span<const int64_t> shape)
      : columns(shape[1]),
        format{4, 32, ceil_div(shape[0], 32)},
        has_zero_points(node.integer("blk_quant_type") != 0) {}

  int64_t block_bytes() const { return 20 + has_zero_points; }
  int64_t size() const { return columns * format.blocks * block_bytes(); }
  int64_t offset(int section) const {
    if (section == quantized) return 0;
    const MicroKernel& packer = weight_only_packer();
    const int64_t values = BlockValues::packed_bytes(packer, columns, format.blocks, ElementType::f32);
    return round_up(packer.packed_bytes(format.words(), columns), 64) +
           round_up(values, 64) * std::min(section - scales, 1 + has_zero_points);
  }

  void pack(void* packed, const void* blob) const {
    const auto block_at = [&](int64_t index) {
      return static_cast<const uint8_t*>(blob) + index * block_bytes();
    };
    Tensor codes(ElementType::u8, {columns * format.blocks, 16});
    auto* next = static_cast<uint8_t*>(codes.data());
    for (int64_t block = 0; block < columns * format.blocks; ++block, next += 16) {
      const uint8_t* const bytes = block_at(block + 1) - 16;
      for (int i = 0; i < 8; ++i) {
        const uint8_t even = bytes[2 * i], odd = bytes[2 * i + 1];
        next[i] = static_cast<uint8_t>((even & 15) | odd << 4);
        next[8 + i] = static_cast<uint8_t>(even >> 4 | (odd & 0xf0));
      }
    }
    weight_only_packer().pack(packed, items_by_column(codes.data(), columns, format.words()));
    for (int section = scales; section < zero_points + has_zero_points; ++section) {
      const auto read = [&](float* values, int64_t first, int64_t count) {
        for (int64_t i = 0; i < count * format.blocks; ++i) {
          const uint8_t* const bytes = block_at(first * format.blocks + i);
          const uint32_t scale = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | uint32_t{bytes[3]} << 24;
          values[i] = section == scales ? std::bit_cast<float>(scale) : static_cast<float>(bytes[4] - 8);
        }
      };
      BlockValues{weight_only_packer(), columns, format.blocks, read}.pack(
          static_cast<std::byte*>(packed) + offset(section), ElementType::f32);
    }
  }

  int64_t columns;
  WeightOnlyFormat format;
  bool has_zero_points;
};

void infer_fpq4(Inference& op) {
  const std::optional<Shape> shape = op.read_integers(2);
  if (!shape) return;
  check(Q4Blob::takes(*shape), "B_shape must be two sizes from 1 to 2^31 - 1, not {}", *shape);
  check_size(op, 1, Q4Blob(op.node, *shape).size());
  infer_weight_only_gemm(op, (*shape)[0], (*shape)[1]);
}

std::shared_ptr<const void> prepare_fpq4(Preparation& op) {
  const Tensor *bytes = op.constant(1), *sizes = op.constant(2);
  if (!bytes || !sizes || bytes->type() != ElementType::u8 || sizes->type() != ElementType::i64)
    return nullptr;
  const Tensor aligned = sizes->clone();
  const std::span<const int64_t> shape = aligned.values<int64_t>();
  if (!Q4Blob::takes(shape)) return nullptr;
  const Q4Blob blob(op.node, shape);
  if (bytes->size() != blob.size()) return nullptr;
  return op.pack(1, format_text("fpq4 {} {} {}", name_of(active_isa()), blob.columns, blob.format.blocks),
                 blob.offset(Q4Blob::end), [&](void* packed) { blob.pack(packed, bytes->data()); });
}

void bind_fpq4(Binding& op) {
  const Q4Blob blob(op.node, *op.read_integers(2));
  const auto* prepared = op.prepared<std::byte>();
  Ref packed;
  if (!prepared) {
    packed = op.scratch(blob.offset(Q4Blob::end));
    op.step(
        [blob, packed, bytes = op.input(1).ref](Run& run) { blob.pack(run.data(packed), run.data(bytes)); });
  }
  PackedItems items[Q4Blob::end];
  for (int i = 0; i < Q4Blob::zero_points + blob.has_zero_points; ++i) {
    const int64_t offset = blob.offset(i);
    items[i] = prepared ? PackedItems{prepared + offset} : PackedItems{nullptr, {packed.buffer, offset}};
  }
  emit_weight_only_gemm(op, blob.format, false, {items[0], items[1], items[2]}, {});
}

}  // namespace

extern const Operator op_ms_MatMulFpQ4 = {
    .name = "MatMulFpQ4",
    .domain = microsoft_domain,
    .inputs = "A:T1 B:T2 B_shape:T3",
    .outputs = "Y:T1",
    .types = "T1=float T2=uint8 T3=int64",
    .attributes = "blk_quant_type:int=1",
    .infer = infer_fpq4,
    .bind = bind_fpq4,
    .prepare = prepare_fpq4,
    .traits = {.family = Family::gemm},
};

}  // namespace lissom
