// What a product's weights, bias and attributes can take over from the nodes next to it.
#include <algorithm>
#include <cmath>

#include "base/reciprocal.h"
#include "base/types/convert.h"
#include "passes/rewriting/equality.h"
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
    const Tensor& weights = node.inputs[1]->constant->tensor;
    if (weights.rank() < 2 || weights.size() == 0 || !result->inferred.dims) return std::nullopt;
    const Shape& shape = weights.shape();
    Layer layer{.node = &node, .bias = bias, .rank = result->inferred.dims->size(), .axis = 1};
    if (node.type == "ConvTranspose") {
      layer.groups = node.integer("group");
      layer.channels = shape[1] * layer.groups;
      layer.run = weights.size() / shape[0] / shape[1];
    } else if (node.type == "Conv" || (node.type == "Gemm" && node.integer("transB"))) {
      layer.channels = shape[0];
      layer.run = weights.size() / shape[0];
    } else {
      if (weights.rank() != 2) return std::nullopt;
      layer.channels = shape[1];
      layer.axis = layer.rank - 1;
    }
    if (node.type == "Gemm" && node.real("beta") != 1) return std::nullopt;
    return layer;
  }

  /// A constant's value for each channel, if it varies along no other axis when broadcast over the result.
  std::optional<std::vector<double>> by_channel(const Edge* edge) const {
    if (!is_float_constant(edge) || edge->constant->tensor.rank() > rank) return std::nullopt;
    const Tensor& tensor = edge->constant->tensor;
    const size_t missing = rank - tensor.rank();
    if (tensor.size() != 1 && (axis < missing || tensor.shape()[axis - missing] != channels))
      return std::nullopt;
    return as_list(edge);
  }

  /// The same for a parameter that lists the channels.
  std::optional<std::vector<double>> as_list(const Edge* edge) const {
    if (!edge->constant) return std::nullopt;
    const Tensor tensor = converted(edge->constant->tensor, ElementType::f64);
    const std::span<const double> values = tensor.values<double>();
    if (values.size() == 1) return std::vector<double>(channels, values[0]);
    if (tensor.size() != channels) return std::nullopt;
    return std::vector<double>(values.begin(), values.end());
  }

  const Node* node;
  Edge* bias;   // may be null
  size_t rank;  // of the result
  size_t axis;  // of its channels
  int64_t channels = 0;
  int64_t run = 1;     // of consecutive weights that belong to one channel
  int64_t groups = 1;  // equal parts of the weights, each of which cycles through its own channels
};

constexpr Declined no_layer = "the parameters are not constant floats, or the result has other readers";

bool is_finite(const Tensor& tensor) {
  return std::ranges::all_of(tensor.values<float>(), [](float value) { return std::isfinite(value); });
}

Tensor scaled_weights(const Layer& layer, std::span<const double> scales) {
  Tensor weights = layer.node->inputs[1]->constant->tensor.clone();
  const int64_t own_channels = layer.channels / layer.groups;
  const int64_t cycles = weights.size() / layer.channels / layer.run;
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
  const double spread = total / static_cast<double>(layer.channels);
  return std::ranges::any_of(bias, [&](double value) { return std::abs(value) > largest_offset * spread; });
}

Edge* named_constant(Rewriter& graph, Tensor tensor, const std::string& name) {
  Edge* edge = graph.constant(std::move(tensor));
  edge->name = name;
  return edge;
}

