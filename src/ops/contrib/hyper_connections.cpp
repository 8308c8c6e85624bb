// Operators on hyper-connections: residual streams that come in several branches.

#include <cmath>

#include "ops/attention/heads.h"
#include "ops/elementwise/formula.h"
#include "ops/reduction/reduce.h"

namespace lissom {
namespace {

using enum ElementType;

/// The first input, which is [..., branches, width], or [..., branches * width] with `num_branches`.
struct Streams {
  explicit Streams(const Inference& op) {
    const Dims& x = op.dims(0);
    const int64_t given = op.node.has("num_branches") ? op.node.integer("num_branches") : 0;
    const size_t axes = given == 0 ? 2 : 1;
    check(x.size() >= axes, "the streams must have rank {} or more", axes);
    tokens = x.slice(0, x.size() - axes);
    branches = given == 0 ? x[tokens.size()] : Dim(given);
    width = given == 0 ? x.back() : head_size(x.back(), branches);
  }

  /// Those of the tokens, and then these.
  [[gnu::noinline]] Dims per_token(std::initializer_list<Dim> last) const {
    Dims dims(tokens);
    dims.append({last.begin(), last.size()});
    return dims;
  }

  /// A gate has a number for each branch, or for each of its elements.
  void check_gate(const Inference& op, size_t input) const {
    const bool is_flat = op.rank(input) == tokens.size() + 1;
    const Dim last = op.rank(input) > 0 ? op.dims(input).back() : 0;
    const Dim columns = may_equal(last, is_flat ? branches : 1) ? 1 : width;
    check_dims(op, input, is_flat ? per_token({branches * columns}) : per_token({branches, columns}));
  }

  std::span<const Dim> tokens;
  Dim branches, width;
};

/// A formula in f32 over tensors of the shape [tokens, branches, width], whose last two axes may broadcast.
struct StreamProgram : Program {
  explicit StreamProgram(Binding& binding) : Program(binding), op(binding), streams(binding) {}

  Operand matrices(size_t input, bool has_branches = true) const {
    const Operand x = op.converted(op.strided_input(input), f32);
    const int64_t count = product(streams.tokens).value(), rows = has_branches ? streams.branches.value() : 1;
    return op.reshaped(x, {count, rows, x.size() / count / rows});
  }

  [[gnu::noinline]] Term per_token(size_t input, bool has_branches = true) {
    return read(matrices(input, has_branches));
  }

  [[gnu::noinline]] Term sum(Term term, size_t axis) {
    return read(reduce(op, Reduction::sum, evaluate(term), axis_range(axis, axis + 1, 3)));
  }

  /// Each branch over its root mean square, times the optional scale in an input.
  Term normalized(Term x, size_t scale) {
    const Operand arguments[] = {evaluate(x), op.scalar(1, f32)};
    Attributes attributes;
    attributes.emplace_back("epsilon", op.node.real("epsilon"));
    const Term y = read(op.call("RMSNormalization", arguments, std::move(attributes), 1)[0]);
    return op.has_input(scale) ? scaled(y, scale) : y;
  }

  Term scaled(Term x, size_t scale) {
    const int64_t width = streams.width.value();
    const Operand factors = op.input_as(scale, f32);
    return x * read({f32, {factors.size() / width, width}, factors.ref});
  }

  [[gnu::noinline]] void give(size_t output, Term term) {
    set_converted_output(op, output, op.reshaped(evaluate(term), op.output_shape(output)));
  }

