#include "passes/rewriting/fp16_rounding.h"

#include "base/text.h"
#include "ops/core/schema.h"

namespace lissom {
namespace {

bool is_float16(const Edge* edge) { return edge && edge->inferred.type == ElementType::f16; }

/// ONNX Runtime has float16 kernels for these, and for most operators that take strings.
constexpr const char* float16_kernels =
    "Attention BitCast BranchwiseRMSNorm Celu Clip DequantizeLinear Dropout EngramGate GatedAdd "
    "GatedDeltaNet GatedRMSNorm GatherBlockQuantized GroupQueryAttention HyperConnectionPostMix "
    "HyperConnectionPreMix Inverse IsInf IsNaN LayerNormalization LinearAttentionGate MRotaryEmbedding "
    "MatMulNBits Max Min MoEGroupRouter Mod QMoE QuantizeLinear RMSNormalization RotaryEmbedding Round "
    "ScaledSiLU Shrink Sign SimplifiedLayerNormalization SkipLayerNormalization "
    "SkipSimplifiedLayerNormalization SparseAttention VarlenCausalConvWithState";
/// These take strings, but have none.
constexpr const char* no_float16_kernels =
    "DepthToSpace Equal GridSample NonZero OneHot Pad Resize SpaceToDepth Tile Trilu Unique Upsample Where";

}  // namespace

bool is_cast(const Node& node) { return node.domain.empty() && has_word("Cast CastLike", node.type); }

bool only_moves(const Node& node, size_t input) {
  return node.schema->constraints[node.schema->input(input).constraint].tensors.contains(ElementType::string);
}

bool computes_float16_in_f32(const Node& node) {
  for (size_t i = 0; i < node.inputs.size() - node.capture_count; ++i) {
    if (!is_float16(node.inputs[i])) continue;
    if (has_word(no_float16_kernels, node.type) || (node.opset < 12 && has_word("Clip Max Min", node.type)))
      return true;
    if (node.domain == microsoft_domain && node.type == "Attention") return true;  // unlike ONNX's
    if (!only_moves(node, i)) return !has_word(float16_kernels, node.type);
  }
  return false;
}

bool widens_weight(const Node& node) {
  if (!is_cast(node) || !node.outputs[0] || node.outputs[0]->inferred.type != ElementType::f32) return false;
  const Edge& input = *node.inputs[0];
  return is_fp16_or_bf16(input.inferred.type) && input.constant &&
         input.constant->tensor.byte_size() >= min_weight_bytes;
}

bool awaits_promotion(const Node& node) {
  if (widens_weight(node)) return true;
  if (node.outputs.empty() || !is_float16(node.outputs[0])) return false;
  return is_cast(node) ? !is_float16(node.inputs[0]) : computes_float16_in_f32(node);
}

}  // namespace lissom
