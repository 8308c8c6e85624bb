// Support vector machines, laid out as in LIBSVM. One without support vectors is a linear model.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "kernels/elementwise/unary.h"
#include "kernels/gemm/in_place/microkernel.h"
#include "kernels/misc/row_products.h"
#include "kernels/simd/dispatch.h"
#include "ops/core/attributes/choice.h"
#include "ops/ml/scores.h"

namespace lissom {
namespace {

enum class KernelType { linear, polynomial, radial, sigmoid };

/// Wu, Lin and Weng's second method of turning the odds of pairs into probabilities, stopping where LIBSVM
/// does. It minimises p'Qp, where `q` is that square matrix, subject to a sum of 1.
void couple(const double* q, std::span<double> p, double* qp) {
  const size_t count = p.size();
  std::ranges::fill(p, 1 / static_cast<double>(count));
  for (size_t round = 0; round < std::max<size_t>(100, count); ++round) {
    const auto measure = [&] {
      double form = 0;
      for (size_t i = 0; i < count; ++i) form += p[i] * qp[i];
      return form;
    };
    for (size_t i = 0; i < count; ++i) {
      qp[i] = 0;
      for (size_t j = 0; j < count; ++j) qp[i] += q[i * count + j] * p[j];
    }
    const double form = measure(), tolerance = 0.005 / static_cast<double>(count);
    if (std::none_of(qp, qp + count, [&](double value) { return std::abs(value - form) >= tolerance; }))
      return;
    for (size_t i = 0; i < count; ++i) {
      const double change = (measure() - qp[i]) / q[i * count + i];
      p[i] += change;
      for (size_t j = 0; j < count; ++j) {
        qp[j] = (qp[j] + change * q[i * count + j]) / (1 + change);
        p[j] /= 1 + change;
      }
    }
  }
}

/// Refers to the node's attributes, which it checks.
class Machine {
 public:
  Machine(const Node& node, Dim features)
      : classes_(node.type == "SVMClassifier" ? length_of(class_labels(node)) : 0),
        kernel_(choice<KernelType>(node, "kernel_type", "LINEAR POLY RBF SIGMOID")),
        transform_(post_transform_of(node)),
        one_class_(!classes_ && node.integer("one_class")),
        vectors_(node.reals("support_vectors")),
        coefficients_(node.reals("coefficients")),
        rho_(node.reals("rho")),
        slopes_(node.reals("prob_a")),
        offsets_(node.reals("prob_b")) {
    const std::span<const float> parameters = node.reals("kernel_params");
    check(parameters.empty() || parameters.size() == 3, "kernel_params has {} entries, not 3",
          parameters.size());
    if (!parameters.empty()) gamma_ = parameters[0], shift_ = parameters[1], degree_ = parameters[2];
    for (const int64_t count : node.integers("vectors_per_class")) {
      check(count >= 0, "a class cannot have {} support vectors", count);
      starts_.push_back(checked_add(starts_.back(), count));
    }
    vector_count = classes_ ? starts_.back() : node.integer("n_supports");
    linear_ = vector_count == 0;
    const int64_t pairs = classes_ && !linear_ ? classes_ * (classes_ - 1) / 2 : 1;
    check(std::ssize(rho_) >= pairs, "rho has {} entries, not {}", rho_.size(), pairs);
    width = std::max<int64_t>(classes_, 1);
    if (linear_) {
      kernel_ = KernelType::linear;
      vectors_ = coefficients_;
      vector_count = width;
    } else {
      check_coefficients(pairs);
      if (classes_ > 2 && slopes_.empty()) width = pairs;
    }
    // As in ONNX Runtime, numbers that are too few for another feature are ignored.
    check(vector_count > 0 && may_equal(features, std::ssize(vectors_) / vector_count),
          "{} numbers do not make {} vectors of {} features", vectors_.size(), vector_count, features);
  }

  int64_t work_size() const { return classes_ * (classes_ + 1); }
  /// Of a row of kernel values.
  int64_t padded_count() const {
    return linear_ ? vector_count : round_up(vector_count, products_.panel_width);
  }

