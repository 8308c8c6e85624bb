#include "ops/weight_only/nbits_weights.h"

#include "base/arithmetic.h"
#include "base/types/convert.h"
#include "ops/weight_only/sub_byte.h"

namespace lissom {

NBitsWeights::NBitsWeights(const Node& node)
    : columns(size_attribute(node, "N")), depth(size_attribute(node, "K")) {
  const int64_t block_size = block_size_attribute(node);
  format = {bits_attribute(node), block_size, ceil_div(depth, block_size)};
}

int64_t NBitsWeights::zero_point_bytes() const { return ceil_div(format.blocks * format.bits, 8); }

int64_t NBitsWeights::elements(size_t input, ElementType type) const {
  return checked_multiply(columns, input == quantized        ? 4 * format.words()
                                   : type == ElementType::u8 ? zero_point_bytes()
                                                             : format.blocks);
}

void NBitsWeights::read_reals(float* values, const void* source, ElementType type, int64_t first,
                              int64_t count) const {
  const auto* bytes = static_cast<const uint8_t*>(source);
  if (type != ElementType::u8)
    return convert(values, ElementType::f32, bytes + first * format.blocks * size_of(type), type,
                   count * format.blocks);
  for (int64_t j = first; j < first + count; ++j) {
    for (int64_t i = 0; i < format.blocks; ++i)
      *values++ = static_cast<float>(bits_at(bytes + j * zero_point_bytes(), i, format.bits));
  }
}

void NBitsWeights::with_values(size_t input, const void* source, ElementType type,
                               FunctionRef<void(const BlockValues&)> use) const {
  const auto read = [&](float* values, int64_t first, int64_t count) {
    read_reals(values, source, type, first, count);
    for (int64_t i = 0; i < count * format.blocks && input == zero_points; ++i)
      values[i] -= static_cast<float>(1 << (format.bits - 1));
  };
  use({weight_only_packer(), columns, format.blocks, read});
}

int64_t NBitsWeights::packed_bytes(size_t input) const {
  return input == quantized
             ? weight_only_packer().packed_bytes(format.words(), columns)
             : BlockValues::packed_bytes(weight_only_packer(), columns, format.blocks, packed_type(input));
}

void NBitsWeights::pack(size_t input, void* packed, const void* source, ElementType type) const {
  if (input == quantized)
    return weight_only_packer().pack(packed, items_by_column(source, columns, format.words()));
  with_values(input, source, type,
              [&](const BlockValues& values) { values.pack(packed, packed_type(input)); });
}

std::shared_ptr<const NBitsWeights> NBitsWeights::prepare(Preparation& op) {
  const auto weights = std::make_shared<NBitsWeights>(op.node);
  WeightOnlyFormat& format = weights->format;
  for (const size_t input : {quantized, scales, zero_points}) {
    const Tensor* tensor = op.constant(input);
    if (!tensor || tensor->size() == 0 || tensor->size() != weights->elements(input, tensor->type()))
      continue;
    if (input != quantized) {
      weights->with_values(input, tensor->data(), tensor->type(), [&](const BlockValues& values) {
        (input == scales ? format.scale_type : format.zero_point_type) = values.narrowest_type();
      });
    }
    const std::string name =
        format_text("blockwise {} {} {} {}", name_of(active_isa()), input, weights->columns, format.bits);
    weights->prepared_[input] = op.pack(input, name, weights->packed_bytes(input), [&](void* target) {
      weights->pack(input, target, tensor->data(), tensor->type());
    });
  }
  return weights;
}

PackedWeightOnly NBitsWeights::packed(Binding& op) const {
  const auto items = [&](size_t input) -> PackedItems {
    if (prepared_[input] || !op.has_input(input)) return {prepared_[input].get()};
    const Ref target = op.scratch(packed_bytes(input));
    op.step([weights = *this, input, target, source = op.input(input).ref, type = op.type(input)](Run& run) {
      weights.pack(input, run.data(target), run.data(source), type);
    });
    return {nullptr, target};
  };
  return {items(quantized), items(scales), items(zero_points)};
}

}  // namespace lissom
