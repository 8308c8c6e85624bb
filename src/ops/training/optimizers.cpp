// One step of an optimiser. After the rate and the count of updates come n tensors, their n gradients, and n
// of each kind of state; the outputs are the new tensors and states.
#include <cmath>

#include "ops/core/attributes/choice.h"
#include "ops/elementwise/formula.h"

namespace lissom {
namespace {

constexpr size_t first_tensor = 2;

void infer_optimizer(Inference& op, size_t state_count) {
  const size_t count = (op.input_count() - first_tensor) / (2 + state_count);
  check(op.input_count() == first_tensor + count * (2 + state_count) &&
            op.output_count() == count * (1 + state_count),
        "each tensor needs {} inputs and {} outputs", 2 + state_count, 1 + state_count);
  for (size_t i = 0; i < first_tensor; ++i)
    check(may_equal(product(op.dims(i)), 1), "input {} must have one element, not the shape {}", i,
          op.dims(i));
  for (size_t i = 0; i < count; ++i) {
    const size_t x = first_tensor + i;
    const Dims gradient = broadcast(op.dims(x), op.dims(x + count));
    Dims all = gradient;
    for (size_t state = 1; state <= state_count; ++state) {
      const size_t input = x + (1 + state) * count;
      op.set_type(i + state * count, op.type(input));
      op.set_dims(i + state * count, broadcast(gradient, op.dims(input)));
      all = broadcast(all, op.dims(input));
    }
    op.set_type(i, op.type(x));
    op.set_dims(i, std::move(all));
  }
}

void infer_with_one_state(Inference& op) { infer_optimizer(op, 1); }
void infer_with_two_states(Inference& op) { infer_optimizer(op, 2); }

/// A number that follows from the rate and the count of updates, which change with every run.
Operand scheduled(Binding& op, double (*schedule)(const Node&, double rate, double updates)) {
  Operand number = op.temporary(ElementType::f64, {});
  op.step([rate = op.input_as(0, ElementType::f64).ref, updates = op.input(1).ref, y = number.ref, schedule,
           node = &op.node](Run& run) {
    *run.data<double>(y) =
        schedule(*node, *run.data<double>(rate), static_cast<double>(*run.data<int64_t>(updates)));
  });
  return number;
}

/// The formula for one tensor, in that tensor's type.
class Update {
 public:
  Update(Binding& op, size_t tensor, size_t count)
      : op_(op), program_(op), tensor_(tensor), count_(count), x(program_.input(first_tensor + tensor)) {}

  Term read(const Operand& operand) { return program_.convert(program_.read(operand), x.type()); }
  Term gradient() { return x * op_.node.real("norm_coefficient") + input(1); }
  Term state(size_t i) { return input(2 + i); }
  Term set_state(size_t i, Term value) { return write(1 + i, value); }
  void set_tensor(Term value) { write(0, value); }

 private:
  Term input(size_t group) { return read(op_.strided_input(first_tensor + tensor_ + group * count_)); }
  Term write(size_t group, Term value) {
    const size_t output = tensor_ + group * count_;
    const Operand result = program_.evaluate(value);
    if (op_.has_output(output)) op_.set_output(output, op_.converted(result, op_.output_type(output)));
    return program_.read(result);
  }

  Binding& op_;
  Program program_;
  size_t tensor_;
  size_t count_;

 public:
  const Term x;
};

void bind_adagrad(Binding& op) {
  const Operand rate = scheduled(op, [](const Node& node, double initial, double updates) {
    return initial / (1 + updates * node.real("decay_factor"));
  });
  for (size_t i = 0, count = op.output_count() / 2; i < count; ++i) {
    Update update(op, i, count);
    const Term gradient = update.gradient();
    const Term squares = update.set_state(0, update.state(0) + gradient * gradient);
    update.set_tensor(update.x -
                      update.read(rate) * gradient / (apply(Unary::sqrt, squares) + op.node.real("epsilon")));
  }
}

void bind_adam(Binding& op) {
  const Operand rate = scheduled(op, [](const Node& node, double initial, double updates) {
    const double alpha = node.real("alpha"), beta = node.real("beta");
    return updates > 0 ? initial * std::sqrt(1 - std::pow(beta, updates)) / (1 - std::pow(alpha, updates))
                       : initial;
  });
  const double alpha = op.node.real("alpha"), beta = op.node.real("beta");
  for (size_t i = 0, count = op.output_count() / 3; i < count; ++i) {
    Update update(op, i, count);
    const Term gradient = update.gradient();
    const Term mean = update.set_state(0, update.state(0) * alpha + gradient * (1 - alpha));
    const Term squares = update.set_state(1, update.state(1) * beta + gradient * gradient * (1 - beta));
    const Term change = update.read(rate) * (mean / (apply(Unary::sqrt, squares) + op.node.real("epsilon")));
    update.set_tensor((update.x - change) * (1.0 - op.node.real("norm_coefficient_post")));
  }
}

void bind_momentum(Binding& op) {
  const bool nesterov = choice_index(op.node, "mode", "standard nesterov") == 1;
  const Operand rate = scheduled(op, [](const Node&, double initial, double) { return initial; });
  const Operand beta = scheduled(
      op, [](const Node& node, double, double updates) { return updates > 0 ? node.real("beta") : 1.0; });
  const double alpha = op.node.real("alpha");
  for (size_t i = 0, count = op.output_count() / 2; i < count; ++i) {
    Update update(op, i, count);
    const Term gradient = update.gradient();
    const Term momentum = update.set_state(0, update.state(0) * alpha + update.read(beta) * gradient);
    update.set_tensor(update.x - update.read(rate) * (nesterov ? gradient + momentum * alpha : momentum));
  }
}

constexpr Operator optimizer(const char* name, const char* attributes, void (*infer)(Inference&),
                             void (*bind)(Binding&)) {
  return {.name = name,
          .domain = "ai.onnx.preview.training",
          .inputs = "R:T1 T:T2 inputs:T3+",
          .outputs = "outputs:T3+",
          .types = "T1=float|double T2=int64 T3~float|double",
          .attributes = attributes,
          .infer = infer,
          .bind = bind};
}

}  // namespace

extern const Operator op_training_Adagrad =
    optimizer("Adagrad", "decay_factor:float=0 epsilon:float=1e-6 norm_coefficient:float=0",
              infer_with_one_state, bind_adagrad);

extern const Operator op_training_Adam = optimizer("Adam",
                                                   "alpha:float=0.9 beta:float=0.999 epsilon:float=1e-6 "
                                                   "norm_coefficient:float=0 norm_coefficient_post:float=0",
                                                   infer_with_two_states, bind_adam);

extern const Operator op_training_Momentum =
    optimizer("Momentum", "alpha:float beta:float mode:string norm_coefficient:float", infer_with_one_state,
              bind_momentum);

}  // namespace lissom
