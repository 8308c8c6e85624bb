// Pad and CenterCropPad. A negative pad crops, before any padding is added.
#include <algorithm>

#include "ops/core/attributes/choice.h"
#include "ops/shape/axes.h"
#include "ops/shape/copy_batch.h"

namespace lissom {
namespace {

enum class PadMode { constant, reflect, edge, wrap };

PadMode pad_mode(const Node& node) { return choice<PadMode>(node, "mode", "constant reflect edge wrap"); }

/// The pads before each axis of the input, then those after each.
std::optional<Dims> read_pads(Inference& op) {
  const std::optional<Dims> given = op.has_input(1) ? op.read_dims(1) : to_dims(op.node.integers("pads"));
  const std::optional<Shape> listed = op.read_list("axes", 3);
  if (!given || !listed) return std::nullopt;
  const size_t rank = op.rank(0);
  const Shape axes = op.has_input(3) ? normalize_axes(*listed, rank) : all_axes(rank);
  check(given->size() == 2 * axes.size(), "the pads {} must be two for each of {} axes", *given, axes.size());
  Dims pads(2 * rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    pads[axes[i]] = (*given)[i];
    pads[rank + axes[i]] = (*given)[axes.size() + i];
  }
  return pads;
}

void infer_pad(Inference& op) {
  const PadMode mode = pad_mode(op.node);
  if (mode == PadMode::constant && op.has_input(2)) {
    check(may_be_at_most(product(op.dims(2)), 1), "the constant value has the shape {}", op.dims(2));
  }
  const std::optional<Dims> pads = read_pads(op);
  if (!pads) return op.set_dims(0, unknown_dims(op.rank(0)));
  Dims dims = op.dims(0);
  const size_t rank = dims.size();
  for (size_t axis = 0; axis < rank; ++axis) dims[axis] = dims[axis] + ((*pads)[axis] + (*pads)[rank + axis]);
  if (mode != PadMode::constant && std::ranges::none_of(dims, [](Dim size) { return may_equal(size, 0); })) {
    for (size_t axis = 0; axis < rank; ++axis) {
      const Dim kept = op.dims(0)[axis] + min((*pads)[axis], 0) + min((*pads)[rank + axis], 0);
      check(may_be_at_most(1, kept), "axis {} keeps no elements from which the mode '{}' could pad", axis,
            op.node.text("mode"));
    }
  }
  op.set_dims(0, std::move(dims));
}

/// Along an axis of `line`, continues its first `filled` positions to its end.
void continue_pattern(Binding& op, PadMode mode, const Operand& line, size_t axis, int64_t filled) {
  if (filled == 1) mode = PadMode::edge;
  // Each round may read what the last one wrote, so the length doubles.
  for (int64_t count = 0; filled < line.shape[axis]; filled += count) {
    count = line.shape[axis] - filled;
    if (mode != PadMode::edge) count = std::min(count, mode == PadMode::wrap ? filled : filled - 1);
    const int64_t start = mode == PadMode::wrap ? 0 : mode == PadMode::edge ? filled - 1 : filled - 2;
    const int64_t step = mode == PadMode::wrap ? 1 : mode == PadMode::edge ? 0 : -1;
    op.copy(line.sliced(axis, filled, count), line.sliced(axis, start, count, step));
  }
}

/// `before` has the pads before each axis; the output's shape implies those after. `value` may be omitted.
void bind_padded(Binding& op, PadMode mode, std::span<const int64_t> before, Operand value) {
  const Shape shape = op.output_shape(0);
  Operand kept = op.strided_input(0);
  const Shape order = kept.axis_order();
  Shape starts(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t cropped = -std::clamp<int64_t>(before[axis], -kept.shape[axis], 0);
    starts[axis] = std::clamp<int64_t>(before[axis], 0, shape[axis]);
    kept = kept.sliced(axis, cropped, std::min(kept.shape[axis] - cropped, shape[axis] - starts[axis]));
  }
  if (kept.shape == shape) return op.set_output(0, std::move(kept));

  const Operand output = op.output(0, order);
  // The output, narrowed to the kept elements on its `count` outermost axes.
  const auto narrowed = [&](size_t count) {
    Operand part = output;
    for (const int64_t axis : order.slice(0, count)) part = part.sliced(axis, starts[axis], kept.shape[axis]);
    return part;
  };
  CopyBatch batch;
  batch.add(narrowed(order.size()), kept);
  if (mode != PadMode::constant) batch.emit(op);
  if (mode == PadMode::constant)
    value = value && value.size() ? *value.reshaped({}) : zero_of(op, output.type);
  for (size_t i = order.size(); i-- > 0;) {
    const size_t axis = order[i];
    const int64_t start = starts[axis], count = kept.shape[axis], end = start + count;
    if (count == shape[axis]) continue;
    const Operand slab = narrowed(i);
    if (mode == PadMode::constant) {
      batch.add(slab.sliced(axis, 0, start), value);
      batch.add(slab.sliced(axis, end, shape[axis] - end), value);
    } else {
      continue_pattern(op, mode, slab.sliced(axis, end - 1, end, -1), axis, count);
      continue_pattern(op, mode, slab.sliced(axis, start, shape[axis] - start), axis, count);
    }
  }
  if (mode == PadMode::constant) batch.emit(op);
}

void bind_pad(Binding& op) {
  const Operand value =
      op.node.has("value") ? op.scalar(op.node.real("value"), op.type(0)) : op.strided_input(2);
  bind_padded(op, pad_mode(op.node), *to_numbers(*read_pads(op)), value);
}

void infer_center_crop_pad(Inference& op) {
  Dims dims = op.dims(0);
  const Shape axes =
      op.node.has("axes") ? normalize_axes(op.node.integers("axes"), dims.size()) : all_axes(dims.size());
  const Dims sizes = op.read_dims(1).value_or(unknown_dims(axes.size()));
  check(sizes.size() == axes.size() || sizes.size() == 1, "the shape {} must have a size for each of {} axes",
        sizes, axes.size());
  for (size_t i = 0; i < axes.size(); ++i) dims[axes[i]] = sizes[i % sizes.size()];
  op.set_dims(0, std::move(dims));
}

void bind_center_crop_pad(Binding& op) {
  Shape before = op.output_shape(0);
  for (size_t axis = 0; axis < before.size(); ++axis) before[axis] = (before[axis] - op.shape(0)[axis]) / 2;
  bind_padded(op, PadMode::constant, before, {});
}

}  // namespace

extern const Operator op_Pad = {
    .name = "Pad",
    .versions = "2 11 13 18 19 21 23 24 25",
    .inputs = "data:T pads:int64@11.. constant_value:T?@11.. axes:Tind?@18..",
    .outputs = "output:T",
    .types = "T=numbers@..10 T=tensors@11.. Tind=int32|int64@18..",
    .attributes = "mode:string=constant pads:ints@..10 value:float=0@..10",
    .infer = infer_pad,
    .bind = bind_pad,
    .traits = {.grows = true},
};

extern const Operator op_CenterCropPad = {
    .name = "CenterCropPad",
    .versions = "18",
    .inputs = "input_data:T shape:Tind",
    .outputs = "output_data:T",
    .types = "T=tensors Tind=int32|int64",
    .attributes = "axes:ints?",
    .infer = infer_center_crop_pad,
    .bind = bind_center_crop_pad,
};

}  // namespace lissom
