// Compress, ReverseSequence and OneHot, in which one input says where the elements of another go.
#include <algorithm>
#include <cstring>

#include "ops/indexing/lookup.h"

namespace lissom {
namespace {

size_t compress_axis(const Inference& op) {
  return op.node.has("axis") ? normalize_axis(op.node.integer("axis"), op.rank(0)) : 0;
}

void infer_compress(Inference& op) {
  Dims dims = op.node.has("axis") ? op.dims(0) : Dims(1);
  dims[compress_axis(op)] = Dim::unknown();
  op.set_dims(0, std::move(dims));
}

void bind_compress(Binding& op) {
  Operand input = op.input(0);
  if (!op.node.has("axis")) input = op.reshaped(input, {input.size()});
  op.step([input, condition = op.input(1).ref, y = op.dynamic_output(0), axis = compress_axis(op),
           count = std::min(op.strided_input(1).size(), input.shape[compress_axis(op)])](Run& run) {
    const std::vector<int64_t> kept = set_positions(run.data<uint8_t>(condition), count);
    run.set_value(y, gathered(run.value(input).tensor(), axis, kept));
  });
}

void infer_reverse_sequence(Inference& op) {
  const int64_t batch_axis = op.node.integer("batch_axis"), time_axis = op.node.integer("time_axis");
  check((batch_axis == 0 || batch_axis == 1) && time_axis == 1 - batch_axis,
        "batch_axis and time_axis must be 0 and 1 in some order, not {} and {}", batch_axis, time_axis);
  check(op.rank(0) >= 2, "the input must have at least rank 2, not {}", op.rank(0));
  const Dims batches{op.dims(0)[batch_axis]};
  check(may_equal(op.dims(1), batches), "the lengths must have the shape {}, not {}", batches, op.dims(1));
  same_shape(op);
}

void bind_reverse_sequence(Binding& op) {
  const Shape& shape = op.shape(0);
  const Operand positions = op.temporary(ElementType::i64, shape.slice(0, 2));
  const int64_t time_axis = op.node.integer("time_axis");
  op.step([lengths = op.input(1).ref, to = positions.ref, steps = shape[time_axis],
           batches = shape[1 - time_axis], time_stride = positions.strides[time_axis],
           batch_stride = positions.strides[1 - time_axis]](Run& run) {
    for (int64_t batch = 0; batch < batches; ++batch) {
      const int64_t length = run.data<int64_t>(lengths)[batch], start = batch * batch_stride;
      check(length >= 0 && length <= steps, "the length {} is outside the range [0, {}]", length, steps);
      for (int64_t t = 0; t < steps; ++t) {
        run.data<int64_t>(to)[start + t * time_stride] =
            start + (t < length ? length - 1 - t : t) * time_stride;
      }
    }
  });
  const Operand source =
      op.reshaped(op.strided_input(0), {1, positions.size(), element_count(shape.from(2))});
  emit_gather(op, op.output(0).ref, source, positions.ref, positions.size());
}

size_t one_hot_axis(const Inference& op) { return normalize_axis(op.node.integer("axis"), op.rank(0) + 1); }

void infer_one_hot(Inference& op) {
  check(may_equal(product(op.dims(2)), 2), "the values must be [off, on], but have the shape {}", op.dims(2));
  const std::optional<int64_t> depth = op.read_integer(1);
  Dims dims = op.dims(0);
  dims.insert(one_hot_axis(op), depth ? *depth : Dim::unknown());
  op.set_dims(0, std::move(dims));
}

void bind_one_hot(Binding& op) {
  const Operand indices = op.input_as(0, ElementType::i64);
  const Operand values = op.reshaped(op.strided_input(2), {2});
  const Operand output = op.output(0);
  op.copy(output, values.selected(0, 0).expanded(output.shape));
  const Shape sizes = around_axis(output.shape, one_hot_axis(op));
  op.step([from = indices.ref, on = values.selected(0, 1).ref, y = output.ref, size = size_of(output.type),
           outer = sizes[0], depth = sizes[1], inner = sizes[2]](Run& run) {
    const int64_t* index = run.data<int64_t>(from);
    for (int64_t i = 0; i < outer; ++i) {
      for (int64_t j = 0; j < inner; ++j, ++index) {
        if (*index < -depth || *index >= depth) continue;
        const int64_t position = (i * depth + (*index < 0 ? *index + depth : *index)) * inner + j;
        std::memcpy(run.data(y) + position * size, run.data(on), size);
      }
    }
  });
}

}  // namespace

extern const Operator op_Compress = {
    .name = "Compress",
    .versions = "9 11 28",
    .inputs = "input:T condition:T1",
    .outputs = "output:T",
    .types = "T=tensors T1=bool",
    .attributes = "axis:int?",
    .infer = infer_compress,
    .bind = bind_compress,
};

extern const Operator op_ReverseSequence = {
    .name = "ReverseSequence",
    .versions = "10 28",
    .inputs = "input:T sequence_lens:int64",
    .outputs = "Y:T",
    .types = "T=tensors",
    .attributes = "batch_axis:int=1 time_axis:int=0",
    .infer = infer_reverse_sequence,
    .bind = bind_reverse_sequence,
};

extern const Operator op_OneHot = {
    .name = "OneHot",
    .versions = "9 11 28",
    .inputs = "indices:T1 depth:T2 values:T3",
    .outputs = "output:T3",
    .types = "T1=numbers T2=numbers T3=tensors",
    .attributes = "axis:int=-1",
    .infer = infer_one_hot,
    .bind = bind_one_hot,
    .traits = {.grows = true},
};

}  // namespace lissom
