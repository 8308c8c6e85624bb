#include "ops/experts/quantized_experts.h"

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.h"
#include "base/types/convert.h"
#include "ops/core/preparation.h"
#include "ops/weight_only/sub_byte.h"

namespace lissom {
namespace {

using enum ElementType;
using enum QuantizedExperts::Item;

constexpr float e2m1_values[16] = {0, 0.5f, 1, 1.5f, 2, 3, 4, 6, -0.0f, -0.5f, -1, -1.5f, -2, -3, -4, -6};
/// ONNX Runtime rounds activations for blocks up to this size.
constexpr int64_t largest_rounded_block = 256;

/// Packs one expert's matrix of any Item.
struct ExpertPacker : QuantizedExperts {
  /// The GEMM's blocks divide both the file's and the depth, once that is padded to a multiple of 16. Values
  /// of 3 bits take 4.
  explicit ExpertPacker(const QuantizedExperts& experts) : QuantizedExperts(experts) {
    const int64_t depth = round_up(stack.depth, 16), sizes = depth | block_size | largest_rounded_block;
    const int64_t size = sizes & -sizes;
    format = {bits + (bits == 3), size, depth / size, coding == ExpertCoding::floats ? e2m1_values : nullptr};
  }

  ElementType packed_type(size_t item) const {
    return item == scales ? format.scale_type : format.zero_point_type;
  }

  int64_t packed_bytes(size_t item) const {
    return item == values ? weight_only_packer().packed_bytes(format.words(), stack.columns)
                          : BlockValues::packed_bytes(weight_only_packer(), stack.columns, format.blocks,
                                                      packed_type(item));
  }

  unsigned value_at(const uint8_t* matrix, int64_t column, int64_t k) const {
    if (coding == ExpertCoding::tiled_integers) {
      // A tile is 64 values of each of 4 or 8 columns. In it, each run of 32 or 64 is transposed as 8 wide.
      const int64_t width = bits == 4 ? 4 : 8, in_tile = column & (width - 1), in_run = k & (8 * width - 1);
      return bits_at(matrix,
                     (column - in_tile) * stack.depth + (k & -64) * width + in_tile * 64 + (k & 63) - in_run +
                         (k & 7) * width + (in_run >> 3),
                     bits);
    }
    const int64_t i = column * stack.depth + k;
    if (bits != 3) return bits_at(matrix, i, bits);
    const unsigned two_bytes = matrix[3 * i >> 3] | matrix[(3 * i + 2) >> 3] << 8;
    return (two_bytes >> (3 * i & 7) & 7) + 4;
  }

  /// As [columns][format.depth()].
  void rearrange_values(uint8_t* target, const uint8_t* matrix) const {
    for (int64_t j = 0; j < stack.columns; ++j, target += 4 * format.words()) {
      std::fill_n(target, 4 * format.words(), 0);
      for (int64_t k = 0, at = 0; k < stack.depth; ++k, at += format.bits)
        target[at >> 3] |= static_cast<uint8_t>(value_at(matrix, j, k) << (at & 7));
    }
  }

  /// The scales or the zero points of a column, which is counted over all experts.
  void read_column(float* target, const uint8_t* source, ElementType type, int64_t column) const {
    const int64_t given = blocks(), repeats = block_size > 0 ? block_size / format.block_size : format.blocks;
    if (type != u8) convert(target, f32, source + column * given * size_of(type), type, given);
    for (int64_t i = 0; i < given && type == u8; ++i) {
      const unsigned stored = block_size > 0 ? bits_at(source + column * zero_point_bytes(), i, bits)
                                             : bits_at(source + column / stack.columns * zero_point_bytes(),
                                                       column % stack.columns, bits);
      target[i] = static_cast<float>(static_cast<int>(stored) - (1 << (bits - 1)));
    }
    for (int64_t i = format.blocks - 1; i > 0 && repeats > 1; --i) target[i] = target[i / repeats];
  }

  /// Shows the scales or the zero points of some experts.
  void with_values(const void* source, ElementType type, int64_t expert, int64_t experts,
                   FunctionRef<void(const BlockValues&)> use) const {
    use({weight_only_packer(), experts * stack.columns, format.blocks,
         [&](float* target, int64_t first, int64_t count) {
           for (int64_t j = 0; j < count; ++j) {
             read_column(target + j * format.blocks, static_cast<const uint8_t*>(source), type,
                         expert * stack.columns + first + j);
           }
         }});
  }

