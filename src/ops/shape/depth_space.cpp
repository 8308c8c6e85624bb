// DepthToSpace and SpaceToDepth: one strided copy, in either direction.
#include "ops/core/attributes/choice.h"
#include "ops/core/binding.h"

namespace lissom {
namespace {

enum class Mode { depth_column_row, column_row_depth };

Mode mode_of(const Node& node) {
  return node.has("mode") ? choice<Mode>(node, "mode", "DCR CRD") : Mode::depth_column_row;
}

Dim checked_block_size(const Inference& op) {
  mode_of(op.node);
  const int64_t block = op.node.integer("blocksize");
  check(op.rank(0) == 4, "the input must have rank 4, not {}", op.rank(0));
  check(block > 0, "blocksize must be positive, not {}", block);
  return block;
}

Dim divided(Dim size, Dim divisor) {
  const Dim quotient = divide_exactly(size, divisor);
  check(may_equal(quotient * divisor, size), "the size {} must be a multiple of {}", size, divisor);
  return quotient;
}

void infer_depth_to_space(Inference& op) {
  const Dim block = checked_block_size(op);
  const Dims& x = op.dims(0);
  op.set_dims(0, {x[0], divided(x[1], block * block), x[2] * block, x[3] * block});
}

void infer_space_to_depth(Inference& op) {
  const Dim block = checked_block_size(op);
  const Dims& x = op.dims(0);
  op.set_dims(0, {x[0], x[1] * block * block, divided(x[2], block), divided(x[3], block)});
}

void bind_rearranged(Binding& op) {
  const Operand& input = op.strided_input(0);
  const Operand output = op.output(0, input.axis_order());
  const bool to_space = output.shape[1] < input.shape[1];
  const Operand& deep = to_space ? input : output;
  const Operand& wide = to_space ? output : input;
  const int64_t block = op.node.integer("blocksize");
  const int64_t n = deep.shape[0], c = wide.shape[1], h = deep.shape[2], w = deep.shape[3];

  // Both as [n, c, h, row in the block, w, column in the block]. Splitting axes always gives a view.
  const Operand spread = *wide.reshaped({n, c, h, block, w, block});
  const Operand stacked =
      mode_of(op.node) == Mode::depth_column_row
          ? deep.reshaped({n, block, block, c, h, w})->transposed(Shape{0, 3, 4, 1, 5, 2})
          : deep.reshaped({n, c, block, block, h, w})->transposed(Shape{0, 1, 4, 2, 5, 3});
  to_space ? op.copy(spread, stacked) : op.copy(stacked, spread);
}

}  // namespace

extern const Operator op_DepthToSpace = {
    .name = "DepthToSpace",
    .versions = "1 11 13 28",
    .inputs = "input:T",
    .outputs = "output:T",
    .types = "T=tensors",
    .attributes = "blocksize:int mode:string=DCR@11..",
    .infer = infer_depth_to_space,
    .bind = bind_rearranged,
};

extern const Operator op_SpaceToDepth = {
    .name = "SpaceToDepth",
    .versions = "1 13 28",
    .inputs = "input:T",
    .outputs = "output:T",
    .types = "T=tensors",
    .attributes = "blocksize:int mode:string=DCR@28..",
    .infer = infer_space_to_depth,
    .bind = bind_rearranged,
};

}  // namespace lissom
