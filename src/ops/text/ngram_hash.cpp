// NGramHashMapping and VarlenNGramHashMapping: hashes of the n-grams that end at each token.

#include <algorithm>

#include "ops/attention/heads.h"
#include "ops/core/work_meter.h"

namespace lissom {
namespace {

/// As the operator for packed sequences has them. The other lacks `starts`, and those after `segments`.
struct HashInput {
  enum Index : uint8_t {
    ids,
    multipliers,
    moduli,
    starts,
    past_ids,
    offsets,
    end_token,
    segments,
    past_segments,
    capture_counts,
    count,
  };
};
struct HashOutput {
  enum Index : uint8_t { hashes, present_ids, present_segments, captures, count };
};

bool has_packed_sequences(const Inference& op) { return op.node.has("state_update_capacity"); }

/// The place of an input among the node's.
size_t hash_input(const Inference& op, size_t input) {
  if (has_packed_sequences(op) || input < HashInput::starts) return input;
  return input == HashInput::starts ? size_t{HashInput::count} : input - 1;
}

void infer_ngram_hash(Inference& op) {
  using In = HashInput;
  const int64_t order = op.node.integer("max_ngram_size");
  check(order >= 2, "max_ngram_size must be at least 2, not {}", order);
  const Dim history = order - 1, heads = history * positive_attribute(op.node, "n_head_per_ngram");
  Dims tokens = dims_of_rank(op, In::ids, has_packed_sequences(op) ? 1 : 2);
  const Dim batch = has_packed_sequences(op) ? dims_of_rank(op, In::starts, 1)[0] - 1 : tokens[0];
  check(may_be_at_most(order, dims_of_rank(op, In::multipliers, 1)[0]), "there must be {} multipliers",
        order);
  for (const size_t input : {In::moduli, In::offsets}) check_dims(op, hash_input(op, input), {heads});
  for (const size_t input : {In::past_ids, In::past_segments})
    check_dims(op, hash_input(op, input), {batch, history});
  check_dims(op, hash_input(op, In::end_token), {});
  check_dims(op, hash_input(op, In::segments), tokens);
  if (has_packed_sequences(op)) {
    const int64_t capacity = op.node.integer("state_update_capacity");
    check(may_be_at_most(1, batch), "cumulative_sequence_length must have 2 elements or more");
    check(capacity >= 0 && capacity <= 8 && (capacity > 0) == op.has_input(In::capture_counts),
          "state_update_capacity must be 1 to 8 with capture_count, and otherwise 0, not {}", capacity);
    check(op.has_input(In::segments) ||
              (!op.has_input(In::past_segments) && !op.has_output(HashOutput::present_segments)),
          "past and present segment ids need segment_ids");
    check_dims(op, In::capture_counts, {batch});
    op.set_dims(HashOutput::captures, {batch, capacity, history});
  }
  for (const size_t output : {HashOutput::present_ids, HashOutput::present_segments})
    op.set_dims(output, {batch, history});
  tokens.push_back(heads);
  op.set_dims(HashOutput::hashes, std::move(tokens));
}

/// The ids or segments of one sequence. Negative positions lie in the past, or else give `filler`.
struct TokenRow {
  int64_t operator[](int64_t position) const {
    return position >= 0 ? first[position] : past_end ? past_end[position] : filler;
  }