  void pack(size_t item, void* packed, const void* source, ElementType type, int64_t expert) const {
    std::byte* const target = static_cast<std::byte*>(packed) + expert * packed_bytes(item);
    if (item != values)
      return with_values(source, type, expert, 1,
                         [&](const BlockValues& own) { own.pack(target, packed_type(item)); });
    const uint8_t* matrix =
        static_cast<const uint8_t*>(source) + expert * (stack.columns * stack.depth * bits / 8);
    Tensor rearranged;
    if (coding == ExpertCoding::tiled_integers || bits != format.bits || stack.depth != format.depth()) {
      rearranged = Tensor(u32, {stack.columns, format.words()});
      rearrange_values(static_cast<uint8_t*>(rearranged.data()), matrix);
      matrix = static_cast<const uint8_t*>(rearranged.data());
    }
    weight_only_packer().pack(target, items_by_column(matrix, stack.columns, format.words()));
  }

  bool node_allows_rounding(const Node& node) const {
    constexpr int64_t int8_accuracy = 4;
    return node.integer("accuracy_level") == int8_accuracy && !format.codebook;
  }

  /// Whether activations are rounded to 8 bits. ONNX Runtime does that for whole, constant blocks of 4 or 8
  /// bits: always for 8, and its environment variable overrules the node.
  bool rounds_activations(const Preparation& op) const {
    const char* const variable = std::getenv("ORT_QMOE_CPU_QNBIT_GEMM");
    const std::string_view setting = variable ? variable : "";
    if (setting == "0" || setting == "fp32") return false;
    const bool are_constant = std::ranges::all_of(inputs, [&](size_t input) {
      return input >= op.node.inputs.size() || !op.node.inputs[input] || op.constant(input);
    });
    const bool ort_rounds = are_constant && coding == ExpertCoding::integers &&
                            block_size == format.block_size && stack.depth == format.depth() &&
                            (bits == 8 || (bits == 4 && setting == "int8"));
    return ort_rounds || node_allows_rounding(op.node);
  }

  WeightOnlyFormat format;
};

}  // namespace

int64_t QuantizedExperts::blocks() const { return block_size > 0 ? ceil_div(stack.depth, block_size) : 1; }

int64_t QuantizedExperts::zero_point_bytes() const {
  return ceil_div((block_size > 0 ? blocks() : stack.columns) * bits, 8);
}

QuantizedExperts::Packed QuantizedExperts::pack(Preparation& op) const {
  ExpertPacker packer(*this);
  Packed packed;
  for (const size_t item : {values, scales, zero_points}) {
    const Tensor* given = op.constant(inputs[item]);
    if (!given || given->size() == 0 || (given->type() == u8) == (item == scales)) continue;
    if (item != values) {
      packer.with_values(given->data(), given->type(), 0, stack.count, [&](const BlockValues& all) {
        (item == scales ? packer.format.scale_type : packer.format.zero_point_type) = all.narrowest_type();
      });
    }
    const std::string layout = format_text("blockwise experts {} {} {} {} {} {}", name_of(active_isa()), item,
                                           stack.depth, bits, block_size, static_cast<int>(coding));
    packed.items[item] = op.pack(inputs[item], layout,
                                 checked_multiply(stack.count, packer.packed_bytes(item)), [&](void* target) {
                                   for (int64_t i = 0; i < stack.count; ++i)
                                     packer.pack(item, target, given->data(), given->type(), i);
                                 });
  }
  packed.scale_type = packer.format.scale_type;
  packed.zero_point_type = packer.format.zero_point_type;
  packed.rounds_activations = packer.rounds_activations(op);
  return packed;
}

OwnedExpertGemm QuantizedExperts::gemm(Binding& op, const Packed* packed, int64_t rows, Ref bias,
                                       Ref factors) const {
  ExpertPacker packer(*this);
  if (packed) {
    packer.format.scale_type = packed->scale_type;
    packer.format.zero_point_type = packed->zero_point_type;
  }
  PackedItems items[3];
  for (const size_t item : {values, scales, zero_points}) {
    if (packed) items[item].prepared = packed->items[item].get();
    if (items[item].prepared || !op.has_input(inputs[item])) continue;
    const Ref target = items[item].ref = op.scratch(checked_multiply(stack.count, packer.packed_bytes(item)));
    op.step([=, source = op.input(inputs[item]).ref, type = op.type(inputs[item])](Run& run) {
      run.parallel_for(1, packer.stack.count, [&](int64_t expert, int) {
        packer.pack(item, run.data(target), run.data(source), type, expert);
      });
    });
  }
  GemmShape shape = GemmShape::of_matrices(rows, packer.format.depth(), stack.columns);
  shape.format = packer.format;
  shape.may_quantize_a = packed ? packed->rounds_activations : packer.node_allows_rounding(op.node);
  const ExpertWeights weights{
      {items[values], items[scales], items[zero_points]}, packer.packed_bytes(values), bias, factors};
  return std::make_unique<const ExpertGemm>(op, MicroKernels::of<WeightFormat::blockwise>(), std::move(shape),
                                            stack, weights);
}

}  // namespace lissom
