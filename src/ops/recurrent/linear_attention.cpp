// LinearAttention and GatedDeltaNet: each head keeps a matrix that the tokens update in turn.

#include <algorithm>

#include "ops/attention/heads.h"
#include "ops/core/attributes/choice.h"
#include "ops/elementwise/formula.h"
#include "ops/gemm/steps.h"
#include "ops/recurrent/delta_rule.h"

namespace lissom {
namespace {

using enum ElementType;

/// Throws unless the numbers of heads are positive, and the first divides the second.
void check_shares(Dim few, Dim many) {
  check(!few.known() || !many.known() ||
            (few.value() > 0 && many.value() > 0 && many.value() % few.value() == 0),
        "{} heads and {} heads do not fit together", few, many);
}

namespace linear_attention {

enum Input : size_t { query, key, value, past_state, decay, beta };

int64_t state_heads(const Node& node) {
  return positive_attribute(node, is_set(node, "v_num_heads") ? "v_num_heads" : "kv_num_heads");
}

/// In ONNX, attributes count the heads of the keys. ONNX Runtime's operator takes as many as there are.
void infer(Inference& op) {
  const Node& node = op.node;
  const bool is_standard = node.domain.empty();
  const int64_t queries = positive_attribute(node, "q_num_heads"), states = state_heads(node);
  UpdateRule(node).check_inputs(op, decay, beta, is_standard);
  const Dims& q = dims_of_rank(op, query, 3);
  const Dim depth = head_size(q[2], queries), size = head_size(dims_of_rank(op, value, 3)[2], states);
  check(may_be_at_most(1, depth) && may_be_at_most(1, size), "the heads must not be empty");
  const Dim keys =
      is_standard ? positive_attribute(node, "kv_num_heads") : head_size(dims_of_rank(op, key, 3)[2], depth);
  check_shares(keys, states);
  if (is_standard) check_shares(keys, queries);
  if (is_set(node, "v_num_heads")) check_shares(queries, keys);
  check_shares(std::min(queries, states), std::max(queries, states));
  const auto check_width = [&](size_t input, Dim width, Dim other_width) {
    if (!op.has_input(input)) return;
    check_dims(op, input,
               {q[0], q[1], may_equal(dims_of_rank(op, input, 3)[2], other_width) ? other_width : width});
  };
  check_dims(op, key, {q[0], q[1], depth * keys});
  check_dims(op, value, {q[0], q[1], size * states});
  check_width(decay, states, depth * states);
  check_width(beta, states, 1);
  op.set_dims(0, {q[0], q[1], size * std::max(queries, states)});
  for (const size_t output : {1, 2})
    op.set_type(output, op.type(op.has_input(past_state) ? past_state : query));
  if (is_set(node, "state_window")) return;
  Dims state{q[0], states, depth, size};
  check_dims(op, past_state, state);
  op.set_dims(1, state);
  state.insert(1, q[1]);
  op.set_dims(2, state);
}

void bind(Binding& op) {
  check_runs_on_cpu(!is_set(op.node, "state_window"), "state_window");
  const UpdateRule rule(op.node);
  const Shape& q = op.shape(query);
  const int64_t tokens = (Dim(q[0]) * q[1]).value(), states = state_heads(op.node);
  const int64_t depth = q[2] / op.node.integer("q_num_heads");
  const auto heads = [&](const Operand& x, int64_t width) {
    return HeadRows(op, x, tokens, x.shape[2] / width, width);
  };
  DeltaRule step{.sequences = {.count = q[0], .tokens = tokens},
                 .queries = heads(op.strided_input(query), depth),
                 .keys = heads(op.strided_input(key), depth),
                 .values = heads(op.strided_input(value), op.shape(value)[2] / states),
                 .history = op.output_as(2, f32).ref};
  if (rule.gated) {
    Program program(op);
    step.decays =
        heads(program.evaluate(apply(Unary::exp, program.input(decay))), op.shape(decay)[2] / states);
  }
  if (op.node.domain == internal_domain) step.epsilon = 0;
  if (rule.delta) step.rates = heads(op.strided_input(beta), 1);
  step.bind(op, past_state);
}

}  // namespace linear_attention

namespace gated_delta_net {

enum Input : size_t {
  query,
  key,
  value,
  offsets,
  decay,
  beta,
  past_state,
  a_log,
  dt_bias,
  captured,
  captures
};
enum class Gate : uint8_t { none, softplus, sigmoid };

Gate gate_of(const Node& node) {
  const int index = choice_index(node, "gate_activation", "none softplus qwen sigmoid kda");
  return static_cast<Gate>((index + 1) / 2);
}

bool squashes_beta(const Node& node) { return choice_index(node, "beta_activation", "none sigmoid") == 1; }

struct Sizes {
  explicit Sizes(const Inference& op) {
    check_paired(op, key, value);
    const Dims& q = op.dims(query);
    const size_t token_rank = q.size() - (op.has_input(key) ? 2 : 1);
    check(token_rank == 1 || token_rank == 2, "'query' must have one or two axes of tokens");
    leading = q.slice(0, token_rank);
    tokens = product(leading);
    if (op.has_input(key)) {
      keys = q[token_rank];
      depth = q.back();
      heads = dims_of_rank(op, value, q.size())[token_rank];
      size = op.dims(value).back();
    } else {
      check(op.has_input(past_state), "packed queries, keys and values need 'initial_state'");
      const Dims& state = dims_of_rank(op, past_state, 4);
      heads = state[1];
      size = state[2];
      depth = state[3];
      keys = head_size(q.back() - heads * size, depth * 2);
    }
    check(token_rank == 1 ? op.has_input(offsets) || op.has_input(past_state) : !op.has_input(offsets),
          "one axis of tokens needs 'cu_seqlens' or 'initial_state', and two axes take no 'cu_seqlens'");
    sequences = op.has_input(offsets) ? sequence_count(op, offsets)
                : token_rank == 2     ? q[0]
                                      : dims_of_rank(op, past_state, 4)[0];
    decays_rows = op.has_input(decay) && op.rank(decay) == token_rank + 2;
  }

