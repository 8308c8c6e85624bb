// Conv and ConvTranspose, and their fused forms. All write channels-last images.

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/features.h"
#include "ops/conv/filters.h"
#include "ops/conv/geometry.h"
#include "ops/gemm/plain_loops.h"

namespace lissom {
namespace {

using enum ElementType;

/// A tap of fewer channels than this is too short a loop, and worth a copy that lets taps merge.
constexpr int64_t few_channels = 8;

bool is_transposed(const Node& node) { return node.op->traits.family == Family::transposed_convolution; }
bool is_fused(const Node& node) { return node.domain == internal_domain; }
WindowUse use_of(const Node& node) {
  return is_transposed(node) ? WindowUse::transposed_convolution : WindowUse::convolution;
}

void infer_convolution(Inference& op) {
  const Node& node = op.node;
  const Dims &x = op.dims(0), &w = op.dims(1);
  check(x.size() >= 3, "the input must have rank 3 or more, not {}", x.size());
  check(w.size() == x.size(), "the weights must have the input's rank {}, not {}", x.size(), w.size());
  const int64_t groups = node.integer("group");
  check(groups >= 1, "group must be positive, not {}", groups);
  check(!w[0].known() || w[0].value() % groups == 0, "the {} filters do not divide into {} groups", w[0],
        groups);
  Dim inputs = w[1] * groups, outputs = w[0];
  if (is_transposed(node)) std::swap(inputs, outputs);
  check(may_equal(x[1], inputs), "the input has {} channels, but the weights need {}", x[1], inputs);

  Dims kernel(w.from(2));
  if (const std::span<const int64_t> declared = node.integers("kernel_shape"); !declared.empty()) {
    check(may_equal(kernel, to_dims(declared)), "kernel_shape is {}, but the weights have {}", declared,
          kernel);
    kernel = to_dims(declared);
  }
  Dims result = windowed_dims(node, use_of(node), x, outputs, kernel);
  if (is_fused(node)) {
    const bool has_weights = product(w) != Dim(0);
    if (!op.guard(kernel.size() <= max_grid_axes && has_weights) || !guard_fused(op, result, outputs)) return;
  } else if (op.has_input(2)) {
    check(may_equal(op.dims(2), Dims{outputs}), "the bias must have shape [{}], not {}", outputs, op.dims(2));
  }
  op.set_dims(0, std::move(result));
}

/// Only the image and a fused residual may be computed.
bool has_constant_filters(const Inference& op) {
  constexpr size_t residual = 4;
  for (size_t i = 1; i < op.input_count(); ++i) {
    if (op.has_input(i) && !op.node.inputs[i]->constant != (i == residual)) return false;
  }
  return true;
}

Footprint convolution_footprint(const Inference& op) {
  const Shape filters = *to_numbers(op.dims(1));
  return {window_of(op.node, WindowUse::convolution, *to_numbers(op.dims(0)), filters.from(2)),
          element_count(filters.from(1))};
}

constexpr Locality convolution_locality = {has_constant_filters, convolution_footprint};

std::shared_ptr<const void> prepare_convolution(Preparation& op) {
  const Tensor* weights = op.constant(1);
  if (!weights || !computes_in_f32(weights->type())) return nullptr;
  std::optional<Filters> filters = Filters::of(op.node, weights->shape(), is_transposed(op.node));
  return filters ? filters->prepare(op) : nullptr;
}

/// The binding of one convolution to the vector kernels.
class Convolution {
 public:
  Convolution(Binding& op, const Filters& filters, Weights weights, const Window& window)
      : op_(op), filters_(filters), window_(window), axes_(window), weights_(weights) {
    if (is_fused(op.node)) {
      epilogue_ = fused_epilogue(op);
      if (epilogue_.residual) epilogue_.residual = f32_pixels(op, epilogue_.residual);
    } else if (op.has_input(2)) {
      epilogue_.bias = op.input_as(2, f32);
    }
    x_ = op.converted(op.strided_input(0), f32);
    const bool takes_strides = op.type(0) == f32 && filters.method() != Filters::Method::depthwise;
    y_ = takes_strides ? op.aliased_output() : op.output_as(0, f32, channels_last_order(x_.rank()));
  }