  /// The support vectors, as RowProducts has them.
  Tensor panels() const {
    const int64_t features = std::ssize(vectors_) / vector_count, step = products_.panel_width;
    if (linear_) return {ElementType::f32, {0}};
    Tensor packed(ElementType::f32, {padded_count(), features});
    float* next = packed.values<float>().data();
    for (int64_t first = 0; first < vector_count; first += step) {
      for (int64_t k = 0; k < features; ++k) {
        for (int64_t i = first; i < first + step; ++i)
          *next++ = vectors_[std::min(i, vector_count - 1) * features + k];
      }
    }
    return packed;
  }

  /// The kernel's value for each row and vector.
  void evaluate(float* values, const float* x, int64_t rows, int64_t features, const Tensor& panels) const {
    if (linear_) {
      return kernels<InPlaceLoops<float>>().dots(
          {rows, features, vector_count, x, features, vectors_.data(), features, values, vector_count}, 1);
    }
    const bool radial = kernel_ == KernelType::radial, plain = kernel_ == KernelType::linear;
    (radial ? products_.squared_distances
            : products_.dots)({values, x, rows, features, static_cast<const float*>(panels.data()),
                               padded_count() / products_.panel_width,
                               plain    ? 1
                               : radial ? -gamma_
                                        : gamma_,
                               plain || radial ? 0 : shift_});
    const int64_t count = rows * padded_count();
    if (radial || kernel_ == KernelType::sigmoid) {
      kernels<UnaryKernels>().apply({radial ? Unary::exp : Unary::tanh}, values, 0, values, 0, 1, count);
    } else if (!plain && degree_ >= 1 && degree_ <= 16 && degree_ == std::floor(degree_)) {
      products_.raise(values, count, static_cast<int>(degree_));
    } else if (!plain) {
      for (float& value : std::span(values, count)) value = std::pow(value, degree_);
    }
  }

  /// From a row's kernel values. Returns the best class.
  int64_t score(const float* values, double* work, std::span<double> scores) const {
    int64_t best = 0;
    if (linear_) {
      for (int64_t i = 0; i < width; ++i) scores[i] = static_cast<double>(values[i]) + rho_[0];
      best = best_class(scores);
    } else if (classes_) {
      best = compare_pairs(values, work, scores);
    } else {
      scores[0] = weighted_sum(values, 0, 0, vector_count) + rho_[0];
    }
    if (one_class_) scores[0] = scores[0] > 0 ? 1 : -1;
    if (classes_ == 2 && !linear_ && slopes_.empty()) {
      score_both_classes(transform_, scores[0], transform_ != PostTransform::none, scores);
    } else if (classes_) {  // ONNX Runtime transforms no regressor's score
      transform_scores(transform_, scores);
    }
    return best;
  }

  int64_t vector_count;
  int64_t width;  // the scores of a row

 private:
  void check_coefficients(int64_t pairs) const {
    if (classes_) {
      check(classes_ >= 2 && std::ssize(starts_) == classes_ + 1,
            "vectors_per_class has {} entries for {} classes", starts_.size() - 1, classes_);
    }
    const int64_t wanted = checked_multiply(vector_count, classes_ ? classes_ - 1 : 1);
    check(std::ssize(coefficients_) == wanted, "there are {} coefficients, not {}", coefficients_.size(),
          wanted);
    check(slopes_.size() == offsets_.size() && (slopes_.empty() || std::ssize(slopes_) == pairs),
          "prob_a and prob_b need {} entries each, or none", pairs);
  }

  double weighted_sum(const float* values, int64_t row, int64_t begin, int64_t end) const {
    return products_.weighted_sum(values + begin, coefficients_.data() + row * vector_count + begin,
                                  end - begin);
  }

  /// Each pair of classes votes for one of the two. The scores are the pairs' decisions, or probabilities.
  int64_t compare_pairs(const float* values, double* work, std::span<double> scores) const {
    const std::span<double> votes(work, classes_);
    double* q = work + classes_;
    std::fill_n(work, slopes_.empty() ? classes_ : work_size(), 0);
    for (int64_t i = 0, pair = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j, ++pair) {
        const double decision = weighted_sum(values, j - 1, starts_[i], starts_[i + 1]) +
                                weighted_sum(values, i, starts_[j], starts_[j + 1]) + rho_[pair];
        ++votes[decision > 0 ? i : j];
        if (slopes_.empty()) {
          scores[pair] = decision;
          continue;
        }
        const double first =
            std::clamp(logistic(-(decision * slopes_[pair] + offsets_[pair])), 1e-7, 1 - 1e-7);
        q[i * classes_ + i] += (1 - first) * (1 - first);
        q[j * classes_ + j] += first * first;
        q[i * classes_ + j] = q[j * classes_ + i] = -first * (1 - first);
      }
    }
    const int64_t best = best_class(votes);
    if (!slopes_.empty()) couple(q, scores, work);
    return best;
  }

