// Linear models: a product, and then the scores' transform.
#include "ops/ml/scores.h"

namespace lissom {
namespace {

/// Checks the attributes of a model with this many rows of coefficients. It may have some to spare.
void check_linear(Inference& op, Dim scores) {
  const Dim features = feature_matrix(op)[1];
  const int64_t coefficients = std::ssize(op.node.reals("coefficients"));
  check(may_be_at_most(1, scores) && may_be_at_most(scores * features, coefficients),
        "there are {} coefficients for {} scores of {} features", coefficients, scores, features);
  post_transform_of(op.node);
}

int64_t label_count(const Node& node) { return is_labelled(node) ? length_of(class_labels(node)) : 0; }

/// A classifier of two classes may have one row of coefficients, for the second.
Dim classifier_rows(Inference& op) {
  if (const int64_t intercepts = std::ssize(op.node.reals("intercepts"))) return intercepts;
  const int64_t classes = length_of(class_labels(op.node));
  const Dim features = feature_matrix(op)[1];
  if (classes != 2) return classes;
  if (!features.known()) return Dim::unknown();
  return features == std::ssize(op.node.reals("coefficients")) ? 1 : 2;
}

void infer_classifier(Inference& op) {
  const Dim rows = classifier_rows(op);
  const int64_t labels = label_count(op.node);
  check_linear(op, rows);
  check(rows == 1 ? labels <= 2 : may_be_at_most(rows, labels), "there are {} labels for {} scores", labels,
        rows);
  describe_classes(op, labels == 2 ? 2 : rows);
}

void infer_regressor(Inference& op) {
  check_linear(op, op.node.integer("targets"));
  op.set_dims(0, {feature_matrix(op)[0], op.node.integer("targets")});
}

/// Returns the position of each row's best score.
Operand emit_scores(Binding& op, int64_t computed) {
  const ElementType type = op.type(0) == ElementType::f32 ? ElementType::f32 : ElementType::f64;
  const Operand x = feature_rows(op, type);
  const std::span<const float> coefficients = op.node.reals("coefficients").first(computed * x.shape[1]);
  const Operand weights = op.converted(op.constant(Tensor::view({computed, x.shape[1]}, coefficients)), type);
  std::span<const float> intercepts = op.node.reals("intercepts");
  if (std::ssize(intercepts) != computed) intercepts = {};  // as in ONNX Runtime
  const Operand products = op.arranged(op.call("MatMul", {x, weights.transposed(Shape{1, 0})}));
  Operand classes = op.temporary(ElementType::i64, {x.shape[0]});
  const Ref sums = op.converted(products, ElementType::f64).ref;
  const Operand y = op.output_as(op.output_count() - 1, ElementType::f64);
  op.step([sums, y = y.ref, classes = classes.ref, rows = y.shape[0], width = y.shape[1], computed,
           intercepts, by_sign = computed == 1 && label_count(op.node) != 1,
           transform = post_transform_of(op.node)](Run& run) {
    for (int64_t row = 0; row < rows; ++row) {
      const std::span<double> scores(run.data<double>(y) + row * width, width);
      for (int64_t i = 0; i < computed; ++i)
        scores[i] = run.data<double>(sums)[row * computed + i] + (intercepts.empty() ? 0 : intercepts[i]);
      run.data<int64_t>(classes)[row] = by_sign ? scores[0] > 0 : best_class(scores);
      computed < width ? score_both_classes(transform, scores[0], true, scores)
                       : transform_scores(transform, scores);
    }
  });
  return classes;
}

void bind_classifier(Binding& op) { emit_labels(op, emit_scores(op, classifier_rows(op).value())); }
void bind_regressor(Binding& op) { emit_scores(op, op.node.integer("targets")); }

}  // namespace

extern const Operator op_ml_LinearClassifier = {
    .name = "LinearClassifier",
    .domain = ml_domain,
    .inputs = "X:T1",
    .outputs = "Y:T2 Z:float",
    .types = "T1=float|double|int64|int32 T2=string|int64",
    .attributes =
        "classlabels_ints:ints? classlabels_strings:strings? coefficients:floats intercepts:floats? "
        "multi_class:int=0 post_transform:string=NONE",
    .infer = infer_classifier,
    .bind = bind_classifier,
    .calls = "MatMul Gather",
};

extern const Operator op_ml_LinearRegressor = {
    .name = "LinearRegressor",
    .domain = ml_domain,
    .inputs = "X:T",
    .outputs = "Y:float",
    .types = "T=float|double|int64|int32",
    .attributes = "coefficients:floats? intercepts:floats? post_transform:string=NONE targets:int=1",
    .infer = infer_regressor,
    .bind = bind_regressor,
    .calls = "MatMul",
};

}  // namespace lissom
