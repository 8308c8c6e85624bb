// Experimental operators that ONNX dropped at opset 10. Old converters wrote them, Core ML's above all.

#include "ops/attention/heads.h"
#include "ops/elementwise/formula.h"

namespace lissom {
namespace {

Term affine(const Node& node, Term x) { return x * node.real("alpha") + node.real("beta"); }
Term scaled(const Node& node, Term x) { return x * node.real("scale"); }

template <Unary function>
Term scaled_function(const Node& node, Term x) {
  return apply(function, x * node.real("beta")) * node.real("alpha");
}

[[gnu::noinline]] void bind_formula(Binding& op, Term formula(const Node&, Term)) {
  Program program(op);
  program.write_output(0, formula(op.node, program.input(0)));
}

template <Term formula(const Node&, Term)>
constexpr Operator experimental(const char* name, const char* input, const char* output,
                                const char* attributes) {
  return {.name = name,
          .versions = "1 10",
          .inputs = input,
          .outputs = output,
          .types = "T=floats",
          .attributes = attributes,
          .infer = same_shape,
          .bind = [](Binding& op) { bind_formula(op, formula); },
          .traits = {.family = Family::unary}};
}

void infer_image_scaler(Inference& op) {
  const Dim channels = dims_of_rank(op, 0, 4)[1];
  const int64_t count = std::ssize(op.node.reals("bias"));
  check(count == 0 || may_equal(channels, count), "there are {} biases for {} channels", count, channels);
  same_shape(op);
}

void bind_image_scaler(Binding& op) {
  Program program(op);
  Term y = scaled(op.node, program.input(0));
  if (const std::span<const float> bias = op.node.reals("bias"); !bias.empty()) {
    const Operand column = op.constant(Tensor::of<float>({std::ssize(bias), 1, 1}, bias));
    y = y + program.convert(program.read(column), y.type());
  }
  program.write_output(0, y);
}

// Crop's `border` is left, top, right and bottom. Its `scale`, if given, is the height and the width.

void infer_crop(Inference& op) {
  Dims dims = dims_of_rank(op, 0, 4);
  const std::span<const int64_t> border = op.node.integers("border"), size = op.node.integers("scale");
  check(border.size() == 4 && (size.empty() || size.size() == 2),
        "the border {} must have four numbers, and the scale {} two or none", border, size);
  for (const size_t axis : {2, 3}) {
    const Dim before = border[3 - axis], after = border[5 - axis], rest = dims[axis] - before;
    dims[axis] = size.empty() ? rest - after : size[axis - 2];
    check(may_be_at_most(0, before) && may_be_at_most(dims[axis], rest),
          "the border {} and the scale {} reach outside the image", border, size);
  }
  op.set_dims(0, std::move(dims));
}

void bind_crop(Binding& op) {
  const std::span<const int64_t> border = op.node.integers("border");
  const Shape shape = op.output_shape(0);
  op.set_output(0, op.strided_input(0).sliced(2, border[1], shape[2]).sliced(3, border[0], shape[3]));
}

}  // namespace

extern const Operator op_Affine =
    experimental<affine>("Affine", "X:T", "Y:T", "alpha:float=1 beta:float=0 *");
extern const Operator op_ParametricSoftplus = experimental<scaled_function<Unary::softplus>>(
    "ParametricSoftplus", "X:T", "Y:T", "alpha:float beta:float *");
extern const Operator op_Scale = experimental<scaled>("Scale", "input:T", "output:T", "scale:float=1 *");
extern const Operator op_ScaledTanh = experimental<scaled_function<Unary::tanh>>(
    "ScaledTanh", "input:T", "output:T", "alpha:float beta:float *");

extern const Operator op_ImageScaler = {
    .name = "ImageScaler",
    .versions = "1 10",
    .inputs = "input:T",
    .outputs = "output:T",
    .types = "T=floats",
    .attributes = "bias:floats? scale:float=1 *",
    .infer = infer_image_scaler,
    .bind = bind_image_scaler,
};

extern const Operator op_Crop = {
    .name = "Crop",
    .versions = "1 10",
    .inputs = "input:T",
    .outputs = "output:T",
    .types = "T=floats",
    .attributes = "border:ints scale:ints? *",
    .infer = infer_crop,
    .bind = bind_crop,
    .traits = {.cost = Cost::none},
};

}  // namespace lissom
