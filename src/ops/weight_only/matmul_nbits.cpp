// MatMulNBits.

#include <algorithm>

#include "base/arithmetic.h"
#include "base/types/convert.h"
#include "ops/core/preparation.h"
#include "ops/weight_only/steps.h"
#include "ops/weight_only/sub_byte.h"

namespace lissom {
namespace {

using enum ElementType;

constexpr size_t weights_input = 1, scales_input = 2, zero_points_input = 3, groups_input = 4, bias_input = 5;

/// How the quantised values, the scales and the zero points lie in the inputs, and how each is packed.
struct Layout {
  explicit Layout(const Node& node) : columns(size_attribute(node, "N")), depth(size_attribute(node, "K")) {
    const int64_t block_size = block_size_attribute(node);
    format = {bits_attribute(node), block_size, ceil_div(depth, block_size)};
  }

  int64_t zero_point_bytes() const { return ceil_div(format.blocks * format.bits, 8); }

  int64_t elements(size_t input, ElementType type) const {
    return checked_multiply(columns, input == weights_input ? 4 * format.words()
                                     : type == u8           ? zero_point_bytes()
                                                            : format.blocks);
  }

  /// The scales or the zero points of some columns, as [count][blocks] in f32.
  void read_reals(float* values, const void* source, ElementType type, int64_t first, int64_t count) const {
    const auto* bytes = static_cast<const uint8_t*>(source);
    if (type != u8)
      return convert(values, f32, bytes + first * format.blocks * size_of(type), type, count * format.blocks);
    for (int64_t j = first; j < first + count; ++j) {
      for (int64_t i = 0; i < format.blocks; ++i)
        *values++ = static_cast<float>(bits_at(bytes + j * zero_point_bytes(), i, format.bits));
    }
  }

  /// Shows the scales or the zero points as they are to be packed.
  void with_values(size_t input, const void* source, ElementType type,
                   FunctionRef<void(const BlockValues&)> use) const {
    use({weight_only_packer(), columns, format.blocks, [&](float* values, int64_t first, int64_t count) {
           read_reals(values, source, type, first, count);
           for (int64_t i = 0; i < count * format.blocks && input == zero_points_input; ++i)
             values[i] -= static_cast<float>(1 << (format.bits - 1));
         }});
  }

  ElementType packed_type(size_t input) const {
    return input == scales_input ? format.scale_type : format.zero_point_type;
  }

  int64_t packed_bytes(size_t input) const {
    return input == weights_input
               ? weight_only_packer().packed_bytes(format.words(), columns)
               : BlockValues::packed_bytes(weight_only_packer(), columns, format.blocks, packed_type(input));
  }

  void pack(size_t input, void* packed, const void* source, ElementType type) const {
    if (input == weights_input)
      return weight_only_packer().pack(packed, items_by_column(source, columns, format.words()));
    with_values(input, source, type,
                [&](const BlockValues& values) { values.pack(packed, packed_type(input)); });
  }

