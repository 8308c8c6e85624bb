#include "ops/shape/copy_batch.h"

namespace lissom {
namespace {

void infer_concat(Inference& op) {
  size_t first = 0;
  for (size_t i = 1; i < op.input_count(); ++i) {
    if (op.rank(i) > op.rank(first)) first = i;
  }
  Dims dims = op.dims(first);
  const size_t axis = normalize_axis(op.node.integer("axis"), dims.size());
  for (size_t i = 0; i < op.input_count(); ++i) {
    const Dims& piece = op.dims(i);
    // PyTorch lets a tensor of shape [0] join those of any rank, and exports it as it is.
    if (i == first || (dims.size() > 1 && piece.size() == 1 && may_equal(piece[0], 0))) continue;
    check(piece.size() == dims.size(), "input {} has rank {}, not {}", i, piece.size(), dims.size());
    for (size_t j = 0; j < dims.size(); ++j) {
      dims[j] = j == axis ? dims[j] + piece[j] : merge(dims[j], piece[j], "the sizes off the joined axis");
    }
  }
  op.set_dims(0, dims);

  if (dims.size() != 1 || op.type(0) != ElementType::i64) return;
  if (!dims[0].known() || dims[0].value() > max_tracked_values) return;
  Dims values;
  for (size_t i = 0; i < op.input_count(); ++i) {
    const std::optional<Dims> piece = op.peek_dims(i);
    if (!piece) return;
    values.append(*piece);
  }
  op.set_values(0, std::move(values));
}

void bind_concat(Binding& op) {
  const Operand* largest = &op.strided_input(0);
  for (size_t i = 1; i < op.input_count(); ++i) {
    if (op.strided_input(i).size() > largest->size()) largest = &op.strided_input(i);
  }
  if (largest->shape == op.output_shape(0)) return op.set_output(0, *largest);

  const Operand output = op.node.has("room") ? op.output_in_room() : op.output(0, largest->axis_order());
  const size_t axis = normalize_axis(op.node.integer("axis"), output.rank());
  CopyBatch batch;
  int64_t start = 0;
  for (size_t i = 0; i < op.input_count(); ++i) {
    const Operand& piece = op.strided_input(i);
    if (piece.size() == 0) continue;
    const Operand place = output.sliced(axis, start, piece.shape[axis]);
    if (place.ref != piece.ref) batch.add(place, piece);
    start += piece.shape[axis];
  }
  batch.emit(op);
}

}  // namespace

extern const Operator op_Concat = {
    .name = "Concat",
    .versions = "4 11 13",
    .inputs = "inputs:T+",
    .outputs = "concat_result:T",
    .types = "T=tensors",
    .attributes = "axis:int",
    .infer = infer_concat,
    .bind = bind_concat,
};

}  // namespace lissom
