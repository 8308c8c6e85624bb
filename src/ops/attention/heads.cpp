#include "ops/attention/heads.h"

#include "ops/core/schema.h"
#include "ops/shape/copy_batch.h"

namespace lissom {
namespace {

std::string_view input_name(const Inference& op, size_t input) { return op.node.schema->inputs[input].name; }

}  // namespace

void check_dims(const Inference& op, size_t input, const Dims& expected) {
  if (!op.has_input(input)) return;
  check(may_equal(op.dims(input), expected), "'{}' must have the shape {}, not {}", input_name(op, input),
        expected, op.dims(input));
}

const Dims& dims_of_rank(const Inference& op, size_t input, size_t rank) {
  check(op.rank(input) == rank, "'{}' must have rank {}, not {}", input_name(op, input), rank,
        op.rank(input));
  return op.dims(input);
}

void check_paired(const Inference& op, size_t first, size_t second) {
  check(op.has_input(first) == op.has_input(second), "'{}' and '{}' must be given together",
        input_name(op, first), input_name(op, second));
}

int64_t positive_attribute(const Node& node, const char* attribute) {
  const int64_t count = node.has(attribute) ? node.integer(attribute) : 0;
  check(count > 0, "{} must be given and positive", attribute);
  return count;
}

Dim head_size(Dim width, Dim heads) {
  check(!width.known() || !heads.known() || (heads.value() > 0 && width.value() % heads.value() == 0),
        "a width of {} does not divide into {} heads", width, heads);
  return divide_exactly(width, heads);
}

Dims head_dims(const Inference& op, size_t input, int64_t heads) {
  if (op.rank(input) == 4) return op.dims(input);
  const Dims& x = dims_of_rank(op, input, 3);
  return {x[0], heads, x[1], head_size(x[2], heads)};
}

Dims attended_dims(const Dims& q, const Dims& k, const Dims& v) {
  check(may_equal(q[0], k[0]) && may_equal(q[3], k[3]) && may_equal(k.slice(0, 3), v.slice(0, 3)),
        "the heads of the queries {}, keys {} and values {} do not fit together", q, k, v);
  check(!q[1].known() || !k[1].known() || (k[1].value() > 0 && q[1].value() % k[1].value() == 0),
        "{} query heads cannot share {} key heads", q[1], k[1]);
  return {q[0], q[1], q[2], v[3]};
}

Dims joined_dims(const Dims& heads) { return {heads[0], heads[2], heads[1] * heads[3]}; }

Dims cached_dims(const Inference& op, size_t past, Dims fresh) {
  if (!op.has_input(past)) return fresh;
  const size_t axis = fresh.size() - 2;
  const Dim added = fresh[axis];
  fresh[axis] = dims_of_rank(op, past, fresh.size())[axis];
  check_dims(op, past, fresh);
  fresh[axis] = fresh[axis] + added;
  return fresh;
}

Operand split_heads(Binding& op, const Operand& x, int64_t heads) {
  if (x.rank() == 4) return x;
  return op.reshaped(x, {x.shape[0], x.shape[1], heads, x.shape[2] / heads}).transposed(token_major);
}

void set_heads_output(Binding& op, size_t output, const Operand& heads) {
  const Shape shape = op.output_shape(output);
  set_converted_output(op, output,
                       shape.size() == 4 ? heads : op.reshaped(heads.transposed(token_major), shape));
}

void set_converted_output(Binding& op, size_t output, const Operand& operand) {
  if (op.has_output(output)) op.set_output(output, op.converted(operand, op.output_type(output)));
}

Operand appended(Binding& op, const Operand& past, const Operand& fresh) {
  if (!past) return fresh;
  const size_t axis = fresh.rank() - 2;
  Shape shape = fresh.shape;
  shape[axis] += past.shape[axis];
  const Operand both = op.temporary(past.type, shape);
  CopyBatch copies;
  copies.add(both.sliced(axis, 0, past.shape[axis]), past);
  copies.add(both.sliced(axis, past.shape[axis], fresh.shape[axis]), op.converted(fresh, past.type));
  copies.emit(op);
  return both;
}

}  // namespace lissom
