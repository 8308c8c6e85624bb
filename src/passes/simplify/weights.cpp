// What a layer's weights, bias and attributes can take over from the nodes next to it.
#include <algorithm>
#include <cmath>

#include "base/types/convert.h"
#include "passes/rewriting/channel_affine.h"
#include "passes/rewriting/equality.h"
#include "passes/rewriting/rules.h"
#include "passes/simplify/rules.h"

namespace lissom {
namespace {

bool is_float_constant(const Edge* edge) { return edge->constant && edge->inferred.type == ElementType::f32; }

/// A Conv, ConvTranspose, Gemm or MatMul with constant parameters, whose result has one reader.
struct Layer {
  static std::optional<Layer> of(const Edge* result) {
    const Node& node = *result->producer;
    Edge* bias = node.inputs.size() > 2 ? node.inputs[2] : nullptr;
    if (result->uses != 1 || !is_float_constant(node.inputs[1]) || (bias && !is_float_constant(bias)))
      return std::nullopt;
    const std::optional<ChannelAxis> axis = ChannelAxis::of_result(node);
    if (!axis || !result->inferred.dims || (node.type == "Gemm" && node.real("beta") != 1))
      return std::nullopt;
    const Tensor& weights = node.inputs[1]->constant->tensor;
    const Shape& shape = weights.shape();
    Layer layer{.node = &node, .bias = bias, .axis = *axis};
    if (family_of(node) == Family::transposed_convolution) {
      layer.groups = node.integer("group");
      layer.run = weights.size() / shape[0] / shape[1];
    } else if (family_of(node) == Family::convolution || (node.type == "Gemm" && node.integer("transB"))) {
      layer.run = weights.size() / shape[0];
    }
    return layer;
  }

