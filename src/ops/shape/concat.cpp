#include "ops/shape/concat.h"

#include <algorithm>

#include "ops/core/locality.h"
#include "ops/shape/copy_batch.h"

namespace lissom {
namespace {

bool is_empty(const Dims& piece) { return std::ranges::count(piece, Dim(0)) > 0; }

/// The piece whose rank the result has.
const Dims& leading_piece(std::span<const Dims> pieces) {
  const Dims* leader = pieces.data();
  for (const Dims& piece : pieces) {
    if (is_empty(piece) == is_empty(*leader) ? piece.size() > leader->size() : is_empty(*leader))
      leader = &piece;
  }
  return *leader;
}

}  // namespace

std::optional<Dims> joined_dims(std::span<const Dims> pieces, int64_t given_axis) {
  const Dims& leader = leading_piece(pieces);
  const size_t rank = leader.size(), axis = normalize_axis(given_axis, rank);
  const bool holds_nothing = std::ranges::count(leader, Dim(0)) > (leader[axis] == 0);  // at any length
  Dims common = leader;         // what all the pieces that may count agree on
  std::optional<Dims> certain;  // the sizes of those that count in any case
  Dim length = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Dims& piece = pieces[i];
    if (piece.size() != rank) {
      const bool adds_nothing = axis >= piece.size() || may_equal(piece[axis], 0);
      check(may_equal(product(piece), 0) && adds_nothing, "input {} has rank {}, not {}", i, piece.size(),
            rank);
      if (piece.size() > 1 && !is_empty(piece)) return std::nullopt;
      continue;
    }
    length = length + piece[axis];
    if (piece[axis] == 0 || holds_nothing) continue;
    if (is_empty(piece) && !product(leader).known()) return std::nullopt;  // valid only if all are empty
    const bool counts = piece[axis].known();
    if (counts && !certain) certain = piece;
    for (size_t j = 0; j < rank; ++j) {
      if (j == axis) continue;
      if (counts) (*certain)[j] = merge((*certain)[j], piece[j], "the sizes off the joined axis");
      if (common[j] != piece[j]) common[j] = Dim::unknown();
    }
  }
  Dims dims = certain.value_or(common);
  dims[axis] = length;
  return dims;
}

namespace {

void infer_concat(Inference& op) {
  std::vector<Dims> pieces(op.input_count());
  for (size_t i = 0; i < pieces.size(); ++i) pieces[i] = op.dims(i);
  const std::optional<Dims> joined = joined_dims(pieces, op.node.integer("axis"));
  if (!joined) return;
  const Dims& dims = *joined;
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

  const Operand output = alias_target_of(op.node) ? op.aliased_output() : op.output(0, largest->axis_order());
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

bool joins_computed_channels(const Inference& op) {
  return op.node.integer("axis") == 1 &&
         std::ranges::none_of(op.node.inputs, [](const Edge* piece) { return piece->constant != nullptr; });
}

constexpr Locality concat_locality = {joins_computed_channels};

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
    .locality = &concat_locality,
};

}  // namespace lissom