  void bind_depthwise() {
    x_ = filters_.outputs() > 1 ? with_channels_repeated() : f32_pixels(op_, x_);
    DepthwiseShape shape{DepthwiseKind::weighted_sum, y_.shape[0], y_.shape[1], axes_.select(window_),
                         axes_.strides(x_)};
    if (epilogue_.residual) shape.residual_strides = axes_.strides(epilogue_.residual);
    emit_depthwise(op_, shape, x_.ref, weights_, y_.ref, epilogue_);
  }

  void bind_winograd() {
    x_ = f32_pixels(op_, x_);
    // The kernels see rows of pixels. A filter that lies along one axis lies along those rows.
    const bool is_line = filters_.method() == Filters::Method::winograd_line;
    const size_t across = is_line ? filters_.line_axis() : 1, down = 1 - across;
    const bool has_rows = window_.size() == 2;
    const auto strides = [&](const Operand& image) {
      if (!image) return ImageStrides{};
      return ImageStrides{image.strides[0], has_rows ? image.strides[2 + down] : 0,
                          image.strides[2 + across]};
    };
    const WindowAxis rows = has_rows ? window_[down] : WindowAxis{}, columns = window_[across];
    const WinogradShape shape{.batch = y_.shape[0],
                              .inputs = x_.shape[1],
                              .outputs = y_.shape[1],
                              .input_height = rows.input,
                              .input_width = columns.input,
                              .height = rows.output,
                              .width = columns.output,
                              .pad_top = rows.pad_begin,
                              .pad_left = columns.pad_begin,
                              .input_strides = strides(x_),
                              .out_strides = strides(y_),
                              .residual_strides = strides(epilogue_.residual),
                              .taps = rows.kernel * columns.kernel,
                              .dilation = columns.dilation,
                              .stride = columns.stride};
    const auto emit = is_line ? linked<emit_winograd<WinogradLine>>() : linked<emit_winograd<Winograd>>();
    emit(op_, shape, x_.ref, weights_, y_.ref, epilogue_);
  }

  void bind_direct() {
    const size_t axis = axes_.line_axis();
    WindowAxis& line = window_[axis];
    const int64_t channels = x_.shape[1];
    const bool has_adjacent_taps = filters_.groups() == 1 && line.kernel > 1 && line.dilation == 1;
    const int64_t padding = std::max(line.pad_begin, line.pad_end);
    const bool only_pads = padding > 0 && std::min(line.pad_begin, line.pad_end) >= 0;
    if (has_adjacent_taps && channels < few_channels && only_pads && padding <= line.kernel) pad_line();
    x_ = f32_pixels(op_, x_);

    GemmPart part = part_for(window_, y_, epilogue_.residual);
    if (has_adjacent_taps && line.pad_begin == 0 && line.pad_end == 0 && x_.strides[axis + 2] == channels) {
      // The taps along a line are consecutive in memory, and so they are one long tap.
      part.shape.depth *= line.kernel;
      line.kernel = 1;
      part.shape.taps = window_taps(axes_.select(window_), axes_.strides(x_));
    }
    if (filters_.skipper()) filters_.skipper()(part.shape);
    emit_gemm(op_, {&part, 1}, x_.ref, weights_, y_.ref, epilogue_);
  }