  const Node* node;
  Edge* bias;  // may be null
  ChannelAxis axis;
  int64_t run = 1;     // of consecutive weights that belong to one channel
  int64_t groups = 1;  // equal parts of the weights, each of which cycles through its own channels
};

constexpr Declined no_layer = "the parameters are not constant floats, or the result has other readers";

bool is_finite(const Tensor& tensor) {
  return std::ranges::all_of(tensor.values<float>(), [](float value) { return std::isfinite(value); });
}

Tensor scaled_weights(const Layer& layer, std::span<const double> scales) {
  Tensor weights = layer.node->inputs[1]->constant->tensor.clone();
  const int64_t own_channels = layer.axis.channels / layer.groups;
  const int64_t cycles = weights.size() / layer.axis.channels / layer.run;
  float* next = weights.values<float>().data();
  for (int64_t cycle = 0; cycle < cycles * layer.groups; ++cycle) {
    for (const double scale : scales.subspan(cycle / cycles * own_channels, own_channels)) {
      for (const float* end = next + layer.run; next < end; ++next) *next = static_cast<float>(*next * scale);
    }
  }
  return weights;
}

/// How many times an offset may exceed the spread of the sums. A larger one is there to cancel most of them,
/// and the rounding of a constant that takes it in would show in what is left.
constexpr double largest_offset = 256;

/// Whether a bias is such an offset. The spread is taken to be what inputs of 1 can give on average.
bool dwarfs_weights(std::span<const double> bias, const Layer& layer) {
  const Tensor weights = converted(layer.node->inputs[1]->constant->tensor, ElementType::f32);
  double total = 0;
  for (const float weight : weights.values<float>()) total += std::abs(weight);
  const double spread = total / static_cast<double>(layer.axis.channels);
  return std::ranges::any_of(bias, [&](double value) { return std::abs(value) > largest_offset * spread; });
}

Edge* named_constant(Rewriter& graph, Tensor tensor, const std::string& name) {
  Edge* edge = graph.constant(std::move(tensor));
  edge->name = name;
  return edge;
}

/// The root becomes the layer, with each channel multiplied and then shifted.
Declined absorb(const Match& match, Rewriter& graph, const Layer& layer, const Column& scales,
                const Column& shifts) {
  const Node& node = *layer.node;
  Edges inputs = {node.inputs[0], node.inputs[1]};
  std::string_view type = node.type;
  std::optional<Tensor> bias;
  if (layer.bias || std::ranges::count(shifts, 0.0) != layer.axis.channels) {
    if (type == "MatMul") {
      if (layer.axis.least_rank != 2) return "only a MatMul of matrices can have a bias";
      type = "Gemm";
    }
    const auto before = !layer.bias      ? Column(layer.axis.channels)
                        : type == "Gemm" ? layer.axis.column_of(layer.bias)
                                         : layer.axis.listed_in(layer.bias);
    if (!before) return "the bias does not belong to the channels";
    if (dwarfs_weights(*before, layer)) return "the bias would cancel sums that have been rounded";
    bias.emplace(ElementType::f32, Shape{layer.axis.channels});
    for (size_t i = 0; i < scales.size(); ++i)
      bias->values<float>()[i] = static_cast<float>((*before)[i] * scales[i] + shifts[i]);
    if (!is_finite(*bias)) return "the bias would not be finite";
  }
  if (std::ranges::count(scales, 1.0) != layer.axis.channels) {
    if (inputs[1]->uses > 1 && !is_comparable(inputs[1]->constant->tensor)) return "the weights are shared";
    Tensor weights = scaled_weights(layer, scales);
    if (!is_finite(weights)) return "the weights would not be finite";
    inputs[1] = named_constant(graph, std::move(weights), inputs[1]->name);
  }
  if (bias)
    inputs.push_back(named_constant(graph, *bias, layer.bias ? layer.bias->name : inputs[1]->name + "_bias"));
  return graph.substitute(match, node, type, std::move(inputs), node.attributes);
}

/// Whether a batch normalisation's mean is such an offset, beside its deviation.
bool mean_dwarfs_deviation(const Node& normalization, const ChannelAffine& affine, const ChannelAxis& axis) {
  const Column deviations = axis.listed_in(normalization.inputs[1]).value();  // of its result
  for (size_t i = 0; i < deviations.size(); ++i) {
    if (std::abs(affine.shift[i] * affine.scale[i]) > largest_offset * std::abs(deviations[i])) return true;
  }
  return false;
}

Declined absorb_arithmetic(const Match& match, Rewriter& graph) {
  const std::optional<Layer> layer = Layer::of(match["layer"]);
  if (!layer) return no_layer;
  ChannelAffine affine;
  if (const Declined reason = read_affine(match.root(), match["layer"], layer->axis, affine)) return reason;
  if (!affine.shift.empty() && mean_dwarfs_deviation(match.root(), affine, layer->axis))
    return "the mean would cancel sums that have been rounded";
  affine.scale.resize(layer->axis.channels, 1);
  affine.bias.resize(layer->axis.channels, 0);
  for (size_t i = 0; i < affine.shift.size(); ++i) affine.bias[i] += affine.shift[i] * affine.scale[i];
  return absorb(match, graph, *layer, affine.scale, affine.bias);
}

Declined absorb_padding(const Match& match, Rewriter& graph) {
  const Node &pad = match.node("padded"), &conv = match.root();
  const Edge* fill = pad.inputs.size() > 2 ? pad.inputs[2] : nullptr;
  const bool zeros = fill ? scalar_value(fill) == 0.0 : !pad.has("value") || pad.real("value") == 0;
  if (pad.text("mode") != "constant" || !zeros) return "the padding is not zeros";
  const std::optional<Shape> pads = constant_list(pad, "pads", 1);
  if (!pads || pads->size() < 6 || pad.inputs.size() > 3 || conv.text("auto_pad") != "NOTSET")
    return "the amounts are not plain numbers for all axes";
  const size_t rank = pads->size() / 2;
  Shape sums = conv.integers("pads");
  sums.resize(2 * (rank - 2), 0);
  for (size_t i = 0; i < 2 * rank; ++i) {
    const int64_t amount = (*pads)[i];
    if (amount < 0 || amount > INT32_MAX || (i % rank < 2 && amount != 0))
      return "a convolution cannot pad so";
    if (i % rank >= 2) sums[i - (i < rank ? 2 : 4)] += amount;
  }
  Node padding = conv;
  padding.inputs[0] = match["x"];
  padding.set({"pads", sums});
  return graph.substitute(match, conv, conv.type, padding.inputs, padding.attributes);
}

constexpr const char* layers = "Conv ConvTranspose Gemm MatMul";

constexpr Rewrite basic_weight_rules[] = {
    {"shift into a bias", "layer:Conv|MatMul(x, ...) + c", absorb_arithmetic, layers},
    {"scale into weights", "layer:Conv(x, ...) * c", absorb_arithmetic, layers},
    {"batch normalisation into weights", "BatchNormalization(layer:Conv|MatMul(x, ...), ...)",
     absorb_arithmetic, layers},
    {"padding into a convolution", "Conv(padded:Pad(x, ...), ...)", absorb_padding, "Conv"},
};

constexpr Rewrite further_weight_rules[] = {
    {"shift into a bias", "layer:ConvTranspose|Gemm(x, ...) + c", absorb_arithmetic, layers},
    {"shift into a bias", "layer:Conv|ConvTranspose|Gemm|MatMul(x, ...) - c", absorb_arithmetic, layers},
    {"scale into weights", "layer:ConvTranspose|Gemm|MatMul(x, ...) * c", absorb_arithmetic, layers},
    {"scale into weights", "layer:Conv|ConvTranspose|Gemm|MatMul(x, ...) / c", absorb_arithmetic, layers},
    {"batch normalisation into weights", "BatchNormalization(layer:ConvTranspose|Gemm(x, ...), ...)",
     absorb_arithmetic, layers},
};

}  // namespace

std::span<const Rewrite> basic_weight_rewrites() { return basic_weight_rules; }
std::span<const Rewrite> further_weight_rewrites() { return further_weight_rules; }

}  // namespace lissom