  Binding& op;
  Streams streams;
};

// BranchwiseRMSNorm

void infer_branchwise_norm(Inference& op) {
  const Streams streams(op);
  if (op.has_input(1) && op.rank(1) == 1) {
    if (!may_equal(op.dims(1)[0], streams.width)) check_dims(op, 1, {streams.branches * streams.width});
  } else {
    check_dims(op, 1, {streams.branches, streams.width});
  }
  same_shape(op);
}

void bind_branchwise_norm(Binding& op) {
  StreamProgram program(op);
  program.give(0, program.normalized(program.per_token(0), 1));
}

// HyperConnectionPreMix

void infer_pre_mix(Inference& op) {
  const Streams streams(op);
  check(may_be_at_most(1, streams.branches), "the streams have no branches");
  streams.check_gate(op, 1);
  op.set_dims(0, streams.per_token({streams.width}));
}

void bind_pre_mix(Binding& op) {
  StreamProgram program(op);
  const Term x = program.per_token(0);
  program.give(0, program.sum(x * program.per_token(1), 1) * op.node.real("reduction_scale"));
}

// HyperConnectionPostMix

void infer_post_mix(Inference& op) {
  const Streams streams(op);
  check_dims(op, 1, streams.per_token({streams.width}));
  streams.check_gate(op, 2);
  check_dims(op, 3, streams.per_token({streams.branches, streams.branches}));
  same_shape(op);
}

void bind_post_mix(Binding& op) {
  StreamProgram program(op);
  Operand mixed = program.matrices(0);
  if (op.has_input(3)) mixed = op.call("MatMul", {program.matrices(3).transposed(Shape{0, 2, 1}), mixed});
  const Term residual = program.read(mixed), gate = program.per_token(2);
  program.give(0, residual + gate * program.per_token(1, /*has_branches=*/false));
}

// EngramGate

void infer_engram_gate(Inference& op) {
  const Dims& key = dims_of_rank(op, 0, 4);
  check_dims(op, 1, key);
  check_dims(op, 2, {key[0], key[1], key[3]});
  for (const size_t scale : {3, 4, 5}) check_dims(op, scale, key.from(2));
  check(op.has_input(5) || !op.has_output(1), "gated_value_normed needs conv_norm_scale");
  for (const size_t output : {0, 1}) op.set_dims(output, key);
}

void bind_engram_gate(Binding& op) {
  StreamProgram program(op);
  const auto width = static_cast<double>(op.shape(0)[3]);
  const Term key = program.per_token(0), query = program.per_token(1);
  // The gate jumps at 0. Dividing after the sum keeps terms that cancel exactly from missing it.
  Term dot = program.sum(program.scaled(program.scaled(key * query, 3), 4), 2) / std::sqrt(width);
  for (const Term x : {key, query})
    dot = dot / apply(Unary::sqrt, program.sum(x * x, 2) / width + op.node.real("epsilon"));
  const Term root = apply(Unary::sqrt, apply({Unary::clamp, 1e-6f, HUGE_VALF}, apply(Unary::abs, dot)));
  const Term zero = number(0, dot);
  const Term signed_root = select(compare(Comparison::less, dot, zero), zero - root,
                                  select(compare(Comparison::less, zero, dot), root, dot));
  const Term gate = program.read(program.evaluate(apply(Unary::sigmoid, signed_root)));
  const Term gated = program.read(program.evaluate(gate * program.per_token(2, /*has_branches=*/false)));
  if (op.has_output(1)) program.give(1, program.normalized(gated, 5));
  program.give(0, gated);
}

constexpr const char* stream_types = "T=float|float16|bfloat16 M=float|float16|bfloat16";

}  // namespace

extern const Operator op_ms_BranchwiseRMSNorm = {
    .name = "BranchwiseRMSNorm",
    .domain = microsoft_domain,
    .inputs = "X:T scale:M?",
    .outputs = "Y:T",
    .types = stream_types,
    .attributes = "epsilon:float=1e-5 num_branches:int=0",
    .infer = infer_branchwise_norm,
    .bind = bind_branchwise_norm,
    .calls = "RMSNormalization",
};

extern const Operator op_ms_HyperConnectionPreMix = {
    .name = "HyperConnectionPreMix",
    .domain = microsoft_domain,
    .inputs = "streams:T pre_mix:M",
    .outputs = "output:T",
    .types = stream_types,
    .attributes = "num_branches:int=0 reduction_scale:float=1",
    .infer = infer_pre_mix,
    .bind = bind_pre_mix,
};

extern const Operator op_ms_HyperConnectionPostMix = {
    .name = "HyperConnectionPostMix",
    .domain = microsoft_domain,
    .inputs = "streams:T block_output:T post_mix:M stream_mix:M?",
    .outputs = "output:T",
    .types = stream_types,
    .attributes = "num_branches:int=0",
    .infer = infer_post_mix,
    .bind = bind_post_mix,
    .calls = "MatMul",
};

extern const Operator op_ms_EngramGate = {
    .name = "EngramGate",
    .domain = microsoft_domain,
    .inputs = "key:T query:T value:T key_norm_scale:T query_norm_scale:T conv_norm_scale:T?",
    .outputs = "output:T gated_value_normed:T?",
    .types = "T=float|float16|bfloat16",
    .attributes = "epsilon:float=1e-5",
    .infer = infer_engram_gate,
    .bind = bind_engram_gate,
    .calls = "RMSNormalization",
};

}  // namespace lissom
