// Normalisations with what usually comes before or after them.

#include <algorithm>

#include "base/types/element_traits.h"
#include "ops/attention/heads.h"
#include "ops/elementwise/formula.h"
#include "ops/gemm/steps.h"
#include "ops/reduction/reduce.h"

namespace lissom {
namespace {

using enum ElementType;

Attributes epsilon_of(const Node& node) { return {{"epsilon", node.real("epsilon")}}; }

/// Those of the first input, with ones from `axis` on.
Dims statistics_dims(const Inference& op, size_t axis) {
  Dims dims(op.dims(0).slice(0, axis));
  dims.resize(op.rank(0), 1);
  return dims;
}

/// Gives an output, unless it is omitted, 1 / sqrt(mean(x * x) + epsilon) over the axes from `axis` on.
void set_inverse_root_output(Binding& op, size_t output, const Operand& x, size_t axis) {
  if (!op.has_output(output)) return;
  Program program(op);
  const Term wide = program.convert(program.read(x), lane_type(x.type));
  const Operand mean = average(op, program.evaluate(wide * wide), axis_range(axis, x.rank(), x.rank()));
  const Term root = apply(Unary::sqrt, program.read(mean) + op.node.real("epsilon"));
  set_converted_output(op, output, program.evaluate(apply(Unary::reciprocal, root)));
}

// SimplifiedLayerNormalization

size_t first_axis(const Inference& op) { return normalize_axis(op.node.integer("axis"), op.rank(0)); }

void infer_simplified(Inference& op) {
  check_broadcasts_to(op.dims(1), op.dims(0), "the scale");
  same_shape(op);
  op.set_type(1, element_type_from(op.node.integer("stash_type")));
  op.set_dims(1, statistics_dims(op, first_axis(op)));
}

void bind_simplified(Binding& op) {
  const Operand& x = op.strided_input(0);
  set_inverse_root_output(op, 1, x, first_axis(op));
  op.set_output(0, op.call("RMSNormalization", {x, op.strided_input(1)}, op.node.attributes));
}

// SkipLayerNormalization and SkipSimplifiedLayerNormalization

void infer_skip(Inference& op) {
  const Dims& x = op.dims(0);
  check(!x.empty(), "the input must have rank 1 or more");
  check_broadcasts_to(op.dims(1), x, "the skip");
  for (const size_t input : {2, 3, 4}) check_dims(op, input, {x.back()});
  for (const size_t output : {0, 3}) op.set_dims(output, x);
  for (const size_t output : {1, 2}) op.set_dims(output, statistics_dims(op, x.size() - 1));
}

Operand skip_sum(Binding& op, size_t bias) {
  Program program(op);
  const Term term = program.input(0) + program.input(1);
  const Operand sum = program.evaluate(op.has_input(bias) ? term + program.input(bias) : term);
  set_converted_output(op, 3, sum);
  return sum;
}

void bind_skip(Binding& op) {
  const Operand arguments[] = {skip_sum(op, 4), op.converted(op.strided_input(2), f32),
                               op.converted(op.strided_input(3), f32)};
  const size_t count = op.has_output(1) || op.has_output(2) ? 3 : 1;
  const std::vector<Operand> results = op.call("LayerNormalization", arguments, epsilon_of(op.node), count);
  for (size_t i = 0; i < count; ++i) set_converted_output(op, i, results[i]);
}

void bind_skip_simplified(Binding& op) {
  const Operand sum = skip_sum(op, 3);
  if (op.has_output(1)) op.set_output(1, op.scalar(0, f32).expanded(op.output_shape(1)));
  set_inverse_root_output(op, 2, sum, sum.rank() - 1);
  op.set_output(0, op.call("RMSNormalization", {sum, op.strided_input(2)}, epsilon_of(op.node)));
}

// EmbedLayerNormalization and QEmbedLayerNormalization

enum EmbedInput : size_t { word_ids, segment_ids, words, places, segments, gamma, beta, mask, place_ids };

/// The shape rule of both, where only the first can have position_ids.
void infer_embedding(Inference& op, bool has_place_ids) {
  const Dims& tokens = dims_of_rank(op, word_ids, 2);
  const Dim width = dims_of_rank(op, words, 2)[1];
  if (op.has_input(segment_ids)) {
    check_paired(op, segment_ids, segments);
  } else if (op.has_input(segments)) {
    check(may_be_at_most(1, dims_of_rank(op, segments, 2)[0]),
          "without segment_ids, there must be a segment 0");
  }
  for (const size_t input : {segment_ids, mask}) check_dims(op, input, tokens);
  for (const size_t input : {places, segments}) check_dims(op, input, {Dim::unknown(), width});
  for (const size_t input : {gamma, beta}) check_dims(op, input, {width});
  if (has_place_ids) {
    check_broadcasts_to(op.dims(place_ids), tokens, "position_ids");
  } else {
    check(may_be_at_most(tokens[1], op.dims(places)[0]), "there are {} tokens, but only {} positions",
          tokens[1], op.dims(places)[0]);
  }
  for (const size_t output : {0, 2}) op.set_dims(output, {tokens[0], tokens[1], width});
  op.set_dims(1, {tokens[0]});
}

void infer_embed(Inference& op) { infer_embedding(op, op.has_input(place_ids)); }

/// How many tokens each sequence's mask keeps, or zeros without a mask.
Operand mask_lengths(Binding& op) {
  const Shape shape = op.output_shape(1);
  if (!op.has_input(mask)) return op.scalar(0, i32).expanded(shape);
  Program program(op);
  const Term flags = program.input(mask);
  const Operand kept =
      program.evaluate(program.convert(compare(Comparison::equal, flags, number(1, flags)), i64));
  return op.reshaped(reduce(op, Reduction::sum, kept, axis_range(1, 2, 2)), shape);
}

void bind_embed(Binding& op) {
  Program program(op);
  const auto rows = [&](size_t table, size_t ids) {
    const Operand& all = op.strided_input(table);
    const Operand some = op.has_input(ids) ? op.call("Gather", {all, op.strided_input(ids)})
                                           : all.sliced(0, 0, table == places ? op.shape(word_ids)[1] : 1);
    return program.convert(program.read(some), f32);
  };
  Term term = rows(words, word_ids);
  term = term + rows(places, place_ids);
  if (op.has_input(segments)) term = term + rows(segments, segment_ids);
  const Operand sum = program.evaluate(term);
  if (op.has_output(1)) set_converted_output(op, 1, mask_lengths(op));
  set_converted_output(op, 2, sum);
  set_converted_output(op, 0,
                       op.call("LayerNormalization", {sum, op.input_as(gamma, f32), op.input_as(beta, f32)},
                               epsilon_of(op.node)));
}

/// After the mask come the scales of the inputs from `words` to `beta`, and then their zero points.
constexpr size_t to_scale = mask + 1 - words, to_zero_point = to_scale + mask - words;

void infer_quantized_embed(Inference& op) {
  for (size_t table = words; table <= beta; ++table) {
    for (const size_t parameter : {table + to_scale, table + to_zero_point}) {
      check_paired(op, table, parameter);
      if (op.has_input(parameter) && op.rank(parameter) > 0) check_dims(op, parameter, {1});
    }
  }
  check_paired(op, segment_ids, segments);
  infer_embedding(op, false);
}

void bind_quantized_embed(Binding& op) {
  Program program(op);
  const auto real = [&](size_t table, const Operand& codes) {
    const Term zero_point = program.convert(program.raw_input(table + to_zero_point), f32);
    return (program.convert(program.read(codes), f32) - zero_point) * program.input(table + to_scale);
  };
  const auto rows = [&](size_t table, size_t ids) {
    return real(table, op.call("Gather", {op.strided_input(table), op.strided_input(ids)}));
  };
  Term sum = rows(words, word_ids);
  sum = sum + real(places, op.strided_input(places).sliced(0, 0, op.shape(word_ids)[1]));
  if (op.has_input(segments)) sum = sum + rows(segments, segment_ids);
  const auto whole = [&](size_t table) { return program.evaluate(real(table, op.strided_input(table))); };
  if (op.has_output(1)) set_converted_output(op, 1, mask_lengths(op));
  set_converted_output(
      op, 0,
      op.call("LayerNormalization", {program.evaluate(sum), whole(gamma), whole(beta)}, epsilon_of(op.node)));
}

// GroupNorm

void infer_group_norm(Inference& op) {
  const Dim channels = dims_of_rank(op, 0, 4)[is_set(op.node, "channels_last") ? 3 : 1];
  for (const size_t input : {1, 2}) check_dims(op, input, {channels});
  const int64_t activation = op.node.integer("activation");
  check(activation == 0 || activation == 1, "activation must be 0 or 1, not {}", activation);
  same_shape(op);
}

void bind_group_norm(Binding& op) {
  const bool channels_last = is_set(op.node, "channels_last");
  Operand x = op.converted(op.strided_input(0), f32);
  if (channels_last) x = x.transposed(Shape{0, 3, 1, 2});
  Attributes attributes = epsilon_of(op.node);
  attributes.emplace_back("num_groups", op.node.integer("groups"));
  x = op.call("GroupNormalization", {x, op.input_as(1, f32), op.input_as(2, f32)}, std::move(attributes));
  if (channels_last) x = x.transposed(channels_last_order(4));
  if (!is_set(op.node, "activation")) return set_converted_output(op, 0, x);
  Program program(op);
  program.write_output(0, apply(UnaryOperation{Unary::swish, 1}, program.read(x)));
}

constexpr Operator skip_normalization(const char* name, const char* inputs, void (*bind)(Binding&),
                                      const char* calls) {
  return {.name = name,
          .domain = microsoft_domain,
          .inputs = inputs,
          .outputs = "output:T mean:U? inv_std_var:U? input_skip_bias_sum:T?",
          .types = "T=float|float16|bfloat16 U=float",
          .attributes = "epsilon:float=1e-12",
          .infer = infer_skip,
          .bind = bind,
          .calls = calls,
          .traits = {.row_inputs = inputs_at<0, 1>}};
}

}  // namespace

/// ONNX Runtime put it in the default domain.
extern const Operator op_SimplifiedLayerNormalization = {
    .name = "SimplifiedLayerNormalization",
    .inputs = "X:T scale:V",
    .outputs = "Y:V inv_std_var:U?",
    .types = "T=floats U=floats V=floats",
    .attributes = "axis:int=-1 epsilon:float=1e-5 stash_type:int=1 *",
    .infer = infer_simplified,
    .bind = bind_simplified,
    .calls = "RMSNormalization",
    .traits = {.row_inputs = inputs_at<0, 1>},
};

extern const Operator op_ms_SkipLayerNormalization = skip_normalization(
    "SkipLayerNormalization", "input:T skip:T gamma:T beta:T? bias:T?", bind_skip, "LayerNormalization");
extern const Operator op_ms_SkipSimplifiedLayerNormalization =
    skip_normalization("SkipSimplifiedLayerNormalization", "input:T skip:T gamma:T bias:T?",
                       bind_skip_simplified, "RMSNormalization");

extern const Operator op_ms_EmbedLayerNormalization = {
    .name = "EmbedLayerNormalization",
    .domain = microsoft_domain,
    .inputs =
        "input_ids:T1 segment_ids:T1? word_embedding:T position_embedding:T segment_embedding:T? gamma:T "
        "beta:T mask:T1? position_ids:T1?",
    .outputs = "output:T mask_index:T1? embedding_sum:T?",
    .types = "T=float|float16|bfloat16 T1=int32",
    .attributes = "epsilon:float=1e-12 mask_index_type:int?",
    .infer = infer_embed,
    .bind = bind_embed,
    .calls = "Gather LayerNormalization",
};

extern const Operator op_ms_QEmbedLayerNormalization = {
    .name = "QEmbedLayerNormalization",
    .domain = microsoft_domain,
    .inputs =
        "input_ids:T1 segment_ids:T1? word_embedding_quant:T2 position_embedding_quant:T2 "
        "segment_embedding:T2? "
        "gamma_quant:T2 beta_quant:T2 mask:T1? word_embedding_scale:T position_embedding_scale:T "
        "segment_embedding_scale:T? gamma_scale:T beta_scale:T word_embedding_zero_point:T2 "
        "position_embedding_zero_point:T2 segment_embedding_zero_point:T2? gamma_zero_point:T2 "
        "beta_zero_point:T2",
    .outputs = "layernorm_out:T mask_index_out:T1",
    .types = "T=float T1=int32 T2=int8|uint8",
    .attributes = "epsilon:float=1e-12",
    .infer = infer_quantized_embed,
    .bind = bind_quantized_embed,
    .calls = "Gather LayerNormalization",
};

extern const Operator op_ms_GroupNorm = {
    .name = "GroupNorm",
    .domain = microsoft_domain,
    .inputs = "X:T gamma:M beta:M",
    .outputs = "Y:T",
    .types = "T=float|float16|bfloat16 M=float|float16|bfloat16",
    .attributes = "activation:int channels_last:int=1 epsilon:float=1e-5 groups:int",
    .infer = infer_group_norm,
    .bind = bind_group_norm,
    .calls = "GroupNormalization",
};

}  // namespace lissom