  /// Output pixels that lie a stride apart meet the same taps: each such phase is a direct convolution.
  void bind_transposed() {
    x_ = f32_pixels(op_, x_);
    const Shape zeros(window_.size());
    Shape phase = zeros, phases;
    for (const WindowAxis& axis : window_) phases.push_back(std::min(axis.stride, axis.output));
    std::vector<GemmPart> parts;
    do {
      parts.push_back(part_for_phase(phase));
    } while (advance_index(phase, zeros, phases));
    // A phase of few channels would fill only a few lanes of the activation's vectors.
    const bool activates_apart = y_.shape[1] < few_channels && !activates_in_registers(epilogue_.activation);
    const UnaryOperation activation =
        activates_apart ? std::exchange(epilogue_.activation, {}) : UnaryOperation{};
    emit_gemm(op_, parts, x_.ref, weights_, y_.ref, epilogue_);
    if (activates_apart) emit_activation(op_, activation, y_);
  }

 private:
  GemmPart part_for(const Window& window, const Operand& out, const Operand& residual) const {
    const GridWindow grid = axes_.select(window);
    GemmPart part;
    GemmShape& shape = part.shape;
    shape.grid = {out.shape[0], grid[0].output, grid[1].output, grid[2].output};
    shape.depth = filters_.inputs();
    shape.columns = filters_.outputs();
    shape.groups = filters_.groups();
    shape.taps = window_taps(grid, axes_.strides(x_));
    shape.a_steps = window_steps(grid, axes_.strides(x_));
    shape.out_steps = axes_.strides(out);
    part.out_offset = out.ref.offset - y_.ref.offset;
    if (residual) {
      shape.residual_steps = axes_.strides(residual);
      part.residual_offset = residual.ref.offset - epilogue_.residual.ref.offset;
    }
    return part;
  }

  /// For the output pixels from `phase` on.
  GemmPart part_for_phase(const Shape& phase) const {
    Window window;
    Shape first_tap;
    Operand out = y_, residual = epilogue_.residual;
    for (size_t i = 0; i < window_.size(); ++i) {
      const WindowAxis& axis = window_[i];
      // Input position n reaches output position n * stride + tap * dilation - pad_begin.
      const auto distance = [&](int64_t tap) { return phase[i] + axis.pad_begin - tap * axis.dilation; };
      int64_t tap = 0;
      while (tap < axis.kernel && distance(tap) % axis.stride != 0) ++tap;
      const int64_t period = filters_.tap_period(i), count = ceil_div(axis.output - phase[i], axis.stride);
      first_tap.push_back(tap);
      window.push_back({.input = axis.input,
                        .output = count,
                        .kernel = ceil_div(axis.kernel - tap, period),
                        .dilation = -axis.dilation / (axis.stride / period),
                        .pad_begin = tap < axis.kernel ? -distance(tap) / axis.stride : 0});
      const int64_t step = count > 1 ? axis.stride : 1;
      out = out.sliced(i + 2, phase[i], count, step);
      if (residual) residual = residual.sliced(i + 2, phase[i], count, step);
    }
    GemmPart part = part_for(window, out, residual);
    if (!part.shape.taps.empty()) part.b_offset = filters_.class_offset(first_tap);
    return part;
  }

  /// Copies the input into a channels-last image that holds the zeros at the ends of its lines.
  void pad_line() {
    const size_t axis = axes_.line_axis() + 2;
    WindowAxis& line = window_[axis - 2];
    Shape shape = x_.shape;
    shape[axis] += line.pad_begin + line.pad_end;
    const Operand padded = op_.temporary(f32, shape, channels_last_order(shape.size()));
    op_.copy(padded.sliced(axis, line.pad_begin, line.input), x_);
    const Operand zero = op_.scalar(0, f32);
    for (const Operand& edge : {padded.sliced(axis, 0, line.pad_begin),
                                padded.sliced(axis, shape[axis] - line.pad_end, line.pad_end)}) {
      op_.copy(edge, zero.expanded(edge.shape));
    }
    x_ = padded;
    line.input = shape[axis];
    line.pad_begin = line.pad_end = 0;
  }

