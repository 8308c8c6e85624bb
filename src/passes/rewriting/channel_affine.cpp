#include "passes/rewriting/channel_affine.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/reciprocal.h"
#include "base/types/convert.h"
#include "passes/rewriting/rules.h"

namespace lissom {
namespace {

bool fits_float(double value) { return std::abs(value) <= std::numeric_limits<float>::max(); }

double as_float(double value) { return static_cast<float>(value); }

/// Makes a channel give (x + shift) * scale + bias, for constants that need not be floats.
bool set_merged(ChannelAffine& affine, size_t channel, double shift, double scale, double bias) {
  if (!fits_float(shift) || !fits_float(scale) || !fits_float(bias)) return false;
  if (as_float(bias) != bias || as_float(scale) != scale) {
    // Their rounding would show where the product cancels the bias. Subtracting the root of the whole
    // function cancels exactly instead.
    const double root = -shift - bias / scale;
    if (std::abs(root) < 0x1p100 && std::abs(scale) > 0x1p-100) {
      shift = -as_float(root);
      bias = (-root - shift) * scale;
    }
  }
  affine.shift[channel] = shift;
  affine.scale[channel] = scale;
  affine.bias[channel] = bias;
  return true;
}

bool append_factors(ChannelAffine& affine, const Column& factors) {
  auto& [shift, scale, bias] = affine;
  if (scale.empty()) {
    shift = std::exchange(bias, {});
    scale = factors;
    return true;
  }
  shift.resize(factors.size());
  bias.resize(factors.size());
  for (size_t i = 0; i < factors.size(); ++i) {
    // A dead channel's scale may underflow, but not the product of two that a large x would make up for.
    constexpr double tiny = 0x1p-24;
    const double merged = scale[i] * factors[i];
    const bool underflows = merged != 0 && std::abs(merged) < std::numeric_limits<float>::min();
    if (underflows && std::abs(scale[i]) < tiny && std::abs(factors[i]) < tiny) return false;
    if (!set_merged(affine, i, shift[i], merged, bias[i] * factors[i])) return false;
  }
  return true;
}

bool append_addends(ChannelAffine& affine, const Column& addends) {
  auto& [shift, scale, bias] = affine;
  if (scale.empty() && !bias.empty()) append_factors(affine, Column(addends.size(), 1));
  if (bias.empty()) {
    bias = addends;
    return true;
  }
  shift.resize(addends.size());
  for (size_t i = 0; i < addends.size(); ++i) {
    if (!set_merged(affine, i, shift[i], scale[i], bias[i] + addends[i])) return false;
  }
  return true;
}

Declined read_batch_normalization(const Node& node, const ChannelAxis& axis, ChannelAffine& affine) {
  if (node.outputs.size() > 1 || (node.has("training_mode") && node.integer("training_mode") != 0))
    return "it is training";
  if (axis.least_rank != axis.axes_after + 2) return "it may normalise another axis than the channels";
  Column parameters[4];
  for (size_t i = 0; i < 4; ++i) {
    const Edge* edge = node.inputs[i + 1];
    std::optional<Column> column = axis.listed_in(edge);
    if (!column || edge->inferred.dims != Dims{axis.channels}) return "a parameter is not a constant list";
    parameters[i] = std::move(*column);
  }
  auto& [scale, bias, mean, variance] = parameters;
  for (int64_t i = 0; i < axis.channels; ++i) {
    scale[i] /= std::sqrt(variance[i] + node.real("epsilon"));
    mean[i] = -mean[i];
  }
  affine = {std::move(mean), std::move(scale), std::move(bias)};
  return applied;
}

}  // namespace

std::optional<ChannelAxis> ChannelAxis::of_result(const Node& layer) {
  const Edge* weights = layer.inputs[1];
  if (!weights->constant || weights->constant->tensor.size() == 0) return std::nullopt;
  const Shape& shape = weights->constant->tensor.shape();
  if (family_of(layer) == Family::gemm) {
    if (shape.size() != 2) return std::nullopt;
    const bool transposed = layer.has("transB") && layer.integer("transB") != 0;
    return ChannelAxis{shape[transposed ? 0 : 1], 0,
                       std::max<size_t>(lissom::least_rank(layer.inputs[0]), 1)};
  }
  const bool transposed = family_of(layer) == Family::transposed_convolution;
  const int64_t groups = layer.integer("group");
  if (shape.size() < 3 || groups < 1 || (transposed && groups > shape[0])) return std::nullopt;
  return ChannelAxis{transposed ? shape[1] * groups : shape[0], shape.size() - 2, shape.size()};
}

std::optional<Column> ChannelAxis::column_of(const Edge* edge) const {
  if (!edge->constant || edge->inferred.type != ElementType::f32 || channels == 0) return std::nullopt;
  const Tensor& tensor = edge->constant->tensor;
  const size_t rank = tensor.rank();
  const bool along_channels =
      rank > axes_after && tensor.shape()[rank - 1 - axes_after] == channels && tensor.size() == channels;
  if (rank > least_rank || (tensor.size() != 1 && !along_channels)) return std::nullopt;
  Column values(tensor.size());
  convert(values.data(), ElementType::f64, tensor.data(), tensor.type(), tensor.size());
  values.resize(channels, values[0]);
  return values;
}

bool ChannelAffine::append(const ChannelAffine& next) {
  return (next.shift.empty() || append_addends(*this, next.shift)) &&
         (next.scale.empty() || append_factors(*this, next.scale)) &&
         (next.bias.empty() || append_addends(*this, next.bias));
}

Declined read_affine(const Node& node, const Edge* x, const ChannelAxis& axis, ChannelAffine& affine) {
  const std::string& op = node.type;
  if (op == "BatchNormalization") return read_batch_normalization(node, axis, affine);
  std::optional<Column> column = axis.column_of(node.inputs[node.inputs[0] == x ? 1 : 0]);
  if (!column) return "the other operand is not a constant for each channel";
  if (op == "Div" && !std::ranges::all_of(*column, has_exact_reciprocal))
    return "the divisor has no exact reciprocal";
  for (double& value : *column) value = op == "Sub" ? -value : op == "Div" ? 1 / value : value;
  affine = {};
  (op == "Mul" || op == "Div" ? affine.scale : affine.bias) = std::move(*column);
  return applied;
}

}  // namespace lissom
