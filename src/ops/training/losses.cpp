// The two classification losses, which differ by a LogSoftmax.
#include "ops/core/attributes/choice.h"
#include "ops/core/binding.h"
#include "ops/elementwise/program.h"

namespace lissom {
namespace {

enum class Reduction { none, sum, mean };

Reduction reduction_of(const Node& node) { return choice<Reduction>(node, "reduction", "none sum mean"); }

void infer_loss(Inference& op) {
  Dims dims = op.dims(0);
  check(dims.size() >= 2, "the scores need axes for the batch and the classes, but have the shape {}", dims);
  if (op.has_input(2)) {
    check(op.rank(2) == 1 && may_equal(op.dims(2)[0], dims[1]),
          "the weights have the shape {}, for {} classes", op.dims(2), dims[1]);
  }
  op.set_dims(1, dims);
  dims.erase(1);
  check(may_equal(dims, op.dims(1)), "the targets have the shape {}, not {}", op.dims(1), dims);
  op.set_dims(0, reduction_of(op.node) == Reduction::none ? dims : Dims());
}

/// `log_probabilities` is row-major, in f32 or f64.
void emit_loss(Binding& op, const Operand& log_probabilities) {
  if (!op.has_output(0)) return;
  const Shape& shape = log_probabilities.shape;
  const std::optional<int64_t> ignored =
      op.node.has("ignore_index") ? std::optional(op.node.integer("ignore_index")) : std::nullopt;
  op.step([x = log_probabilities.ref, wide = log_probabilities.type == ElementType::f64,
           targets = op.input_as(1, ElementType::i64).ref, weights = op.input_as(2, ElementType::f64).ref,
           y = op.output_as(0, ElementType::f64).ref, count = op.strided_input(1).size(), classes = shape[1],
           inner = element_count(shape.from(2)), ignored, reduction = reduction_of(op.node)](Run& run) {
    double total = 0, total_weight = 0;
    for (int64_t i = 0; i < count; ++i) {
      int64_t target = run.data<int64_t>(targets)[i];
      double loss = 0;
      if (target != ignored) {
        check(target >= -classes && target < classes, "the target {} is out of range for {} classes", target,
              classes);
        if (target < 0) target += classes;
        const int64_t at = (i / inner * classes + target) * inner + i % inner;
        const double weight = weights ? run.data<double>(weights)[target] : 1;
        loss = -weight * (wide ? run.data<double>(x)[at] : run.data<float>(x)[at]);
        total_weight += weight;
      }
      total += loss;
      if (reduction == Reduction::none) run.data<double>(y)[i] = loss;
    }
    if (count == 0 && !weights && !ignored) total_weight = 1;  // as ReduceMean of nothing
    if (reduction != Reduction::none)
      *run.data<double>(y) = reduction == Reduction::mean ? total / total_weight : total;
  });
}

void bind_likelihood(Binding& op) { emit_loss(op, op.input_as(0, lane_type(op.type(0)))); }

void bind_cross_entropy(Binding& op) {
  const Operand scores = op.input_as(0, lane_type(op.type(0)));
  const Operand log_probabilities = op.arranged(op.call("LogSoftmax", {scores}, {{"axis", 1}}));
  emit_loss(op, log_probabilities);
  if (op.has_output(1)) op.set_output(1, op.converted(log_probabilities, op.type(0)));
}

}  // namespace

extern const Operator op_NegativeLogLikelihoodLoss = {
    .name = "NegativeLogLikelihoodLoss",
    .versions = "12 13 22",
    .inputs = "input:T target:Tind weight:T?",
    .outputs = "loss:T",
    .types = "T=floats Tind=int32|int64",
    .attributes = "ignore_index:int? reduction:string=mean",
    .infer = infer_loss,
    .bind = bind_likelihood,
};

extern const Operator op_SoftmaxCrossEntropyLoss = {
    .name = "SoftmaxCrossEntropyLoss",
    .versions = "12 13",
    .inputs = "scores:T labels:Tind weights:T?",
    .outputs = "output:T log_prob:T?",
    .types = "T=floats Tind=int32|int64",
    .attributes = "ignore_index:int? reduction:string=mean",
    .infer = infer_loss,
    .bind = bind_cross_entropy,
    .calls = "LogSoftmax",
};

}  // namespace lissom
