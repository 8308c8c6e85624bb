// Col2Im and MaxUnpool, which put the contents of windows back into an image.
#include <algorithm>
#include <cstring>

#include "kernels/reduce/accumulation.h"
#include "ops/image/sliding.h"
#include "ops/indexing/lookup.h"
#include "ops/indexing/scatter_slices.h"
#include "ops/shape/copy_batch.h"

namespace lissom {
namespace {

void infer_col2im(Inference& op) {
  check(op.rank(0) == 3, "the input must have rank 3, not {}", op.rank(0));
  const std::optional<Dims> image = op.read_dims(1), block = op.read_dims(2);
  if (!image || !block) return;
  check(image->size() == block->size(), "the image {} and the block {} must have equal ranks", *image,
        *block);
  const Sliding sliding(op.node, image->size());
  Dim blocks = 1;
  for (size_t axis = 0; axis < image->size(); ++axis) {
    blocks = blocks * sliding.places(axis, (*image)[axis], (*block)[axis]);
  }
  const Dims& x = op.dims(0);
  Dims dims{x[0], divide_exactly(x[1], product(*block))};
  check(may_equal(dims[1] * product(*block), x[1]), "{} rows are no multiple of the block {}", x[1], *block);
  check(may_equal(x[2], blocks), "the image has {} blocks, but the input has {}", blocks, x[2]);
  dims.append(*image);
  op.set_dims(0, std::move(dims));
}

/// The offsets of a strided array's elements, in row-major order.
Operand offsets_of(Binding& op, int64_t origin, const Shape& shape, const Shape& strides) {
  Tensor offsets(ElementType::i64, {element_count(shape)});
  int64_t next = 0;
  for (int64_t& offset : offsets.values<int64_t>()) offset = origin + offset_of(next++, shape, strides);
  return op.constant(offsets);
}

/// Adds up each plane of `sums` from `columns`, a line of blocks at a time.
void emit_line_sums(Binding& op, ScatterKernel add, const Operand& sums, Ref columns, int64_t origin,
                    Shape column, const Shape& strides) {
  const int64_t planes = sums.shape[0] * sums.shape[1], terms = element_count(column), length = column.back();
  column.pop_back();
  op.step([=, to = sums.ref, starts = offsets_of(op, origin, column, strides).ref,
           area = sums.size() / planes, size = static_cast<int64_t>(size_of(sums.type)),
           step = strides.back(),
           threads = op.threads_for(0.3 * static_cast<double>(planes * terms), planes)](Run& run) {
    run.parallel_for(threads, planes, [&](int64_t plane, int) {
      std::byte* const image = run.data(to) + plane * area * size;
      std::memset(image, 0, static_cast<size_t>(area * size));
      add({image, run.data(columns) + plane * terms * size, run.data<int64_t>(starts), terms / length, area,
           length, 1, step});
    });
  });
}

/// Adds every column into the padded image, and crops that.
void bind_col2im(Binding& op) {
  const Shape shape = op.output_shape(0);
  const size_t axes = shape.size() - 2;
  const Sliding sliding(op.node, axes);
  const auto added = [&](size_t side) { return std::max<int64_t>(sliding.pads[side], 0); };
  Shape padded = shape;
  Shape column = *op.read_integers(2);  // its axes: the place in the block, then the block's place
  for (size_t axis = 0; axis < axes; ++axis) {
    padded[2 + axis] = (Dim(shape[2 + axis]) + added(axis) + added(axes + axis)).value();
    column.push_back(sliding.places(axis, shape[2 + axis], column[axis]).value());
  }
  const Shape image_strides = dense_strides(padded);
  Shape strides(2 * axes);
  int64_t origin = 0;
  for (size_t axis = 0; axis < axes; ++axis) {
    origin += (added(axis) - sliding.pads[axis]) * image_strides[2 + axis];
    if (column[axis] > 1) strides[axis] = image_strides[2 + axis] * sliding.dilations[axis];
    if (column[axes + axis] > 1) strides[axes + axis] = image_strides[2 + axis] * sliding.strides[axis];
  }

  const int64_t planes = shape[0] * shape[1];
  const Operand columns = op.reshaped(op.input(0), {planes, element_count(column)});
  Operand image;
  if (const ScatterKernel add = scatter_kernel(columns.type, Reduction::sum)) {
    image = op.temporary(columns.type, padded);
    emit_line_sums(op, add, image, columns.ref, origin, column, strides);
  } else {
    const Operand zeros = zero_of(op, columns.type).expanded({planes, image_strides[1]});
    const Operand positions = offsets_of(op, origin, column, strides).expanded(columns.shape);
    image = op.reshaped(op.call("ScatterElements", {zeros, positions, columns},
                                {{"axis", 1}, {"reduction", std::string("add")}}),
                        padded);
  }
  for (size_t axis = 0; axis < axes; ++axis) image = image.sliced(2 + axis, added(axis), shape[2 + axis]);
  op.set_output(0, std::move(image));
}

void infer_max_unpool(Inference& op) {
  Dims dims = op.dims(0);
  const std::span<const int64_t> kernel = op.node.integers("kernel_shape");
  check(dims.size() == kernel.size() + 2, "the kernel {} does not suit an input of rank {}", kernel,
        dims.size());
  check(may_equal(op.dims(1), dims), "the indices must have the shape {}, not {}", dims, op.dims(1));
  const Sliding sliding(op.node, kernel.size());
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    check(kernel[axis] > 0, "the kernel {} must be positive", kernel);
    dims[2 + axis] = (dims[2 + axis] - 1) * sliding.strides[axis] + kernel[axis] - sliding.padded(axis, 0);
  }
  if (op.has_input(2)) dims = op.read_dims(2).value_or(unknown_dims(dims.size()));
  check(dims.size() == op.rank(0), "the output shape {} must have {} numbers", dims, op.rank(0));
  op.set_dims(0, std::move(dims));
}

void bind_max_unpool(Binding& op) {
  emit_scatter(op, zero_of(op, op.type(0)), op.input(1), op.strided_input(0), ScatterReduction::none);
}

}  // namespace

extern const Operator op_Col2Im = {
    .name = "Col2Im",
    .versions = "18",
    .inputs = "input:T image_shape:int64 block_shape:int64",
    .outputs = "output:T",
    .types = "T=numbers|bool|complex64|complex128",
    .attributes = "dilations:ints? pads:ints? strides:ints?",
    .infer = infer_col2im,
    .bind = bind_col2im,
    .calls = "ScatterElements",
};

extern const Operator op_MaxUnpool = {
    .name = "MaxUnpool",
    .versions = "9 11 22",
    .inputs = "X:T1 I:T2 output_shape:T2?",
    .outputs = "output:T1",
    .types = "T1=floats T2=int64",
    .attributes = "kernel_shape:ints pads:ints? strides:ints?",
    .infer = infer_max_unpool,
    .bind = bind_max_unpool,
};

}  // namespace lissom