  /// The input with one channel for each of the output's.
  Operand with_channels_repeated() {
    Shape shape = x_.shape;
    shape[1] = y_.shape[1];
    const Operand repeated = op_.temporary(f32, shape, channels_last_order(shape.size()));
    for (int64_t copy = 0; copy < filters_.outputs(); ++copy)
      op_.copy(repeated.sliced(1, copy, x_.shape[1], filters_.outputs()), x_);
    return repeated;
  }

  Binding& op_;
  const Filters& filters_;
  Window window_;
  GridAxes axes_;
  Weights weights_;
  EpilogueOperands epilogue_;
  Operand x_, y_;
};

void bind_convolution(Binding& op) {
  const bool transposed = is_transposed(op.node);
  const Window window = window_of(op.node, use_of(op.node), op.shape(0), op.shape(1).from(2));
  std::optional<Filters> filters = Filters::of(op.node, op.shape(1), transposed);
  if (!filters || !computes_in_f32(op.type(0))) return bind_plain_convolution(op, window, transposed);
  const Weights weights = filters->bind(op, window);
  Convolution convolution(op, *filters, weights, window);
  if (transposed) return convolution.bind_transposed();
  switch (filters->method()) {
    case Filters::Method::direct: return convolution.bind_direct();
    case Filters::Method::depthwise: return convolution.bind_depthwise();
    default: return convolution.bind_winograd();
  }
}

}  // namespace

#define WINDOW_ATTRIBUTES \
  "auto_pad:string=NOTSET dilations:ints? group:int=1 kernel_shape:ints? pads:ints? strides:ints?"
#define TRANSPOSE_ATTRIBUTES " output_padding:ints? output_shape:ints?"
#define FUSION_ATTRIBUTES " activation:int=0 alpha:float=0 beta:float=0"

extern const Operator op_Conv = {
    .name = "Conv",
    .versions = "1 11 22",
    .inputs = "X:T W:T B:T?",
    .outputs = "Y:T",
    .types = "T=floats",
    .attributes = WINDOW_ATTRIBUTES,
    .narrow_inputs = "W:constant",
    .infer = infer_convolution,
    .bind = bind_convolution,
    .prepare = prepare_convolution,
    .locality = &convolution_locality,
    .traits = {.family = Family::convolution},
};

extern const Operator op_FusedConv = {
    .name = "FusedConv",
    .domain = internal_domain,
    .inputs = "X:T W:T bias:T? scale:T? residual:T? shift:T?",
    .outputs = "Y:T",
    .types = "T=float",
    .attributes = WINDOW_ATTRIBUTES FUSION_ATTRIBUTES,
    .narrow_inputs = "W:constant",
    .infer = infer_convolution,
    .bind = bind_convolution,
    .prepare = prepare_convolution,
    .locality = &convolution_locality,
    .traits = {.family = Family::convolution},
};

extern const Operator op_ConvTranspose = {
    .name = "ConvTranspose",
    .versions = "1 11 22",
    .inputs = "X:T W:T B:T?",
    .outputs = "Y:T",
    .types = "T=floats",
    .attributes = WINDOW_ATTRIBUTES TRANSPOSE_ATTRIBUTES,
    .narrow_inputs = "W:constant",
    .infer = infer_convolution,
    .bind = bind_convolution,
    .prepare = prepare_convolution,
    .traits = {.family = Family::transposed_convolution},
};

extern const Operator op_FusedConvTranspose = {
    .name = "FusedConvTranspose",
    .domain = internal_domain,
    .inputs = "X:T W:T bias:T? scale:T? residual:T? shift:T?",
    .outputs = "Y:T",
    .types = "T=float",
    .attributes = WINDOW_ATTRIBUTES TRANSPOSE_ATTRIBUTES FUSION_ATTRIBUTES,
    .narrow_inputs = "W:constant",
    .infer = infer_convolution,
    .bind = bind_convolution,
    .prepare = prepare_convolution,
    .traits = {.family = Family::transposed_convolution},
};

}  // namespace lissom
