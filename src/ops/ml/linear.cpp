// Linear models: a product, and then the scores' transform.
#include <algorithm>

#include "kernels/elementwise/unary.h"
#include "kernels/reduce/softmax.h"
#include "ops/gemm/steps.h"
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

/// Writes the product to the first `count` columns of the scores, in f32 as ONNX Runtime does.
void emit_linear_sums(Binding& op, const Operand& y, int64_t count) {
  const Operand x = feature_rows(op, ElementType::f32);
  const int64_t features = x.shape[1];
  const MicroKernel& packer = float_microkernels(ElementType::f32).packer();
  Tensor weights(ElementType::u8, {packer.packed_bytes(features, count)});
  packer.pack(weights.data(),
              {{op.node.reals("coefficients").data(), 1, features}, ElementType::f32, features, count});
  EpilogueOperands epilogue;
  // As in ONNX Runtime, another number of intercepts is ignored.
  if (const std::span<const float> intercepts = op.node.reals("intercepts"); std::ssize(intercepts) == count)
    epilogue.bias = op.constant(Tensor::view({count}, intercepts));
  GemmPart part{GemmShape::of_matrices(x.shape[0], features, count)};
  part.shape.out_steps[3] = y.shape[1];
  emit_gemm(op, {&part, 1}, x.ref, {nullptr, op.constant(std::move(weights)).ref}, y.ref, epilogue);
}

/// As transform_scores does to each row. `work` has room for one.
void transform_rows(PostTransform transform, float* scores, int64_t rows, int64_t width, double* work) {
  if (transform == PostTransform::none || (width == 1 && transform != PostTransform::probit)) return;
  if (transform == PostTransform::softmax)
    return kernels<SoftmaxKernels>().each_row({scores, scores, rows, width, width});
  if (transform == PostTransform::logistic)
    return kernels<UnaryKernels>().apply({Unary::sigmoid}, scores, 0, scores, 0, 1, rows * width);
  for (; rows > 0; --rows, scores += width) {
    for (int64_t i = 0; i < width; ++i) work[i] = scores[i];
    transform_scores(transform, std::span(work, width));
    for (int64_t i = 0; i < width; ++i) scores[i] = static_cast<float>(work[i]);
  }
}

/// `classes`, unless absent, gets the position of each row's best score.
void emit_scores(Binding& op, int64_t computed, const Operand& classes) {
  const Operand y = op.output(op.output_count() - 1);
  emit_linear_sums(op, y, computed);
  const int64_t rows = y.shape[0], width = y.shape[1];
  PostTransform transform = post_transform_of(op.node);
  // See score_both_classes.
  if (computed < width && transform != PostTransform::logistic && transform != PostTransform::probit)
    transform = PostTransform::none;
  if (!classes && transform == PostTransform::none) return;
  const int threads = op.threads_for(2 * static_cast<double>(y.size()));
  op.step([=, y = y.ref, classes = classes.ref, by_sign = computed == 1 && label_count(op.node) != 1,
           work = op.temporary(ElementType::f64, {threads, width}).ref](Run& run) {
    run.parallel_ranges(threads, rows, 64, [&](int64_t begin, int64_t end, int worker) {
      int64_t* const chosen = run.data<int64_t>(classes);
      float* const first = run.data<float>(y) + begin * width;
      float* scores = first;
      for (int64_t row = begin; chosen && row < end; ++row, scores += width) {
        int64_t best = 0;
        float highest = scores[0];
        for (int64_t i = 1; i < computed; ++i) {
          best +=
              (i - best) & -int64_t{scores[i] > highest};  // without a branch, which nothing could predict
          highest = scores[i] > highest ? scores[i] : highest;
        }
        chosen[row] = by_sign ? highest > 0 : best;
        if (computed == width) continue;
        scores[0] = transform == PostTransform::logistic ? -highest : 1 - highest;
        scores[1] = highest;
      }
      transform_rows(transform, first, end - begin, width, run.data<double>(work) + worker * width);
    });
  });
}

void bind_classifier(Binding& op) {
  const Operand classes = op.temporary(ElementType::i64, op.output_shape(0));
  emit_scores(op, classifier_rows(op).value(), classes);
  emit_labels(op, classes);
}

void bind_regressor(Binding& op) { emit_scores(op, op.node.integer("targets"), {}); }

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
    .calls = "Gather",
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
};

}  // namespace lissom