  Dims leading;
  Dim tokens, sequences, keys, heads, depth, size;
  bool decays_rows;
};

void infer(Inference& op) {
  const Node& node = op.node;
  const Sizes sizes(op);
  const auto& [leading, tokens, sequences, keys, heads, depth, size, decays_rows] = sizes;
  UpdateRule(node).check_inputs(op, decay, beta, true);
  squashes_beta(node);
  check_shares(keys, heads);
  check(may_be_at_most(1, depth) && may_be_at_most(1, size), "the heads must not be empty");
  if (!op.has_input(offsets) && tokens.known() && sequences.known() && tokens != 0) {
    check(sequences != 0 && tokens.value() % sequences.value() == 0,
          "{} tokens do not divide into {} sequences", tokens, sequences);
  }
  // Only the number of tokens must agree, not how two axes divide it.
  const auto check_per_token = [&](size_t input, const Dims& each) {
    if (!op.has_input(input)) return;
    Dims expected(dims_of_rank(op, input, sizes.leading.size() + each.size()).slice(0, sizes.leading.size()));
    if (!may_equal(product(expected), sizes.tokens)) expected = sizes.leading;
    expected.append(each);
    check_dims(op, input, expected);
  };
  check_per_token(key, {keys, depth});
  check_per_token(value, {heads, size});
  check_per_token(decay, decays_rows ? Dims{heads, depth} : Dims{heads});
  check_per_token(beta, {heads});
  check_paired(op, a_log, dt_bias);
  check(op.has_input(a_log) == (gate_of(node) != Gate::none),
        "'a_log' must be given if there is a gate_activation, and only then");
  check_dims(op, a_log, {heads});
  if (op.has_input(dt_bias) && !(decays_rows && (may_equal(op.dims(dt_bias), Dims{heads, depth}) ||
                                                 may_equal(op.dims(dt_bias), Dims{heads * depth}))))
    check_dims(op, dt_bias, {heads});
  check_dims(op, captures, {1});
  const Dims state{sequences, heads, size, depth};
  check_dims(op, past_state, state);
  Dims output = leading;
  output.append(Dims{heads, size});
  op.set_dims(0, std::move(output));
  op.set_dims(1, state);
  const Dim record = heads * (size + (decays_rows ? depth : 1)) + keys * depth;
  op.set_dims(2, {sequences, record * capture_capacity(op, captured, sequences)});
}

Operand decay_factors(Binding& op, const Operand& given) {
  Program program(op);
  Term logarithm = program.convert(program.read(given), f32);
  if (const Gate gate = gate_of(op.node); gate != Gate::none) {
    const auto per_head = [&](size_t input) {
      const Operand& all = op.strided_input(input);
      return program.read(op.reshaped(all, {given.shape[1], all.size() / given.shape[1]}));
    };
    const Term speed = apply(Unary::exp, per_head(a_log)), shifted = logarithm + per_head(dt_bias);
    logarithm = gate == Gate::softplus
                    ? apply(Unary::neg, speed) * apply(Unary::softplus, shifted)
                    : apply(Unary::sigmoid, speed * shifted) * op.node.real("gate_lower_bound");
  }
  return program.evaluate(apply(Unary::exp, logarithm));
}

void bind(Binding& op) {
  const Sizes sizes(op);
  const int64_t tokens = sizes.tokens.value(), keys = sizes.keys.value(), heads = sizes.heads.value(),
                depth = sizes.depth.value();
  const auto rows = [&](size_t input, int64_t count, int64_t width) {
    if (op.has_input(key)) return HeadRows(op, op.strided_input(input), tokens, count, width);
    const int64_t first = static_cast<int64_t>(input) * keys * depth;
    return HeadRows(op, op.strided_input(query).sliced(op.rank(query) - 1, first, count * width), tokens,
                    count, width);
  };
  const Operand updates = op.output(2);
  if (updates) op.copy(updates, op.scalar(0, f32).expanded(updates.shape));
  DeltaRule step{.sequences = {.count = sizes.sequences.value(),
                               .tokens = tokens,
                               .offsets = op.input(offsets).ref,
                               .capacity = op.node.integer("state_update_capacity"),
                               .capture_counts = op.input(captured).ref},
                 .queries = rows(query, keys, depth),
                 .keys = rows(key, keys, depth),
                 .values = rows(value, heads, sizes.size.value()),
                 .value_major = true,
                 .updates = updates.ref,
                 .captures = op.input(captures).ref};
  if (is_set(op.node, "qk_l2_norm")) step.epsilon = gate_of(op.node) == Gate::sigmoid ? 1e-6F : 1e-12F;
  if (op.has_input(decay)) {
    const int64_t width = sizes.decays_rows ? depth : 1;
    step.decays = {op, decay_factors(op, op.reshaped(op.strided_input(decay), {tokens, heads, width})),
                   tokens, heads, width};
  }
  if (op.has_input(beta)) {
    Program program(op);
    const Unary squash = squashes_beta(op.node) ? Unary::sigmoid : Unary::identity;
    step.rates = {op, program.evaluate(apply(squash, program.input(beta))), tokens, heads, 1};
  }
  step.bind(op, past_state);
}

}  // namespace gated_delta_net
}  // namespace

extern const Operator op_LinearAttention = {
    .name = "LinearAttention",
    .versions = "27 29",
    .inputs = "query:T key:T value:T past_state:S? decay:T? beta:T?",
    .outputs = "output:T present_state:S states:S?@29..",
    .types = "T=float|float16|bfloat16 S=float|float16|bfloat16",
    .attributes =
        "chunk_size:int=64 kv_num_heads:int q_num_heads:int scale:float=0 "
        "update_rule:string=gated_delta v_num_heads:int=0@29..",
    .infer = linear_attention::infer,
    .bind = linear_attention::bind,
    .traits = {.cost = Cost::heavy},
};

extern const Operator op_ms_LinearAttention = {
    .name = "LinearAttention",
    .domain = microsoft_domain,
    .inputs = "query:T key:T value:T past_state:S? decay:T? beta:T?",
    .outputs = "output:T present_state:S",
    .types = "T=float|float16|bfloat16 S=float|float16|bfloat16",
    .attributes =
        "chunk_size:int=64 kv_num_heads:int q_num_heads:int scale:float=0 state_window:int=0 "
        "update_rule:string=gated_delta",
    .narrow_inputs = "past_state>present_state",
    .infer = linear_attention::infer,
    .bind = linear_attention::bind,
    .traits = {.cost = Cost::heavy, .named_in_formulas = true},
};

/// com.microsoft's LinearAttention of queries and keys that LpNormalization has scaled to length 1.
extern const Operator op_UnitLinearAttention = {
    .name = "UnitLinearAttention",
    .domain = internal_domain,
    .inputs = "query:T key:T value:T past_state:S? decay:T? beta:T?",
    .outputs = "output:T present_state:S",
    .types = "T=float S=float|float16|bfloat16",
    .attributes = "kv_num_heads:int q_num_heads:int scale:float update_rule:string",
    .infer = linear_attention::infer,
    .bind = linear_attention::bind,
    .traits = {.cost = Cost::heavy},
};

extern const Operator op_ms_GatedDeltaNet = {
    .name = "GatedDeltaNet",
    .domain = microsoft_domain,
    .inputs =
        "query:T key:T? value:T? cu_seqlens:TI? decay:TG? beta:TG? initial_state:TS? a_log:TS? dt_bias:TS? "
        "capture_count:TI? state_update_active:TI?",
    .outputs = "output:T final_state:TS? state_update:TS?",
    .types = "T=float|float16|bfloat16 TS=float TG=float|float16|bfloat16 TI=int32",
    .attributes =
        "beta_activation:string=none chunk_size:int=64 gate_activation:string=none gate_lower_bound:float=-5 "
        "qk_l2_norm:int=0 scale:float=0 state_update_capacity:int=0 update_rule:string=gated_delta",
    .infer = gated_delta_net::infer,
    .bind = gated_delta_net::bind,
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
