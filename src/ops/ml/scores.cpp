#include "ops/ml/scores.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/core/choice.h"

namespace lissom {
namespace {

/// The quantile of the normal distribution, by Newton's method on the logarithm of the tail. That is concave,
/// so the steps approach from one side.
double probit(double probability) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const double tail = std::min(probability, 1 - probability);
  if (tail == 0) return probability == 0 ? -infinity : infinity;
  if (tail == 0.5) return 0;
  double x = std::sqrt(-2 * std::log(2 * tail));
  for (int i = 0; i < 7; ++i) {
    const double beyond = std::erfc(x / std::numbers::sqrt2) / 2;
    const double density = std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    if (beyond > 0) x += std::log(beyond / tail) * beyond / density;
  }
  return probability < 0.5 ? -x : x;
}

void softmax(std::span<double> scores, bool keeps_zeros) {
  const auto is_kept = [&](double score) { return keeps_zeros && std::abs(score) <= 1e-7; };
  double highest = -std::numeric_limits<double>::infinity(), total = 0;
  for (const double score : scores) highest = is_kept(score) ? highest : std::max(highest, score);
  for (double& score : scores) total += score = is_kept(score) ? 0 : std::exp(score - highest);
  for (double& score : scores) score = total == 0 ? 1 / static_cast<double>(scores.size()) : score / total;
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
  if (transform == PostTransform::none) return;
  if (transform == PostTransform::softmax || transform == PostTransform::softmax_zero)
    return softmax(scores, transform == PostTransform::softmax_zero);
  for (double& score : scores) score = transform == PostTransform::logistic ? logistic(score) : probit(score);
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

const Attribute& class_labels(const Node& node) {
  return required_one_of(node, "classlabels_ints classlabels_int64s classlabels_strings");
}

void describe_classes(Inference& op, Dim scores) {
  const Dim rows = feature_matrix(op)[0];
  op.set_type(0, element_type_in(class_labels(op.node)));
  op.set_dims(0, {rows});
  op.set_dims(1, {rows, scores});
}

void emit_labels(Binding& op, const Operand& classes) {
  op.set_output(0, op.call("Gather", {op.constant(attribute_tensor(class_labels(op.node))), classes}));
}

}  // namespace lissom