  const int64_t* first;
  const int64_t* past_end;
  int64_t filler;
};

/// Computes in int64, whose low bits are those of the same arithmetic in int32.
struct NGramHasher {
  void operator()(Run& run) const {
    using In = HashInput;
    const int64_t* in[In::count];
    int64_t* out[HashOutput::count];
    for (size_t i = 0; i < In::count; ++i) in[i] = run.data<int64_t>(inputs[i]);
    for (size_t i = 0; i < HashOutput::count; ++i) out[i] = run.data<int64_t>(outputs[i]);
    for (int64_t head = 0; head < history * heads_per_order; ++head)
      check(in[In::moduli][head] > 0, "vocab_sizes must be positive, not {}", in[In::moduli][head]);
    const int64_t filler = in[In::end_token] ? *in[In::end_token] : padding;
    WorkMeter meter(run);
    // Appends the state after so many tokens to an output.
    const auto write_state = [&](size_t output, const TokenRow& row, int64_t seen) {
      for (int64_t i = seen - history; out[output] && i < seen; ++i) *out[output]++ = row[i];
      meter.add(history);
    };

    for (int64_t b = 0, begin = 0; b < batch; ++b) {
      const int64_t* starts = in[In::starts];
      const int64_t end = starts ? starts[b + 1] : begin + tokens / batch, length = end - begin;
      check(!starts || (starts[0] == 0 && length > 0 && end <= tokens && starts[batch] == tokens),
            "cumulative_sequence_length must rise from 0 to {}, by at least 1 each time", tokens);
      const auto past_end = [&](size_t input) { return in[input] ? in[input] + (b + 1) * history : nullptr; };
      const TokenRow ids{in[In::ids] + begin, past_end(In::past_ids), filler};
      TokenRow segments{};
      if (in[In::segments] && length > 0)
        segments = {in[In::segments] + begin, past_end(In::past_segments), in[In::segments][begin]};

      for (int64_t t = 0; t < length; ++t) {
        uint64_t mixed = static_cast<uint64_t>(ids[t]) * static_cast<uint64_t>(in[In::multipliers][0]);
        bool is_cut = false;
        for (int64_t shift = 1, head = 0; shift <= history; ++shift) {
          const int64_t id = ids[t - shift];
          is_cut =
              is_cut || (resets && id == filler) || (segments.first && segments[t - shift] != segments[t]);
          mixed ^=
              static_cast<uint64_t>(is_cut ? filler : id) * static_cast<uint64_t>(in[In::multipliers][shift]);
          const int64_t value = is_int32 ? static_cast<int32_t>(mixed) : static_cast<int64_t>(mixed);
          for (; head < shift * heads_per_order; ++head) {
            const int64_t modulus = in[In::moduli][head], rest = value % modulus;
            const auto offset = static_cast<uint64_t>(in[In::offsets] ? in[In::offsets][head] : 0);
            *out[HashOutput::hashes]++ =
                static_cast<int64_t>(offset + static_cast<uint64_t>(rest + (rest < 0) * modulus));
          }
        }
        meter.add(history * heads_per_order);
      }

      write_state(HashOutput::present_ids, ids, length);
      write_state(HashOutput::present_segments, segments, length);
      for (int64_t seen = 1; seen <= capacity; ++seen) {
        const bool is_used = seen <= std::min(length, in[In::capture_counts][b]);
        write_state(HashOutput::captures, is_used ? ids : TokenRow{nullptr, nullptr, padding},
                    is_used ? seen : 0);
      }
      begin = end;
    }
  }

  Ref inputs[HashInput::count], outputs[HashOutput::count];
  int64_t batch, tokens, history, heads_per_order, padding, capacity;
  bool resets, is_int32;
};

void bind_ngram_hash(Binding& op) {
  const Node& node = op.node;
  const bool is_packed = has_packed_sequences(op);
  NGramHasher hasher{
      .batch = is_packed ? op.shape(HashInput::starts)[0] - 1 : op.shape(0)[0],
      .tokens = op.strided_input(0).size(),
      .history = node.integer("max_ngram_size") - 1,
      .heads_per_order = node.integer("n_head_per_ngram"),
      .padding = node.integer("pad_id"),
      .capacity = is_packed ? node.integer("state_update_capacity") : 0,
      .resets = node.integer("reset_on_eos") != 0 && op.has_input(hash_input(op, HashInput::end_token)),
      .is_int32 = op.type(0) == ElementType::i32};
  check(!hasher.is_int32 || hasher.padding == static_cast<int32_t>(hasher.padding),
        "pad_id {} does not fit in int32", hasher.padding);
  for (size_t i = 0; i < HashInput::count; ++i)
    hasher.inputs[i] = op.input_as(hash_input(op, i), ElementType::i64).ref;
  for (size_t i = 0; i < HashOutput::count; ++i) hasher.outputs[i] = op.output_as(i, ElementType::i64).ref;
  op.step(hasher);
}

}  // namespace

extern const Operator op_ms_NGramHashMapping = {
    .name = "NGramHashMapping",
    .domain = microsoft_domain,
    .inputs =
        "input_ids:M multipliers:M vocab_sizes:M past_ids:M? head_offsets:M? eos_token_id:M? "
        "segment_ids:int32?",
    .outputs = "hash_ids:M present_ids:M?",
    .types = "M=int32|int64",
    .attributes = "max_ngram_size:int n_head_per_ngram:int pad_id:int reset_on_eos:int=0",
    .infer = infer_ngram_hash,
    .bind = bind_ngram_hash,
};

extern const Operator op_ms_VarlenNGramHashMapping = {
    .name = "VarlenNGramHashMapping",
    .domain = microsoft_domain,
    .inputs =
        "input_ids:M multipliers:M vocab_sizes:M cumulative_sequence_length:S past_ids:M? head_offsets:M? "
        "eos_token_id:M? segment_ids:int32? past_segment_ids:S? capture_count:S?",
    .outputs = "hash_ids:M present_ids:M? present_segment_ids:S? state_update:M?",
    .types = "M=int32|int64 S=int32",
    .attributes =
        "max_ngram_size:int n_head_per_ngram:int pad_id:int reset_on_eos:int=0 state_update_capacity:int=0",
    .infer = infer_ngram_hash,
    .bind = bind_ngram_hash,
};

}  // namespace lissom
