// Normalisation by channels, groups and norms. These are formulas over reductions, so they work in any
// layout.
#include <algorithm>
#include <cmath>

#include "ops/elementwise/formula.h"
#include "ops/reduction/reduce.h"

namespace lissom {
namespace {

using enum ElementType;

struct Moments {
  Term mean;
  Term variance;
};

Moments moments_of(Binding& binding, Term x, const AxisSet& axes) {
  Program& program = *x.program;
  const Term mean = program.read(average(binding, program.evaluate(x), axes));
  return {mean, program.read(average(binding, program.evaluate(apply(Unary::square, x - mean)), axes))};
}

/// An operand under another shape, in the type of `like`.
Term shaped(Binding& binding, const Operand& operand, const Shape& shape, Term like) {
  return like.program->convert(like.program->read(binding.reshaped(operand, shape)), like.type());
}

/// A parameter whose axes line up with the input's from the second on.
Term per_channel(Binding& binding, size_t input, Term like) {
  Shape shape = binding.shape(input);
  shape.resize(std::max<size_t>(binding.rank(0), 2) - 1, 1);
  return shaped(binding, binding.strided_input(input), shape, like);
}

/// The division happens once per channel, not per element.
Term standardized(Binding& binding, Term x, Moments moments, Term scale, Term bias) {
  const Term factor = scale / apply(Unary::sqrt, moments.variance + binding.node.real("epsilon"));
  return (x - moments.mean) * x.program->read(x.program->evaluate(factor)) + bias;
}

void check_channel_parameters(const Inference& op, const Dims& expected) {
  for (size_t i = 1; i < op.input_count(); ++i) {
    check(may_equal(op.dims(i), expected), "input {} must have the shape {}, not {}", i, expected,
          op.dims(i));
  }
}

/// Before opset 14, asking for the statistics means training.
bool is_training(const Inference& op) {
  if (op.node.has("training_mode")) return op.node.integer("training_mode") != 0;
  return op.has_output(1) || op.has_output(2) || op.has_output(3) || op.has_output(4);
}

void infer_batch_normalization(Inference& op) {
  const Dims& x = op.dims(0);
  check(!x.empty(), "the input must not be a scalar");
  const bool spatial = !op.node.has("spatial") || op.node.integer("spatial");
  check_channel_parameters(op, x.size() == 1 ? Dims{1} : Dims(x.slice(1, spatial ? 2 : x.size())));
  check(is_training(op) || !(op.has_output(1) || op.has_output(2)),
        "the running statistics need training_mode");
  same_shape(op);
  for (size_t i = 1; i < op.output_count(); ++i) op.set_dims(i, op.dims(3));
}

void bind_batch_normalization(Binding& binding) {
  Program program(binding);
  const Term x = program.input(0);
  Moments moments = {per_channel(binding, 3, x), per_channel(binding, 4, x)};
  if (is_training(binding)) {
    const size_t rank = binding.rank(0);
    AxisSet axes = axis_range(std::min(1 + binding.rank(1), rank), rank, rank);
    axes[0] = true;
    const Moments batch = moments_of(binding, x, axes);
    const double momentum = binding.node.real("momentum");
    // The output that ONNX calls the saved variance is the inverse deviation, as in Caffe2.
    const Term statistics[] = {moments.mean * momentum + batch.mean * (1 - momentum),
                               moments.variance * momentum + batch.variance * (1 - momentum), batch.mean,
                               power(batch.variance + binding.node.real("epsilon"), number(-0.5, x))};
    for (size_t i = 1; i < binding.output_count(); ++i) {
      if (!binding.has_output(i)) continue;
      const Operand result = program.evaluate(program.convert(statistics[i - 1], binding.output_type(i)));
      binding.set_output(i, binding.reshaped(result, binding.output_shape(i)));
    }
    moments = batch;
  }
  program.write_output(
      0, standardized(binding, x, moments, per_channel(binding, 1, x), per_channel(binding, 2, x)));
}

void check_has_channels(const Inference& op) {
  check(op.rank(0) >= 2, "the input must be [batch, channels, ...], not {}", op.dims(0));
}

void infer_instance_normalization(Inference& op) {
  check_has_channels(op);
  check_channel_parameters(op, {op.dims(0)[1]});
  same_shape(op);
}

void bind_instance_normalization(Binding& binding) {
  Program program(binding);
  const Term x = program.input(0);
  const Moments moments = moments_of(binding, x, axis_range(2, binding.rank(0), binding.rank(0)));
  program.write_output(
      0, standardized(binding, x, moments, per_channel(binding, 1, x), per_channel(binding, 2, x)));
}

/// Before opset 21, the scale and bias are per group.
void infer_group_normalization(Inference& op) {
  check_has_channels(op);
  const Dim channels = op.dims(0)[1];
  const int64_t groups = op.node.integer("num_groups");
  check(groups > 0 && (!channels.known() || channels.value() % groups == 0),
        "{} channels do not form {} equal groups", channels, groups);
  for (const size_t i : {1, 2}) {
    const Dim count = product(op.dims(i)), wanted = op.node.opset < 21 ? Dim(groups) : channels;
    check(may_equal(count, wanted) || count == 1, "input {} must have the shape [{}], not {}", i, wanted,
          op.dims(i));
  }
  same_shape(op);
}

void bind_group_normalization(Binding& binding) {
  const int64_t groups = binding.node.integer("num_groups");
  Shape grouped = binding.shape(0);
  grouped[1] /= groups;
  grouped.insert(1, groups);

  Program program(binding);
  const Term x = program.convert(program.read(binding.reshaped(binding.strided_input(0), grouped)),
                                 lane_type(binding.type(0)));
  const Moments moments = moments_of(binding, x, axis_range(2, grouped.size(), grouped.size()));
  const auto parameter = [&](size_t input) {
    const Operand& values = binding.strided_input(input);
    Shape shape(grouped.size() - 1, 1);
    shape[0] = std::min(groups, values.size());
    shape[1] = values.size() / shape[0];
    return shaped(binding, values, shape, x);
  };
  const Term y = standardized(binding, x, moments, parameter(1), parameter(2));
  binding.set_output(
      0, binding.reshaped(program.evaluate(program.convert(y, binding.type(0))), binding.shape(0)));
}

/// Those beyond the rank are left out, so that the default serves any input.
AxisSet listed_axes(const Inference& op) {
  Shape axes = op.node.has("axes") ? Shape(op.node.integers("axes")) : Shape{0, 2, 3};
  if (op.node.has("across_channels") && op.node.integer("across_channels")) axes.push_back(1);
  const int64_t rank = std::ssize(op.dims(0));
  AxisSet flags(op.rank(0), axes.empty());
  for (const int64_t axis : axes) {
    if (axis >= -rank && axis < rank) flags[normalize_axis(axis, op.rank(0))] = true;
  }
  return flags;
}

void bind_mean_variance_normalization(Binding& binding) {
  Program program(binding);
  const Term x = program.input(0);
  const Moments moments = moments_of(binding, x, listed_axes(binding));
  if (binding.node.has("normalize_variance") && !binding.node.integer("normalize_variance"))
    return program.write_output(0, x - moments.mean);
  const double epsilon = binding.node.has("epsilon") ? binding.node.real("epsilon") : 1e-9f;
  const Term deviation = program.read(program.evaluate(apply(Unary::sqrt, moments.variance) + epsilon));
  program.write_output(0, (x - moments.mean) / deviation);
}

void infer_lp_normalization(Inference& op) {
  const int64_t p = op.node.integer("p");
  check(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  normalize_axis(op.node.integer("axis"), op.rank(0));
  same_shape(op);
}

void bind_lp_normalization(Binding& binding) {
  const size_t axis = normalize_axis(binding.node.integer("axis"), binding.rank(0));
  const bool euclidean = binding.node.integer("p") == 2;
  Program program(binding);
  const Term x = program.input(0);
  const Operand terms = program.evaluate(apply(euclidean ? Unary::square : Unary::abs, x));
  const Term sum =
      program.read(reduce(binding, Reduction::sum, terms, axis_range(axis, axis + 1, binding.rank(0))));
  const Term norm =
      select(compare(Comparison::equal, sum, number(0, x)), number(HUGE_VAL, x),  // so that 0 comes out
             euclidean ? apply(Unary::sqrt, sum) : sum);
  program.write_output(0, x / program.read(program.evaluate(norm)));
}

void infer_lrn(Inference& op) {
  check_has_channels(op);
  check(op.node.integer("size") > 0, "size must be positive, not {}", op.node.integer("size"));
  same_shape(op);
}

/// Sums shifted views of the squares, which are padded with zero channels.
void bind_lrn(Binding& binding) {
  const Node& node = binding.node;
  const int64_t size = node.integer("size");
  const int64_t channels = binding.shape(0)[1];
  const int64_t before = std::min((size - 1) / 2, channels - 1);
  const int64_t after = std::min(size / 2, channels - 1);
  Program program(binding);
  const Term x = program.input(0);
  const Operand squares = program.evaluate(apply(Unary::square, x));
  Shape shape = squares.shape;
  shape[1] += before + after;
  const Operand padded = binding.temporary(x.type(), shape, squares.axis_order());
  binding.copy(padded, binding.scalar(0, x.type()).expanded(shape));
  binding.copy(padded.sliced(1, before, channels), squares);

  Term sum = program.read(padded.sliced(1, 0, channels));
  for (int64_t shift = 1; shift <= before + after; ++shift)
    sum = sum + program.read(padded.sliced(1, shift, channels));
  const Term base = sum * (node.real("alpha") / static_cast<double>(size)) + node.real("bias");
  const Term root = apply(Unary::sqrt, base);
  const double beta = node.real("beta");
  program.write_output(0,
                       x / (beta == 0.75 ? root * apply(Unary::sqrt, root) : power(base, number(beta, x))));
}

}  // namespace

extern const Operator op_BatchNormalization = {
    .name = "BatchNormalization",
    .versions = "1 6 7 9 14 15",
    .inputs =
        "X:T scale:T@..14 B:T@..14 scale:T1@15.. B:T1@15.. mean:T@..13 var:T@..13 "
        "input_mean:U@14..14 input_var:U@14..14 input_mean:T2@15.. input_var:T2@15..",
    .outputs =
        "Y:T mean:T?@..13 var:T?@..13 saved_mean:T?@..13 saved_var:T?@..13 "
        "running_mean:U?@14..14 running_var:U?@14..14 running_mean:T2?@15.. running_var:T2?@15..",
    .types = "T=floats U=floats@14..14 T1=floats@15.. T2=floats@15..",
    .attributes = "epsilon:float=1e-5 momentum:float=0.9 spatial:int=1@..8 training_mode:int=0@14..",
    .infer = infer_batch_normalization,
    .bind = bind_batch_normalization,
};

extern const Operator op_InstanceNormalization = {
    .name = "InstanceNormalization",
    .versions = "1 6 22",
    .inputs = "input:T scale:T B:T",
    .outputs = "output:T",
    .types = "T=floats",
    .attributes = "epsilon:float=1e-5",
    .infer = infer_instance_normalization,
    .bind = bind_instance_normalization,
};

extern const Operator op_GroupNormalization = {
    .name = "GroupNormalization",
    .versions = "18 21",
    .inputs = "X:T scale:T bias:T",
    .outputs = "Y:T",
    .types = "T=floats",
    .attributes = "epsilon:float=1e-5 num_groups:int stash_type:int=1@21..",
    .infer = infer_group_normalization,
    .bind = bind_group_normalization,
};

extern const Operator op_MeanVarianceNormalization = {
    .name = "MeanVarianceNormalization",
    .versions = "1 9 13 29",
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=floats",
    .attributes =
        "across_channels:flag=0@..8 normalize_variance:flag=1@..8 axes:ints=0,2,3@9.. "
        "epsilon:float=1e-9@29..",
    .infer = same_shape,
    .bind = bind_mean_variance_normalization,
};

extern const Operator op_LpNormalization = {
    .name = "LpNormalization",
    .versions = "1 22",
    .inputs = "input:T",
    .outputs = "output:T",
    .types = "T=floats",
    .attributes = "axis:int=-1 p:int=2",
    .infer = infer_lp_normalization,
    .bind = bind_lp_normalization,
};

extern const Operator op_LRN = {
    .name = "LRN",
    .versions = "1 13",
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=floats",
    .attributes = "alpha:float=0.0001 beta:float=0.75 bias:float=1 size:int",
    .infer = infer_lrn,
    .bind = bind_lrn,
};

}  // namespace lissom
