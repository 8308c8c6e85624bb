// DecoderMaskedMultiHeadAttention: MultiHeadAttention for one token, with its inputs in another order.
#include <algorithm>

#include "ops/attention/heads.h"

namespace lissom {
namespace {

struct MaskedInput {
  enum : uint8_t {
    query,
    key,
    value,
    mask,
    score_bias,
    past_key,
    past_value,
    past_length,
    width,
    beams,
    bias
  };
};

/// MultiHeadAttention's rule checks the rest.
void infer_decoder_masked(Inference& op) {
  using In = MaskedInput;
  const Dims& query = dims_of_rank(op, In::query, 3);
  check(may_equal(query[1], 1), "there must be one query, not {}", query[1]);
  check_paired(op, In::key, In::value);
  check_paired(op, In::past_key, In::past_value);
  const bool has_past = op.has_input(In::past_key);
  check(!has_past || (op.node.integer("past_present_share_buffer") && op.has_input(In::past_length)),
        "a past needs past_present_share_buffer and past_sequence_length");
  if (has_past) op.read_integer(In::past_length);
  const Dim heads = positive_attribute(op.node, "num_heads");
  const Dim width = op.has_input(In::key) ? query[2] : head_size(query[2], heads * 3) * heads;
  if (op.has_input(In::value)) check_dims(op, In::value, op.dims(In::key));
  op.set_dims(0, {query[0], 1, width});
  for (size_t i = 0; has_past && i < 2; ++i) op.set_dims(1 + i, op.dims(In::past_key + i));
}

void bind_decoder_masked(Binding& op) {
  using In = MaskedInput;
  std::vector<Operand> arguments(10);
  size_t next = 0;
  for (const size_t input : {In::query, In::key, In::value, In::bias, In::mask, In::score_bias, In::past_key,
                             In::past_value, In::past_length, In::beams})
    arguments[next++] = op.strided_input(input);
  const int64_t width = op.output_shape(0)[2];
  for (int64_t i = 0; !op.has_input(In::key) && i < 3; ++i)
    arguments[i] = op.strided_input(In::query).sliced(2, i * width, width);
  if (!op.has_input(In::past_key)) arguments.resize(6);
  Attributes attributes;
  for (const char* name : {"num_heads", "scale", "mask_filter_value"})
    attributes.push_back(*op.node.find_attribute(name));
  const size_t count = std::min<size_t>(op.output_count(), op.node.integer("output_qk") ? 4 : 3);
  const std::vector<Operand> results =
      op.call("com.microsoft::MultiHeadAttention", arguments, std::move(attributes), count);
  for (size_t i = 0; i < count; ++i) op.set_output(i, results[i]);
  // As in ONNX Runtime, the scores have no value unless the attribute asks for them too.
  if (op.has_output(count))
    op.step([scores = op.dynamic_output(count)](Run& run) { run.set_value(scores, {}); });
}

}  // namespace

extern const Operator op_ms_DecoderMaskedMultiHeadAttention = {
    .name = "DecoderMaskedMultiHeadAttention",
    .domain = microsoft_domain,
    .inputs =
        "query:T key:T? value:T? mask_index:M? attention_bias:T? past_key:T? past_value:T? "
        "past_sequence_length:M? beam_width:M? cache_indirection:M? bias:T?",
    .outputs = "output:T present_key:T? present_value:T? qk:T?",
    .types = "T=float|float16 M=int32",
    .attributes =
        "mask_filter_value:float=-10000 num_heads:int output_qk:int=0 past_present_share_buffer:int=0 "
        "scale:float=0",
    .narrow_inputs = "key value past_key>present_key past_value>present_value",
    .infer = infer_decoder_masked,
    .bind = bind_decoder_masked,
    .calls = "com.microsoft::MultiHeadAttention",
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
