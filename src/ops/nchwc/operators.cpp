// The operators of com.microsoft.nchwc. Each copies its operands out of the blocked layout and its result
// back in, so they run only where passes/lower/unblock.cpp cannot replace them, as when a caller feeds
// blocked data.

#include <algorithm>

#include "ops/attention/heads.h"
#include "ops/core/attributes/choice.h"
#include "ops/gemm/steps.h"
#include "ops/nchwc/layout.h"

namespace lissom {

extern const Operator op_AveragePool, op_GlobalAveragePool, op_ms_FusedConv;

namespace {

const Dims& blocked_dims(const Inference& op) {
  const Dims& dims = dims_of_rank(op, 0, 4);
  const int64_t block = block_size(op.node);
  check(!dims[1].known() || dims[1].value() % block == 0, "{} channels do not fill blocks of {}", dims[1],
        block);
  return dims;
}

Dim in_whole_blocks(Dim channels, int64_t block) { return (channels + (block - 1)) / block * block; }

void infer_reorder_input(Inference& op) {
  Dims dims = dims_of_rank(op, 0, 4);
  if (is_set(op.node, "channels_last")) dims = {dims[0], dims[3], dims[1], dims[2]};
  dims[1] = in_whole_blocks(dims[1], block_size(op.node));
  op.set_dims(0, std::move(dims));
}

void infer_reorder_output(Inference& op) {
  Dims dims = dims_of_rank(op, 0, 4);
  const int64_t channels = op.node.integer("channels"), block = block_size(op.node);
  check(channels > 0 && may_equal(dims[1], in_whole_blocks(channels, block)),
        "{} channels are not {} padded to blocks of {}", dims[1], channels, block);
  dims.erase(1);
  dims.insert(is_set(op.node, "channels_last") ? 3 : 1, channels);
  op.set_dims(0, std::move(dims));
}

void infer_blocked_conv(Inference& op) {
  op_ms_FusedConv.infer(op);
  if (const std::optional<Shape> filters = to_numbers(op.dims(1))) filter_blocking(op.node, *filters);
}

template <const Operator& plain>
void infer_blocked_pool(Inference& op) {
  blocked_dims(op);
  plain.infer(op);
}

void infer_upsample(Inference& op) {
  Dims dims = blocked_dims(op);
  const std::span<const int64_t> scales = op.node.integers("scales");
  // A larger scale would not survive as the float that Resize takes.
  const auto fits = [](int64_t scale) { return scale >= 1 && scale <= 1 << 24; };
  check(scales.size() == 4 && scales[0] == 1 && scales[1] == 1 && fits(scales[2]) && fits(scales[3]),
        "the scales {} must be 1, 1 and two positive factors", scales);
  const bool is_linear = choice_index(op.node, "mode", "nearest linear") == 1;
  choice_index(op.node, "coordinate_transformation_mode",
               is_linear ? "asymmetric align_corners half_pixel" : "asymmetric");
  for (const size_t axis : {2, 3}) dims[axis] = dims[axis] * scales[axis];
  op.set_dims(0, std::move(dims));
}

/// The same shape, with the elements taken in the order in which `order` runs through the axes of `split`.
Operand reordered(Binding& op, const Operand& x, const Shape& split, const Shape& order) {
  return op.reshaped(op.reshaped(x, split).transposed(order), x.shape);
}

Operand unblocked(Binding& op, const Operand& x, ChannelBlocks blocking) {
  if (!x) return x;
  const auto [outer, inner] = blocking;
  return reordered(op, x, {x.shape[0] / outer, x.shape[1] / inner, x.shape[2] * x.shape[3], inner, outer},
                   {0, 4, 1, 3, 2});
}

void bind_blocked(Binding& op) {
  using enum PlainForm::Source;
  const int64_t block = block_size(op.node);
  const Shape& filter_shape = op.strided_input(1).shape;
  PlainForm form(op.node, filter_shape);
  std::vector<Operand> arguments;
  for (const auto [source, position] : form.inputs) {
    const Operand& x = op.strided_input(position);
    arguments.push_back(source == as_it_is  ? x
                        : source == image   ? unblocked(op, x, {.inner = block})
                        : source == filters ? unblocked(op, x, filter_blocking(op.node, filter_shape))
                        : source == scales  ? op.constant(form.scales)
                                            : Operand());
  }
  const Operand y = op.call(form.type, arguments, std::move(form.attributes), 1)[0];
  if (op.node.type == "ReorderOutput") return op.set_output(0, y);
  op.set_output(
      0, reordered(op, y, {y.shape[0], y.shape[1] / block, block, y.shape[2] * y.shape[3]}, {0, 1, 3, 2}));
}

void bind_reorder_input(Binding& op) {
  if (!is_plain_form(op.node)) return bind_blocked(op);
  Operand x = op.strided_input(0);
  if (is_set(op.node, "channels_last")) x = x.transposed(Shape{0, 3, 1, 2});
  const Shape pads{0, 0, 0, 0, 0, op.output_shape(0)[1] - x.shape[1], 0, 0};
  op.set_output(0, op.call("Pad", {x, op.constant(Tensor::of<int64_t>({8}, pads))}));
}

void bind_reorder_output(Binding& op) {
  if (!is_plain_form(op.node)) return bind_blocked(op);
  const Operand y = op.strided_input(0).sliced(1, 0, op.node.integer("channels"));
  op.set_output(0, is_set(op.node, "channels_last") ? y.transposed(channels_last_order(4)) : y);
}

void bind_average_pool(Binding& op) { is_plain_form(op.node) ? op_AveragePool.bind(op) : bind_blocked(op); }

constexpr Operator blocked(const char* name, const char* attributes, void infer(Inference&),
                           const char* calls, void bind(Binding&) = bind_blocked,
                           const char* inputs = "X:T") {
  return {.name = name,
          .domain = nchwc_domain,
          .inputs = inputs,
          .outputs = "Y:T",
          .types = "T=float",
          .attributes = attributes,
          .infer = infer,
          .bind = bind,
          .calls = calls};
}

}  // namespace

#define WINDOW "auto_pad:string=NOTSET dilations:ints? pads:ints? strides:ints? "

extern const Operator op_nchwc_ReorderInput =
    blocked("ReorderInput", "channels_last:int=0", infer_reorder_input,
            "com.microsoft.nchwc::ReorderInput Pad", bind_reorder_input);
extern const Operator op_nchwc_ReorderOutput =
    blocked("ReorderOutput", "channels:int=0 channels_last:int=0", infer_reorder_output,
            "com.microsoft.nchwc::ReorderOutput", bind_reorder_output);
extern const Operator op_nchwc_Conv =
    blocked("Conv", WINDOW "activation:string? activation_params:floats? group:int=1 kernel_shape:ints?",
            infer_blocked_conv, "lissom::FusedConv", bind_blocked, "X:T W:T B:T? Sum:T?");
extern const Operator op_nchwc_AveragePool =
    blocked("AveragePool", WINDOW "ceil_mode:int=0 count_include_pad:int=0 kernel_shape:ints",
            infer_blocked_pool<op_AveragePool>, "com.microsoft.nchwc::AveragePool", bind_average_pool);
extern const Operator op_nchwc_MaxPool =
    blocked("MaxPool", WINDOW "ceil_mode:int=0 kernel_shape:ints storage_order:int=0",
            infer_blocked_pool<op_AveragePool>, "MaxPool");
extern const Operator op_nchwc_GlobalAveragePool =
    blocked("GlobalAveragePool", "", infer_blocked_pool<op_GlobalAveragePool>, "GlobalAveragePool");
extern const Operator op_nchwc_GlobalMaxPool =
    blocked("GlobalMaxPool", "", infer_blocked_pool<op_GlobalAveragePool>, "GlobalMaxPool");
extern const Operator op_nchwc_Upsample =
    blocked("Upsample", "coordinate_transformation_mode:string=asymmetric mode:string=nearest scales:ints",
            infer_upsample, "Resize");

#undef WINDOW

}  // namespace lissom
