// What the classifiers and regressors share: rows of features go in, and rows of scores and labels come out.
#pragma once

#include <span>

#include "ops/core/attributes/lists.h"

namespace lissom {

/// In the order of TreeEnsemble's numbers.
enum class PostTransform : uint8_t { none, softmax, logistic, softmax_zero, probit };

PostTransform post_transform_of(const Node& node);
/// As in ONNX Runtime, only the probit changes a lone score.
void transform_scores(PostTransform transform, std::span<double> scores);
/// The transformed scores of two classes from that of the second, which is a share of 1 or else a margin.
/// As in ONNX Runtime, they take no softmax.
void score_both_classes(PostTransform transform, double second, bool is_share, std::span<double> scores);
double logistic(double x);

/// The position of the first highest score. They are compared as floats, which is how callers see them.
int64_t best_class(std::span<const double> scores);

/// The first input as rows and features. A list is one row.
Dims feature_matrix(Inference& op);
/// The same in row-major order and in `type`.
Operand feature_rows(Binding& op, ElementType type);

bool is_labelled(const Node& node);
/// A classifier's labels, which are integers or strings.
const Attribute& class_labels(const Node& node);
/// Describes a classifier's labels and scores.
void describe_classes(Inference& op, Dim scores);
/// Makes the first output the labels at the positions in `classes`, or else those. The operator calls Gather.
void emit_labels(Binding& op, const Operand& classes);

}  // namespace lissom