  int64_t columns, depth;
  WeightOnlyFormat format;
};

struct PackedInputs {
  Layout layout;
  /// By input; null where it is no constant.
  std::array<std::shared_ptr<const void>, zero_points_input + 1> items = {};
};

void infer_nbits(Inference& op) {
  const Layout layout(op.node);
  check(op.node.integer("weight_prepacked") == 0, "the weights are prepacked for a GPU");
  infer_weight_only_gemm(op, layout.depth, layout.columns);
  check_size(op, bias_input, layout.columns);
  const Dims& quantized = op.dims(weights_input);
  if (may_equal(product(quantized), 0)) return;  // an omitted projection, or not known yet
  const Dims expected = {layout.columns, layout.format.blocks,
                         layout.format.block_size * layout.format.bits / 8};
  check(quantized.size() != 3 || may_equal(quantized, expected), "B must have the shape {}, not {}", expected,
        quantized);
  for (const size_t input : {weights_input, scales_input, zero_points_input}) {
    if (op.has_input(input)) check_size(op, input, layout.elements(input, op.type(input)));
  }
  if (op.has_input(groups_input) && !may_equal(product(op.dims(groups_input)), layout.format.depth()))
    check_size(op, groups_input, layout.depth);
}

/// Whether g_idx may give a weight another block's scale than its own.
bool regroups(const Preparation& op, const Layout& layout) {
  if (op.node.inputs.size() <= groups_input || !op.node.inputs[groups_input]) return false;
  const Tensor* given = op.constant(groups_input);
  if (!given) return true;
  const Tensor groups = converted(*given, i32);
  int64_t k = 0;
  return std::ranges::any_of(groups.values<int32_t>(),
                             [&](int32_t group) { return group != k++ / layout.format.block_size; });
}

std::shared_ptr<const void> prepare_nbits(Preparation& op) {
  const auto packed = std::make_shared<PackedInputs>(PackedInputs{Layout(op.node)});
  Layout& layout = packed->layout;
  if (regroups(op, layout)) return nullptr;
  for (const size_t input : {weights_input, scales_input, zero_points_input}) {
    const Tensor* tensor = op.constant(input);
    if (!tensor || tensor->size() == 0 || tensor->size() != layout.elements(input, tensor->type())) continue;
    if (input != weights_input) {
      layout.with_values(input, tensor->data(), tensor->type(), [&](const BlockValues& values) {
        (input == scales_input ? layout.format.scale_type : layout.format.zero_point_type) =
            values.narrowest_type();
      });
    }
    const std::string name = format_text("blockwise {} {} {} {}", name_of(active_isa()), input,
                                         layout.columns, layout.format.bits);
    packed->items[input] = op.pack(input, name, layout.packed_bytes(input), [&](void* target) {
      layout.pack(input, target, tensor->data(), tensor->type());
    });
  }
  return packed;
}

/// The packed form of an input: the prepared one, or else one that a step makes.
PackedItems packed_input(Binding& op, const Layout& layout, size_t input) {
  const auto* packed = op.prepared<PackedInputs>();
  if (packed && packed->items[input]) return {packed->items[input].get()};
  if (!op.has_input(input)) return {};
  const Ref target = op.scratch(layout.packed_bytes(input));
  op.step([=, source = op.input(input).ref, type = op.type(input)](Run& run) {
    layout.pack(input, run.data(target), run.data(source), type);
  });
  return {nullptr, target};
}

/// Decodes to [depth, columns], with the scale and the zero point that g_idx names for each row.
Operand decode_regrouped(Binding& op, const Layout& layout) {
  const Operand weights = op.temporary(f32, {layout.columns, layout.depth});
  op.step([layout, target = weights.ref, quantized = op.input(weights_input).ref,
           scales = op.input_as(scales_input, f32).ref, zero_points = op.input(zero_points_input),
           groups = op.input(groups_input).ref](Run& run) {
    const WeightOnlyFormat& format = layout.format;
    std::vector<float> given(format.blocks, static_cast<float>(1 << (format.bits - 1)));
    float* next = run.data<float>(target);
    for (int64_t j = 0; j < layout.columns; ++j) {
      if (zero_points) layout.read_reals(given.data(), run.data(zero_points), zero_points.type, j, 1);
      for (int64_t k = 0; k < layout.depth; ++k) {
        const int64_t group = run.data<int32_t>(groups)[k], at = j * format.blocks + group;
        check(group >= 0 && group < format.blocks, "g_idx holds {}, but there are {} blocks", group,
              format.blocks);
        const unsigned stored = bits_at(run.data<uint8_t>(quantized), j * format.depth() + k, format.bits);
        *next++ = (static_cast<float>(stored) - given[group]) * run.data<float>(scales)[at];
      }
    }
  });
  return weights.transposed(Shape{1, 0});
}

void bind_nbits(Binding& op) {
  const auto* packed = op.prepared<PackedInputs>();
  const Layout layout = packed ? packed->layout : Layout(op.node);
  const Operand bias = op.input_as(bias_input, f32);
  if (op.strided_input(weights_input).size() == 0) {
    const Operand row = bias ? op.reshaped(bias, {layout.columns}) : op.scalar(0, f32);
    return op.set_output(0, op.converted(row, op.output_type(0)).expanded(op.output_shape(0)));
  }
  if (op.has_input(groups_input) && !packed)
    return multiply_by_decoded(op, decode_regrouped(op, layout), bias);

  constexpr int64_t int8_accuracy = 4;
  emit_weight_only_gemm(op, layout.format, op.node.integer("accuracy_level") == int8_accuracy,
                        {packed_input(op, layout, weights_input), packed_input(op, layout, scales_input),
                         packed_input(op, layout, zero_points_input)},
                        bias);
}

}  // namespace

extern const Operator op_ms_MatMulNBits = {
    .name = "MatMulNBits",
    .domain = microsoft_domain,
    .inputs = "A:T1 B:T2 scales:T1 zero_points:T3? g_idx:T4? bias:T1?",
    .outputs = "Y:T1",
    .types = "T1=float|float16|bfloat16 T2=uint8 T3=uint8|float|float16|bfloat16 T4=int32",
    .attributes = "K:int N:int accuracy_level:int=0 bits:int=4 block_size:int weight_prepacked:int=0",
    .narrow_inputs = "scales:constant zero_points:constant",
    .infer = infer_nbits,
    .bind = bind_nbits,
    .prepare = prepare_nbits,
    .calls = "MatMul Add",
    .traits = {.family = Family::gemm},
};

}  // namespace lissom
