// The convolutions of 8-bit operands. All write channels-last images.

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "kernels/conv/int8_depthwise.h"
#include "kernels/quantize/int8_elementwise.h"
#include "ops/conv/geometry.h"
#include "ops/gemm/steps.h"
#include "ops/quantized/channel_layout.h"
#include "ops/quantized/fused_form.h"
#include "ops/quantized/terms.h"

namespace lissom {
namespace {

using enum ElementType;

/// The most products of two centred bytes whose sum f32 holds exactly.
constexpr int64_t exact_in_f32 = (1 << 24) / (255 * 255);

size_t weights_input(const Node& node) { return node.type == "QLinearConv" ? 3 : 1; }

/// The order in which the input's axes make an image [batch, channels, ...].
Shape image_axes(const Node& node, size_t rank) {
  Shape axes = channels_first_order(rank);
  if (!is_set(node, "channels_last")) std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void infer_convolution(Inference& op, std::initializer_list<size_t> by_filter) {
  const Node& node = op.node;
  const Dims& w = op.dims(weights_input(node));
  check(op.rank(0) >= 3, "the input must have rank 3 or more, not {}", op.rank(0));
  Dims x;
  for (const int64_t axis : image_axes(node, op.rank(0))) x.push_back(op.dims(0)[axis]);
  check(w.size() == x.size(), "the weights must have the input's rank {}, not {}", x.size(), w.size());
  const int64_t groups = node.integer("group");
  check(groups >= 1, "group must be positive, not {}", groups);
  check(!w[0].known() || w[0].value() % groups == 0, "the {} filters do not divide into {} groups", w[0],
        groups);
  check(may_equal(x[1], w[1] * groups), "the input has {} channels, but the weights need {}", x[1],
        w[1] * groups);
  Dims kernel(w.from(2));
  if (const std::span<const int64_t> declared = node.integers("kernel_shape"); !declared.empty()) {
    check(may_equal(kernel, to_dims(declared)), "kernel_shape is {}, but the weights have {}", declared,
          kernel);
    kernel = to_dims(declared);
  }
  for (const size_t input : by_filter) {
    if (!op.has_input(input)) continue;
    check(may_equal(product(op.dims(input)), 1) || may_equal(op.dims(input), Dims{w[0]}),
          "{} must have one element or the shape [{}], not {}", input_name(op, input), w[0], op.dims(input));
  }
  Dims result = windowed_dims(node, WindowUse::convolution, x, w[0], kernel);
  if (is_set(node, "channels_last")) std::rotate(result.begin() + 1, result.begin() + 2, result.end());
  op.set_dims(0, std::move(result));
}

/// Whether the depthwise kernel takes these weights. It keeps all that a line of pixels reads, so that must
/// be short.
bool suits_depthwise(const Node& node, const Shape& w) {
  const auto is_short = [](int64_t step) { return step <= 256; };
  return (w.size() == 3 || w.size() == 4) && w[0] > 1 && w[0] == node.integer("group") && w[1] == 1 &&
         element_count(w) > 0 && std::ranges::all_of(node.integers("strides"), is_short) &&
         std::ranges::all_of(node.integers("dilations"), is_short);
}

/// Whether the GEMM takes these weights. Where each filter reads one channel it is slower than f32, so
/// it serves only the fused operators, which have no other way.
bool suits_gemm(const Node& node, const Shape& w) {
  const int64_t groups = node.integer("group");
  if (w.size() < 3 || w.size() > 2 + max_grid_axes || element_count(w) == 0 || groups < 1 ||
      w[0] % groups != 0 || suits_depthwise(node, w))
    return false;
  return groups == 1 || w[1] > 1 || element_count(w.from(2)) > exact_in_f32 || node.domain == internal_domain;
}

std::shared_ptr<const void> prepare_depthwise(Preparation& op, size_t input, const Tensor& w) {
  const Isa isa = active_isa();
  const Shape& shape = w.shape();
  const ByteFilters filters{static_cast<const uint8_t*>(w.data()), w.type() == i8, shape[0],
                            shape.size() == 4 ? shape[2] : 1, shape.back()};
  return op.pack(input, format_text("depthwise quads {}", name_of(isa)), packed_depthwise_bytes(isa, filters),
                 [&](void* packed) { pack_depthwise(isa, static_cast<std::byte*>(packed), filters); });
}

/// For the GEMM, packs a matrix [taps * inputs, outputs] for each group.
std::shared_ptr<const void> prepare_filters(Preparation& op) {
  const size_t input = weights_input(op.node);
  const Tensor* w = op.constant(input);
  if (!w || !is_byte(w->type())) return nullptr;
  if (suits_depthwise(op.node, w->shape())) return prepare_depthwise(op, input, *w);
  if (!suits_gemm(op.node, w->shape())) return nullptr;
  const int64_t groups = op.node.integer("group"), outputs = w->shape()[0] / groups, inputs = w->shape()[1];
  const int64_t taps = element_count(w->shape().from(2)), depth = taps * inputs;
  const MicroKernel& kernel = int8_packer();
  const int64_t bytes = kernel.packed_bytes(depth, outputs);
  const std::string layout = format_text("filters {} {} {}", name_of(kernel.isa), kernel.layout, groups);
  return op.pack(input, layout, checked_multiply(groups, bytes), [&](void* packed) {
    for (int64_t group = 0; group < groups; ++group) {
      const uint8_t* filters = static_cast<const uint8_t*>(w->data()) + group * outputs * depth;
      kernel.pack(static_cast<std::byte*>(packed) + group * bytes,
                  {{filters, 1, depth}, w->type(), inputs, outputs, taps});
    }
  });
}

/// A channels-last copy of an image.
Operand as_pixels(Binding& op, const Operand& image) {
  const Shape order = channels_last_order(image.rank());
  if (image.shape[1] != 3 || !image.contiguous()) return op.arranged(image, order);
  Operand pixels = op.temporary(image.type, image.shape, order);
  op.step([target = pixels.ref, source = image.ref, size = image.size(),
           plane = element_count(image.shape.from(2)),
           interleave = kernels<Int8DepthwiseKernels>().interleave_colours](Run& run) {
    for (int64_t at = 0; at < size; at += 3 * plane)
      interleave(run.data<uint8_t>(target) + at, run.data<uint8_t>(source) + at, plane, plane);
  });
  return pixels;
}

void convolve_by_gemm(Binding& op, Operand x, const Operand& w, IntegerTerms terms, const Operand& y) {
  const Shape order = channels_last_order(x.rank());
  if (x.shape[1] > 1 && x.strides[1] != 1) x = as_pixels(op, x);
  const Window window = window_of(op.node, WindowUse::convolution, x.shape, w.shape.from(2));
  const GridAxes axes(window);
  const GridWindow grid = axes.select(window);
  const int64_t groups = op.node.integer("group"), outputs = w.shape[0] / groups;
  const int64_t residual_stride = arrange_residual(op, terms.residual, y, order);
  GemmShape shape{.grid = {y.shape[0], grid[0].output, grid[1].output, grid[2].output},
                  .depth = w.shape[1],
                  .columns = outputs,
                  .taps = window_taps(grid, axes.strides(x)),
                  .a_steps = window_steps(grid, axes.strides(x)),
                  .out_steps = {0, 0, 0, w.shape[0]},
                  .residual_steps = {0, 0, 0, residual_stride}};
  shape.batch.push_back({.count = groups,
                         .a_stride = w.shape[1],
                         .b_bytes = int8_packer().packed_bytes(shape.terms(), outputs),
                         .out_stride = outputs,
                         .residual_stride = outputs});
  IntegerWeights weights{op.prepared<std::byte>(), {}, w.type == i8};
  if (!weights.prepared) {
    const Operand filters = op.reshaped(w.transposed(order), {groups, outputs, shape.terms()});
    weights = pack_matrices(op, filters.transposed(Shape{0, 2, 1}));
  }
  emit_int8_gemm(op, std::move(shape), x, weights, terms, y);
}

void convolve_depthwise(Binding& op, Operand x, const Operand& w, IntegerTerms terms, const Operand& y) {
  const Shape order = channels_last_order(x.rank());
  const Window window = window_of(op.node, WindowUse::convolution, x.shape, w.shape.from(2));
  const GridAxes axes(window);
  const size_t line = axes.line_axis() + 2;
  if (x.strides[1] != 1 || (x.shape[line] > 1 && x.strides[line] != x.shape[1])) x = op.arranged(x, order);
  Int8DepthwiseShape shape{y.shape[0], y.shape[1], axes.select(window), axes.strides(x),
                           arrange_residual(op, terms.residual, y, order)};
  shape.input_strides[3] = shape.channels;  // even if a line has one pixel
  emit_int8_depthwise(op, shape, x, {op.prepared<std::byte>(), {}, w.type == i8}, terms, y);
}

/// Values for the filters, or a single one, followed by `ones` axes of size 1.
Operand along_filters(Binding& op, const Operand& values, size_t ones) {
  if (!values) return values;
  Shape shape(ones + 1, 1);
  shape[0] = values.size();
  return op.reshaped(values, shape);
}

/// Convolves the centred quantised values in a floating-point type that holds all their sums exactly.
Operand convolve_as_reals(Binding& op, const Operand& x, const Operand& w, const IntegerTerms& terms,
                          ElementType type) {
  const ElementType exact = w.shape[1] == 1 && element_count(w.shape.from(2)) <= exact_in_f32 ? f32 : f64;
  const auto centred = [&](const Operand& stored, const Operand& zero_point) {
    return op.converted(dequantize(op, stored, {op.scalar(1, f32), zero_point}), exact);
  };
  const Operand sums = op.call(
      "Conv",
      {centred(x, along_filters(op, terms.a_zero_point, 0)),
       centred(w, along_filters(op, terms.b_zero_point, w.rank() - 1)), op.converted(terms.bias, exact)},
      attributes_but_layout(op.node));
  if (type == i32) return op.converted(exact == f32 ? sums : op.converted(sums, i64), i32);
  Program scales(op), program(op);
  const auto read = [&](const Operand& values) {
    return scales.read(along_filters(op, values, w.rank() - 2));
  };
  const Operand scale = scales.evaluate(read(terms.a_scale) * read(terms.b_scale) / read(terms.y_scale));
  const Term real = program.convert(program.read(sums), f32) * program.read(scale);
  return program.evaluate(
      quantized(op, real, {op.scalar(1, f32), along_filters(op, terms.y_zero_point, 0)}, type));
}

void convolve(Binding& op, const IntegerTerms& terms) {
  const Shape axes = image_axes(op.node, op.rank(0)), order = channels_last_order(axes.size());
  const Operand x = op.strided_input(0).transposed(axes), &w = op.strided_input(weights_input(op.node));
  const bool channels_last = is_set(op.node, "channels_last");
  const bool by_depthwise = op.prepared<std::byte>() && suits_depthwise(op.node, w.shape);
  if (by_depthwise || suits_gemm(op.node, w.shape)) {
    return (by_depthwise ? convolve_depthwise : convolve_by_gemm)(
        op, x, w, terms, channels_last ? op.output(0).transposed(axes) : op.output(0, order));
  }
  const Operand y = convolve_as_reals(op, x, w, terms, op.output_type(0));
  op.set_output(0, channels_last ? y.transposed(order) : y);
}

void infer_conv_integer(Inference& op) {
  check_single(op, 2);
  infer_convolution(op, {3});
}

void bind_conv_integer(Binding& op) {
  convolve(op, {.a_zero_point = op.input(2), .b_zero_point = op.input(3)});
}

void infer_qlinear_conv(Inference& op) {
  check_per_tensor(op, 1);
  check_per_tensor(op, 6);
  infer_convolution(op, {4, 5});
  if (!op.has_input(8)) return;
  const Dim filters = op.dims(3)[0];
  check(may_equal(op.dims(8), Dims{filters}), "the bias must have shape [{}], not {}", filters, op.dims(8));
}

void bind_qlinear_conv(Binding& op) {
  convolve(op, {.a_zero_point = op.input(2),
                .a_scale = op.input(1),
                .b_zero_point = op.input(5),
                .b_scale = op.input(4),
                .y_zero_point = op.input(7),
                .y_scale = op.input(6),
                .bias = op.input(8),
                .fixed = {.requantize = kernels<Int8ElementwiseKernels>().requantize}});
}

// FusedConvInteger and QuantizedConv, whose filters, scales and biases are constants: one value, or a list.

void infer_fused_convolution(Inference& op) {
  check_single(op, fused_input::a_zero_point);
  infer_convolution(op, {fused_input::b_scale, fused_input::b_zero_point});
  guard_fused_integers(op);
  op.guard(!op.has_input(fused_input::bias) ||
           may_equal(op.dims(fused_input::bias), Dims{op.dims(fused_input::b)[0]}));
}

template <IntegerTerms (*terms_of)(Binding&)>
void bind_fused_convolution(Binding& op) {
  IntegerTerms terms = terms_of(op);
  for (Operand* values : {&terms.b_zero_point, &terms.b_scale, &terms.bias}) *values = op.arranged(*values);
  const Operand& w = op.strided_input(fused_input::b);
  (suits_depthwise(op.node, w.shape) ? convolve_depthwise : convolve_by_gemm)(
      op, op.strided_input(0), w, std::move(terms), op.output(0, channels_last_order(w.rank())));
}

constexpr const char* qlinear_inputs =
    "x:T1 x_scale:float x_zero_point:T1 w:T2 w_scale:float w_zero_point:T2 y_scale:float y_zero_point:T3 "
    "B:T4?";
constexpr const char* qlinear_types = "T1=int8|uint8 T2=int8|uint8 T3=int8|uint8 T4=int32";

}  // namespace

#define WINDOW_ATTRIBUTES \
  "auto_pad:string=NOTSET dilations:ints? group:int=1 kernel_shape:ints? pads:ints? strides:ints?"

extern const Operator op_ConvInteger = {
    .name = "ConvInteger",
    .versions = "10",
    .inputs = "x:T1 w:T2 x_zero_point:T1? w_zero_point:T2?",
    .outputs = "y:T3",
    .types = "T1=int8|uint8 T2=int8|uint8 T3=int32",
    .attributes = WINDOW_ATTRIBUTES,
    .infer = infer_conv_integer,
    .bind = bind_conv_integer,
    .prepare = prepare_filters,
    .calls = "Conv",
    .traits = {.family = Family::convolution},
};

extern const Operator op_QLinearConv = {
    .name = "QLinearConv",
    .versions = "10",
    .inputs = qlinear_inputs,
    .outputs = "y:T3",
    .types = qlinear_types,
    .attributes = WINDOW_ATTRIBUTES,
    .infer = infer_qlinear_conv,
    .bind = bind_qlinear_conv,
    .prepare = prepare_filters,
    .calls = "Conv",
    .traits = {.family = Family::convolution},
};

extern const Operator op_ms_QLinearConv = {
    .name = "QLinearConv",
    .domain = microsoft_domain,
    .inputs = qlinear_inputs,
    .outputs = "y:T3",
    .types = qlinear_types,
    .attributes = WINDOW_ATTRIBUTES " channels_last:int=0",
    .infer = infer_qlinear_conv,
    .bind = bind_qlinear_conv,
    .prepare = prepare_filters,
    .calls = "Conv",
    .traits = {.family = Family::convolution, .named_in_formulas = true},
};

extern const Operator op_FusedConvInteger = {
    .name = "FusedConvInteger",
    .domain = internal_domain,
    .inputs = fused_integer_inputs,
    .outputs = "Y:T",
    .types = fused_real_types,
    .attributes = WINDOW_ATTRIBUTES " " FUSED_REAL_ATTRIBUTES,
    .infer = infer_fused_convolution,
    .bind = bind_fused_convolution<real_result_terms>,
    .prepare = prepare_filters,
    .traits = {.family = Family::convolution},
};

extern const Operator op_QuantizedConv = {
    .name = "QuantizedConv",
    .domain = internal_domain,
    .inputs = fused_integer_inputs,
    .outputs = "Y:T",
    .types = fused_requantizing_types,
    .attributes = WINDOW_ATTRIBUTES " " REQUANTIZATION_ATTRIBUTES,
    .infer = infer_fused_convolution,
    .bind = bind_fused_convolution<requantizing_terms>,
    .prepare = prepare_filters,
    .traits = {.family = Family::convolution},
};

}  // namespace lissom
