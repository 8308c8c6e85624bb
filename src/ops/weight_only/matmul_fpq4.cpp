// MatMulFpQ4. Its blob holds each column as blocks of 32 weights: a scale, perhaps a byte with a zero point,
// and 16 bytes whose low halves come before their high halves.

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

  int64_t size() const { return columns * format.blocks * (20 + has_zero_points); }
  int64_t items(int section) const { return section == quantized ? format.words() : format.blocks; }
  int64_t offset(int section) const {
    int64_t bytes = 0;
    for (int i = 0; i < section && (i != zero_points || has_zero_points); ++i)
      bytes += round_up(weight_only_packer().packed_bytes(items(i), columns), 64);
    return bytes;
  }

  void pack(void* packed, const void* blob) const {
    const int64_t blocks = columns * format.blocks;
    Tensor sections(ElementType::f32, {6, blocks});
    auto* const first = static_cast<float*>(sections.data());
    float* const starts[] = {first, first + 4 * blocks, first + 5 * blocks};
    auto* next = static_cast<uint8_t*>(sections.data());
    const auto* bytes = static_cast<const uint8_t*>(blob);
    for (int64_t block = 0; block < blocks; ++block, bytes += 16, next += 16) {
      uint32_t scale = 0;
      for (int i = 0; i < 4; ++i) scale |= uint32_t{*bytes++} << 8 * i;
      starts[scales][block] = std::bit_cast<float>(scale);
      if (has_zero_points) starts[zero_points][block] = static_cast<float>(*bytes++ - 8);
      for (int i = 0; i < 8; ++i) {
        const uint8_t even = bytes[2 * i], odd = bytes[2 * i + 1];
        next[i] = static_cast<uint8_t>((even & 15) | odd << 4);
        next[8 + i] = static_cast<uint8_t>(even >> 4 | (odd & 0xf0));
      }
    }
    for (int i = 0; i < zero_points + has_zero_points; ++i)
      weight_only_packer().pack(static_cast<std::byte*>(packed) + offset(i),
                                items_by_column(starts[i], columns, items(i)));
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
