#include "ops/ml/scores.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/core/attributes/choice.h"

namespace lissom {
namespace {

constexpr std::string_view label_attributes = "classlabels_ints classlabels_int64s classlabels_strings";

/// The quantile of the normal distribution, by Winitzki's approximation to the inverse error function. It is
/// off by up to 0.2%, but is what ONNX Runtime and ONNX's reference compute, in f32.
double probit(double probability) {
  constexpr float a = 0.147f;
  const float x = 2 * static_cast<float>(probability) - 1;
  const float logarithm = std::log((1 - x) * (1 + x));
  const float middle = 2 / (3.14159f * a) + logarithm / 2;
  const float size = std::sqrt(std::sqrt(middle * middle - 1 / a * logarithm) - middle);
  return std::numbers::sqrt2 * std::copysign(size, x);
}

void softmax(std::span<double> scores, bool keeps_zeros) {
  const auto is_kept = [&](double score) { return keeps_zeros && std::abs(score) <= 1e-7; };
  double highest = -std::numeric_limits<double>::infinity(), total = 0;
  for (const double score : scores) highest = is_kept(score) ? highest : std::max(highest, score);
  for (double& score : scores) total += score = is_kept(score) ? 0 : std::exp(score - highest);
  for (double& score : scores) score /= total;
}

}  // namespace

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

PostTransform post_transform_of(const Node& node) {
  if (node.find_attribute("post_transform")->kind() == AttributeKind::text)
    return choice<PostTransform>(node, "post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
  const int64_t number = node.integer("post_transform");
  check(number >= 0 && number <= static_cast<int>(PostTransform::probit), "there is no post_transform {}",
        number);
  return static_cast<PostTransform>(number);
}

void transform_scores(PostTransform transform, std::span<double> scores) {
  if (transform == PostTransform::none || (scores.size() == 1 && transform != PostTransform::probit)) return;
  if (transform == PostTransform::softmax || transform == PostTransform::softmax_zero)
    return softmax(scores, transform == PostTransform::softmax_zero);
  for (double& score : scores) score = transform == PostTransform::logistic ? logistic(score) : probit(score);
}

void score_both_classes(PostTransform transform, double second, bool is_share, std::span<double> scores) {
  scores[0] = is_share && transform != PostTransform::logistic ? 1 - second : -second;
  scores[1] = second;
  if (transform == PostTransform::logistic || transform == PostTransform::probit)
    transform_scores(transform, scores);
}

int64_t best_class(std::span<const double> scores) {
  return std::ranges::max_element(scores, {}, [](double score) { return static_cast<float>(score); }) -
         scores.begin();
}

Dims feature_matrix(Inference& op) {
  Dims dims = op.dims(0);
  check(dims.size() <= 2, "the features must have rank 1 or 2, not the shape {}", dims);
  while (dims.size() < 2) dims.insert(0, 1);
  return dims;
}

Operand feature_rows(Binding& op, ElementType type) {
  return {type, *to_numbers(feature_matrix(op)), op.input_as(0, type).ref};
}

bool is_labelled(const Node& node) { return one_of(node, label_attributes) != nullptr; }
const Attribute& class_labels(const Node& node) { return required_one_of(node, label_attributes); }

void describe_classes(Inference& op, Dim scores) {
  const Dim rows = feature_matrix(op)[0];
  op.set_type(0, is_labelled(op.node) ? element_type_in(class_labels(op.node)) : ElementType::i64);
  op.set_dims(0, {rows});
  op.set_dims(1, {rows, scores});
}

void emit_labels(Binding& op, const Operand& classes) {
  if (!is_labelled(op.node)) return op.set_output(0, classes);
  op.set_output(0, op.call("Gather", {op.constant(attribute_tensor(class_labels(op.node))), classes}));
}

}  // namespace lissom
