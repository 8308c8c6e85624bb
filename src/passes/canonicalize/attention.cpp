// Attention, matched by its core. The transposes and reshapes around it are views, and need no matching.
//
// Exporters scale, cap, bias and mask the scores in many orders, so the formula starts at the softmax, and
// the nodes between that and the product of queries and keys are followed one by one.
//
// The result is FusedAttention and not ONNX's Attention, which is another function: that gives zeros for a
// row whose scores are all minus infinity, only adds its one mask, and does not broadcast its batches.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/attention/attention_shape.h"
#include "ops/core/schema.h"
#include "passes/canonicalize/rewrites.h"

namespace lissom {
namespace {

constexpr const char* fused_attention = "lissom::FusedAttention";

/// One element-wise node on the way of the scores.
struct ScoreNode {
  Node* node;
  ScoreStep::Kind kind;
  double number = 0;
  Edge* mask = nullptr;
};

/// What the node does to its input at `side`, if the attention kernel can do the same.
std::optional<ScoreNode> as_score_node(Node& node, size_t side) {
  const auto with_number = [&](ScoreStep::Kind kind, size_t input, Edge* mask) -> std::optional<ScoreNode> {
    const std::optional<double> number = scalar_beside(node.inputs[input], node.inputs[side]);
    if (!number) return std::nullopt;
    return ScoreNode{&node, kind, *number, mask};
  };
  if (node.type == "Mul") return with_number(ScoreStep::multiply, 1 - side, nullptr);
  if (node.type == "Div" && side == 0) return with_number(ScoreStep::divide, 1, nullptr);
  if (node.type == "Tanh") return ScoreNode{&node, ScoreStep::tanh};
  if (node.type == "Add") return ScoreNode{&node, ScoreStep::add, 0, node.inputs[1 - side]};
  if (node.type == "Where" && side > 0)
    return with_number(side == 1 ? ScoreStep::fill_unless : ScoreStep::fill_where, 3 - side, node.inputs[0]);
  return std::nullopt;
}

/// Returns the product of queries and keys that `scores` come from, or null. Adds the nodes on the way to
/// `path`, the last first.
Node* trace_scores(const Edge* scores, std::vector<ScoreNode>& path) {
  constexpr size_t longest_path = 8;
  Node* const node = scores->producer;
  if (!node || !node->domain.empty() || scores->uses != 1) return nullptr;
  if (node->type == "MatMul") return node->inputs[1]->constant ? nullptr : node;
  const auto masks = static_cast<size_t>(std::ranges::count_if(path, &ScoreNode::mask));
  for (size_t side = 0; side < node->inputs.size() && path.size() < longest_path; ++side) {
    const std::optional<ScoreNode> step = as_score_node(*node, side);
    if (!step || (step->mask && masks == max_attention_masks)) continue;
    path.push_back(*step);
    if (Node* product = trace_scores(node->inputs[side], path)) return product;
    path.pop_back();
  }
  return nullptr;
}

/// A scale that moves or merges changes where the scores overflow and underflow, so it must be near 1.
bool is_moderate(double scale) { return std::abs(scale) >= 0x1p-12 && std::abs(scale) <= 0x1p12; }

/// Takes the leading factors and divisors off a path, as one factor. Later ones may meet a huge fill value or
/// bias, where each rounding shows, and so they stay as they are.
double take_leading_scale(std::vector<ScoreNode>& path) {
  double scale = 1;
  for (; !path.empty(); path.pop_back()) {
    const ScoreNode& first = path.back();
    if (first.kind != ScoreStep::multiply && first.kind != ScoreStep::divide) break;
    const double merged = first.kind == ScoreStep::multiply ? scale * first.number : scale / first.number;
    if (!is_moderate(merged)) break;
    scale = merged;
  }
  return scale;
}

Declined attend(const Match& match, Rewriter& graph) {
  const int64_t axis = match.node("p").integer("axis");
  const auto rank = static_cast<int64_t>(least_rank(match["p"]));
  if (axis != -1 && (rank == 0 || axis != rank - 1)) return "the softmax may not be over the last axis alone";
  if (match["v"]->constant) return "constant values are better packed once";
  std::vector<ScoreNode> path;
  Node* const product = trace_scores(match["scores"], path);
  if (!product) return "the scores are not only scaled, capped and masked products of two variables";
  if (!may_be_f32(product->inputs[0])) return not_f32;
  if (match["zero"] && scalar_beside(match["zero"], product->inputs[0]) != 0.0)
    return "undefined weights are not replaced with one zero";

  std::vector<Node*> nodes(match.nodes().begin(), match.nodes().end());
  for (const ScoreNode& step : path) nodes.push_back(step.node);
  nodes.push_back(product);
  Edges inputs{product->inputs[0], product->inputs[1], match["v"]};
  Shape steps{ScoreStep::multiply};
  std::vector<float> numbers{static_cast<float>(take_leading_scale(path))};
  for (; !path.empty(); path.pop_back()) {
    steps.push_back(path.back().kind);
    numbers.push_back(static_cast<float>(path.back().number));
    if (path.back().mask) inputs.push_back(path.back().mask);
  }
  return graph.fuse(
      nodes, fused_attention, std::move(inputs),
      {{"steps", steps}, {"numbers", std::move(numbers)}, {"zero_nan", match["zero"] != nullptr}});
}

/// PyTorch gives the queries and the keys a root of the scale each. The first step is always a factor.
Declined take_operand_scale(const Match& match, Rewriter& graph) {
  const Node& attention = match.root();
  const std::optional<double> factor = scalar_beside(match["factor"], match["unscaled"]);
  if (!factor || !is_moderate(*factor)) return "the scale is not one moderate constant";
  std::vector<float> numbers(attention.reals("numbers").begin(), attention.reals("numbers").end());
  numbers[0] = static_cast<float>(*factor * numbers[0]);
  Edges inputs = attention.inputs;
  inputs[match["q"] ? 1 : 0] = match["unscaled"];
  return graph.fuse(match, fused_attention, std::move(inputs),
                    {*attention.find_attribute("steps"),
                     {"numbers", std::move(numbers)},
                     *attention.find_attribute("zero_nan")});
}

/// The kernel widens keys and values a few rows at a time.
Declined read_narrow(const Match& match, Rewriter& graph) {
  if (!is_fp16_or_bf16(match["narrow"]->inferred.type) || match["wide"]->inferred.type != ElementType::f32)
    return "the cast is not from float16 or bfloat16 to float";
  Edges inputs = match.root().inputs;
  inputs[match["k"] ? 2 : 1] = match["narrow"];
  return graph.fuse(match, fused_attention, std::move(inputs), match.root().attributes);
}

/// `mask.expand_as(scores)` does what Where would do anyway, and its Shape would keep the scores in memory.
Declined unexpand_mask(const Match& match, Rewriter& graph) {
  const Node& shape = match.node("shape");
  if ((shape.has("start") && shape.integer("start") != 0) || shape.has("end"))
    return "the mask is expanded to a part of the shape";
  Edges inputs = match.root().inputs;
  inputs[0] = match["mask"];
  return graph.reconnect(match, std::move(inputs));
}

constexpr Rewrite attention_rules[] = {
    {"attention", "MatMul(p:Softmax(scores), v)", attend, fused_attention},
    {"attention", "MatMul(Where(IsNaN(p:Softmax(scores)), zero, p), v)", attend, fused_attention},
    {"scaled queries", "FusedAttention(unscaled * factor, ...)", take_operand_scale, fused_attention},
    {"scaled keys", "FusedAttention(q, unscaled * factor, ...)", take_operand_scale, fused_attention},
    {"16-bit keys", "FusedAttention(q, wide:Cast(narrow), ...)", read_narrow, fused_attention},
    {"16-bit values", "FusedAttention(q, k, wide:Cast(narrow), ...)", read_narrow, fused_attention},
    {"expanded mask", "Where(Expand(mask, shape:Shape(scores)), fill, scores)", unexpand_mask},
    {"expanded mask", "Where(Expand(mask, shape:Shape(scores)), scores, fill)", unexpand_mask},
};

}  // namespace

std::span<const Rewrite> attention_rewrites() { return attention_rules; }

}  // namespace lissom