  const RowProductKernels& products_ = kernels<RowProductKernels>();
  int64_t classes_;  // 0 for a regressor
  KernelType kernel_;
  PostTransform transform_;
  bool one_class_;
  bool linear_;
  float gamma_ = 0, shift_ = 0, degree_ = 0;
  std::span<const float> vectors_, coefficients_, rho_, slopes_, offsets_;
  Shape starts_{0};  // of each class's vectors
};

struct SupportVectors {
  explicit SupportVectors(const Node& node) : panels(Machine(node, Dim::unknown()).panels()) {}

  Tensor panels;
};

void infer_machine(Inference& op) {
  const Dims matrix = feature_matrix(op);
  const Machine machine(op.node, matrix[1]);
  op.output_count() == 2 ? describe_classes(op, machine.width) : op.set_dims(0, {matrix[0], 1});
}

void bind_machine(Binding& op) {
  const Operand x = feature_rows(op, ElementType::f32);
  const int64_t rows = x.shape[0], features = x.shape[1];
  const Machine machine(op.node, features);
  const double products = static_cast<double>(rows) * static_cast<double>(machine.vector_count);
  const int64_t block = std::min<int64_t>(rows, 16), room = block * machine.padded_count();
  const int threads =
      op.threads_for(products * (1 + static_cast<double>(features) / 32) + 30 * static_cast<double>(rows),
                     ceil_div(rows, block));
  const Operand classes = op.temporary(ElementType::i64, {rows});
  op.step([machine, vectors = compiled<SupportVectors>(op), x = x.ref, rows, features, block, room, threads,
           classes = classes.ref, y = op.output_as(op.output_count() - 1, ElementType::f64).ref,
           kernel_values = op.temporary(ElementType::f32, {threads, room}).ref,
           work = op.temporary(ElementType::f64, {threads, machine.work_size()}).ref](Run& run) {
    run.parallel_for(threads, ceil_div(rows, block), [&](int64_t task, int worker) {
      const int64_t first = task * block, end = std::min(first + block, rows), stride = room / block;
      float* values = run.data<float>(kernel_values) + worker * room;
      machine.evaluate(values, run.data<float>(x) + first * features, end - first, features, vectors->panels);
      for (int64_t row = first; row < end; ++row, values += stride) {
        run.data<int64_t>(classes)[row] =
            machine.score(values, run.data<double>(work) + worker * machine.work_size(),
                          std::span(run.data<double>(y) + row * machine.width, machine.width));
      }
    });
  });
  if (op.output_count() == 2) emit_labels(op, classes);
}

}  // namespace

extern const Operator op_ml_SVMClassifier = {
    .name = "SVMClassifier",
    .domain = ml_domain,
    .inputs = "X:T1",
    .outputs = "Y:T2 Z:float",
    .types = "T1=float|double|int64|int32 T2=string|int64",
    .attributes =
        "classlabels_ints:ints? classlabels_strings:strings? coefficients:floats? kernel_params:floats? "
        "kernel_type:string=LINEAR post_transform:string=NONE prob_a:floats? prob_b:floats? rho:floats? "
        "support_vectors:floats? vectors_per_class:ints?",
    .infer = infer_machine,
    .bind = bind_machine,
    .prepare = prepare_as<SupportVectors>,
    .calls = "Gather",
};

extern const Operator op_ml_SVMRegressor = {
    .name = "SVMRegressor",
    .domain = ml_domain,
    .inputs = "X:T",
    .outputs = "Y:float",
    .types = "T=float|double|int64|int32",
    .attributes =
        "coefficients:floats? kernel_params:floats? kernel_type:string=LINEAR n_supports:int=0 "
        "one_class:int=0 "
        "post_transform:string=NONE rho:floats? support_vectors:floats?",
    .infer = infer_machine,
    .bind = bind_machine,
    .prepare = prepare_as<SupportVectors>,
};

}  // namespace lissom