/// The root becomes the layer, with each channel multiplied and then shifted.
Declined absorb(const Match& match, Rewriter& graph, const Layer& layer, const std::vector<double>& scales,
                const std::vector<double>& shifts) {
  const Node& node = *layer.node;
  Edges inputs = {node.inputs[0], node.inputs[1]};
  std::string_view type = node.type;
  std::optional<Tensor> bias;
  if (layer.bias || std::ranges::count(shifts, 0.0) != layer.channels) {
    if (type == "MatMul") {
      if (layer.rank != 2) return "only a product of matrices can have a bias";
      type = "Gemm";
    }
    const auto before = !layer.bias      ? std::vector<double>(layer.channels)
                        : type == "Gemm" ? layer.by_channel(layer.bias)
                                         : layer.as_list(layer.bias);
    if (!before) return "the bias does not belong to the channels";
    if (dwarfs_weights(*before, layer)) return "the bias would cancel sums that have been rounded";
    bias.emplace(ElementType::f32, Shape{layer.channels});
    for (size_t i = 0; i < scales.size(); ++i)
      bias->values<float>()[i] = static_cast<float>((*before)[i] * scales[i] + shifts[i]);
    if (!is_finite(*bias)) return "the bias would not be finite";
  }
  if (std::ranges::count(scales, 1.0) != layer.channels) {
    if (inputs[1]->uses > 1 && !is_comparable(inputs[1]->constant->tensor)) return "the weights are shared";
    Tensor weights = scaled_weights(layer, scales);
    if (!is_finite(weights)) return "the weights would not be finite";
    inputs[1] = named_constant(graph, std::move(weights), inputs[1]->name);
  }
  if (bias)
    inputs.push_back(named_constant(graph, *bias, layer.bias ? layer.bias->name : inputs[1]->name + "_bias"));
  return graph.substitute(match, node, type, std::move(inputs), node.attributes);
}

Declined absorb_arithmetic(const Match& match, Rewriter& graph) {
  const std::optional<Layer> layer = Layer::of(match["layer"]);
  if (!layer) return no_layer;
  std::optional<std::vector<double>> values = layer->by_channel(match["c"]);
  if (!values) return "the operand is no constant for each channel";
  const std::string& type = match.root().type;
  if (type == "Div" && !std::ranges::all_of(*values, has_exact_reciprocal))
    return "the divisor has no exact reciprocal";
  for (double& value : *values) value = type == "Sub" ? -value : type == "Div" ? 1 / value : value;
  const bool shifts = type == "Add" || type == "Sub";
  const std::vector<double> neutral(values->size(), shifts ? 1 : 0);
  return absorb(match, graph, *layer, shifts ? neutral : *values, shifts ? *values : neutral);
}

Declined absorb_batch_norm(const Match& match, Rewriter& graph) {
  const Node& node = match.root();
  if (node.outputs.size() > 1 || (node.has("training_mode") && node.integer("training_mode")))
    return "it is training";
  const std::optional<Layer> layer = Layer::of(match["layer"]);
  if (!layer || layer->axis != 1) return no_layer;
  auto scales = layer->as_list(match["scale"]), shifts = layer->as_list(match["shift"]);
  const auto means = layer->as_list(match["mean"]), variances = layer->as_list(match["variance"]);
  if (!scales || !shifts || !means || !variances) return "the statistics are no constants for each channel";
  for (size_t i = 0; i < scales->size(); ++i) {
    const double deviation = std::sqrt((*variances)[i] + node.real("epsilon"));
    if (std::abs((*means)[i]) > largest_offset * deviation)
      return "the mean would cancel sums that have been rounded";
    (*scales)[i] /= deviation;
    (*shifts)[i] -= (*means)[i] * (*scales)[i];
  }
  return absorb(match, graph, *layer, *scales, *shifts);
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

#define LISSOM_LAYER "layer:Conv|ConvTranspose|Gemm|MatMul(x, ...)"

constexpr const char* layers = "Conv ConvTranspose Gemm MatMul";

constexpr Rewrite weight_rules[] = {
    {"shift into a bias", LISSOM_LAYER " + c", absorb_arithmetic, layers},
    {"shift into a bias", LISSOM_LAYER " - c", absorb_arithmetic, layers},
    {"scale into weights", LISSOM_LAYER " * c", absorb_arithmetic, layers},
    {"scale into weights", LISSOM_LAYER " / c", absorb_arithmetic, layers},
    {"batch normalisation into weights", "BatchNormalization(" LISSOM_LAYER ", scale, shift, mean, variance)",
     absorb_batch_norm, layers},
    {"padding into a convolution", "Conv(padded:Pad(x, ...), ...)", absorb_padding, "Conv"},
};

#undef LISSOM_LAYER

}  // namespace

std::span<const Rewrite> weight_rewrites() { return weight_rules; }

}  // namespace lissom
