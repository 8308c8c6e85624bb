// DeformConv samples the input under each displaced kernel position, then multiplies by the weights.
#include <cmath>

#include "ops/image/interpolation.h"
#include "ops/image/sliding.h"

namespace lissom {
namespace {

void infer_deform_conv(Inference& op) {
  const Dims &x = op.dims(0), &w = op.dims(1);
  check(x.size() >= 3 && w.size() == x.size(), "weights of shape {} do not suit an input of shape {}", w, x);
  const int64_t groups = op.node.integer("group"), offset_groups = op.node.integer("offset_group");
  check(
      groups > 0 && may_equal(w[1] * groups, x[1]) && may_equal(divide_exactly(w[0], groups) * groups, w[0]),
      "weights of shape {} do not suit {} channels in {} groups", w, x[1], groups);
  check(offset_groups > 0 && may_equal(divide_exactly(x[1], offset_groups) * offset_groups, x[1]),
        "{} channels cannot form {} offset groups", x[1], offset_groups);
  const Dims kernel = w.from(2);
  check(!op.node.has("kernel_shape") || may_equal(to_dims(op.node.integers("kernel_shape")), kernel),
        "kernel_shape must be {}, as in the weights", kernel);

  const Sliding sliding(op.node, kernel.size());
  Dims dims{x[0], w[0]};
  for (size_t axis = 0; axis < kernel.size(); ++axis)
    dims.push_back(sliding.places(axis, x[2 + axis], kernel[axis]));
  op.set_dims(0, dims);
  if (op.has_input(3)) check(may_equal(op.dims(3), w.slice(0, 1)), "the bias must have the shape [{}]", w[0]);
  dims[1] = product(kernel) * offset_groups;
  if (op.has_input(4)) check(may_equal(op.dims(4), dims), "the mask must have the shape {}", dims);
  dims[1] = dims[1] * std::ssize(kernel);
  check(may_equal(op.dims(2), dims), "the offsets must have the shape {}", dims);
}

/// For each index into `shape` in row-major order and each axis, the index times the axis's factor.
std::vector<double> coordinates(std::span<const int64_t> shape, std::span<const int64_t> factors) {
  std::vector<double> all(static_cast<size_t>(element_count(Shape{element_count(shape), std::ssize(shape)})));
  for (size_t i = 0; i < all.size(); i += shape.size()) {
    auto rest = static_cast<int64_t>(i / shape.size());
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      all[i + axis] = static_cast<double>(rest % shape[axis]) * static_cast<double>(factors[axis]);
    }
  }
  return all;
}

/// Outside the axis, the input is zero.
void add_linear_axis(TapProduct& product, double x, int64_t size) {
  x = limited(x, -1, static_cast<double>(size));
  const auto below = static_cast<int64_t>(std::floor(x));
  const double fraction = x - static_cast<double>(below);
  const Sample taps[] = {{below, 1 - fraction}, {below + 1, fraction}};
  product.add_axis({taps + (below < 0), taps + std::min<int64_t>(size - below, fraction == 0 ? 1 : 2)}, size);
}

/// The samples as [batch and output pixel, kernel position, channel].
Operand emit_samples(Binding& op, ElementType type) {
  const Shape shape = op.output_shape(0);
  const Operand image =
      op.converted(op.arranged(op.strided_input(0), channels_last_order(shape.size())), type);
  const Sliding sliding(op.node, shape.size() - 2);
  const int64_t pixels = element_count(shape.from(2)), positions = element_count(op.shape(1).from(2));
  const int64_t channels = image.shape[1], groups = op.node.integer("offset_group");
  const Ref offsets = op.input_as(2, ElementType::f64).ref, mask = op.input_as(4, ElementType::f64).ref;
  Operand samples = op.temporary(type, {shape[0] * pixels, positions, channels});
  if (samples.size() == 0) return samples;
  op.step([=, to = samples.ref, rows = samples.shape[0], pads = sliding.pads,
           origins = coordinates(shape.from(2), sliding.strides),
           steps = coordinates(op.shape(1).from(2), sliding.dilations),
           threads = op.threads_for(static_cast<double>(samples.size()))](Run& run) {
    const PixelBlender blender(type, channels / groups);
    const std::span<const int64_t> sizes = image.shape.from(2);
    const int64_t axes = std::ssize(sizes), image_bytes = element_count(sizes) * groups * blender.bytes;
    run.parallel_ranges(threads, rows, 1, [&](int64_t begin, int64_t end, int) {
      TapProduct product;
      for (int64_t row = begin; row < end; ++row) {
        const int64_t batch = row / pixels, pixel = row % pixels;
        for (int64_t i = 0; i < positions * groups; ++i) {
          const int64_t position = i / groups, group = i % groups;
          const int64_t plane = (batch * groups + group) * positions + position;
          product.start(mask ? run.data<double>(mask)[plane * pixels + pixel] : 1);
          for (int64_t axis = 0; axis < axes; ++axis) {
            const double regular = origins[pixel * axes + axis] + steps[position * axes + axis] -
                                   static_cast<double>(pads[axis]);
            add_linear_axis(product,
                            regular + run.data<double>(offsets)[(plane * axes + axis) * pixels + pixel],
                            sizes[axis]);
          }
          blender(run.data(to) + (row * positions * groups + i) * blender.bytes,
                  run.data(image) + batch * image_bytes + group * blender.bytes, product.finish(channels));
        }
      }
    });
  });
  return samples;
}

void bind_deform_conv(Binding& op) {
  const ElementType type = blended_type(op.type(0));
  const Operand samples = emit_samples(op, type);
  const Shape shape = op.output_shape(0);
  const int64_t groups = op.node.integer("group"), rows = samples.shape[0], positions = samples.shape[1];
  const int64_t inputs = op.shape(1)[1], outputs = shape[1] / groups;
  const auto regrouped = [&](const Operand& x, const Shape& split, const Shape& order, const Shape& joined) {
    return op.reshaped(op.reshaped(x, split).transposed(order), joined);
  };
  const Operand left =
      regrouped(samples, {rows, positions, groups, inputs}, {2, 0, 1, 3}, {groups, rows, positions * inputs});
  const Operand right = regrouped(op.input_as(1, type), {groups, outputs, inputs, positions}, {0, 3, 2, 1},
                                  {groups, positions * inputs, outputs});
  Operand sums = op.call("MatMul", {left, right});
  if (op.has_input(3)) sums = op.call("Add", {sums, op.reshaped(op.input_as(3, type), {groups, 1, outputs})});
  const Operand result = regrouped(sums, {groups, shape[0], rows / shape[0], outputs}, {1, 0, 3, 2}, shape);
  op.set_output(0, op.converted(result, op.type(0)));
}

}  // namespace

extern const Operator op_DeformConv = {
    .name = "DeformConv",
    .versions = "19 22",
    .inputs = "X:T W:T offset:T B:T? mask:T?",
    .outputs = "Y:T",
    .types = "T=floats",
    .attributes =
        "dilations:ints? group:int=1 kernel_shape:ints? offset_group:int=1 pads:ints? strides:ints?",
    .infer = infer_deform_conv,
    .bind = bind_deform_conv,
    .calls = "MatMul Add",
};

}  // namespace lissom
