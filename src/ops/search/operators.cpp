// The operators that generate whole sequences: each is one dynamic step, which joins a model and a strategy.
#include "ops/search/strategies.h"

namespace lissom {
namespace {

/// `ranks` are those of the outputs.
void infer_search(Inference& op, int64_t first_kind, int64_t last_kind, std::initializer_list<size_t> ranks) {
  const int64_t kind = op.node.integer("model_type");
  check(kind >= first_kind && kind <= last_kind, "model_type must be from {} to {}, not {}", first_kind,
        last_kind, kind);
  const bool hears = static_cast<ModelKind>(kind) == ModelKind::whisper;
  check(op.rank(0) == (hears ? 3 : 2) && hears != (op.type(0) == ElementType::i32),
        "the first input must be {}", hears ? "features of rank 3" : "int32 tokens of rank 2");
  check(kind == 0 || op.node.has("encoder"), "this model_type needs an encoder");
  size_t output = 0;
  for (const size_t rank : ranks) {
    if (op.has_output(output) && op.inferred_outputs(output).type == ElementType::undefined)
      op.set_type(output, ElementType::f32);
    op.set_dims(output++, unknown_dims(rank));
  }
}

void infer_whisper(Inference& op) {
  if (op.has_output(3) || op.node.integer("decoder_output_cross_qk"))
    fail(ErrorCode::not_implemented, "cross_qk is not supported");
  infer_search(op, 2, 2, {3, 2, 4, 5, 1});
}

void bind_search(Binding& op, Strategy* strategy) {
  constexpr double long_enough_for_all = 1e7;
  op.step([binding = BodyBinding(op), strategy, threads = op.threads_for(long_enough_for_all)](Run& run) {
    const Search search(run, binding, threads);
    const Tensor prompts = prompts_of(search);
    Sequences sequences(search, prompts);
    LanguageModel model(search, sequences, prompts);
    strategy(search, model, sequences);
  });
}

void bind_beam_search(Binding& op) { bind_search(op, search_beams); }

}  // namespace

#define SEARCH_ATTRIBUTES                                                               \
  "decoder:graph init_decoder:graph? encoder:graph? eos_token_id:int pad_token_id:int " \
  "decoder_start_token_id:int=-1 no_repeat_ngram_size:int=0 vocab_size:int=-1 "
#define GREEDY_INPUTS                                                                                \
  "input_ids:I max_length:I min_length:I? repetition_penalty:T? vocab_mask:I? prefix_vocab_mask:I? " \
  "attention_mask:I?"
#define BEAM_INPUTS                                                                                  \
  "input_ids:F max_length:I min_length:I? num_beams:I num_return_sequences:I length_penalty:T? "     \
  "repetition_penalty:T? vocab_mask:M? prefix_vocab_mask:M? attention_mask:I? decoder_input_ids:I? " \
  "logits_processor:I?"
#define BEAM_TYPES "T=float|float16 F=float|int32|float16 I=int32 M=int32"

extern const Operator op_ms_BeamSearch = {
    .name = "BeamSearch",
    .domain = microsoft_domain,
    .inputs = BEAM_INPUTS,
    .outputs = "sequences:I sequences_scores:T? scores:T?",
    .types = BEAM_TYPES,
    .attributes = SEARCH_ATTRIBUTES "model_type:int=0 early_stopping:flag=0",
    .infer = [](Inference& op) { infer_search(op, 0, 2, {3, 2, 4}); },
    .bind = bind_beam_search,
    .traits = {.cost = Cost::heavy},
};

extern const Operator op_ms_WhisperBeamSearch = {
    .name = "WhisperBeamSearch",
    .domain = microsoft_domain,
    .inputs = BEAM_INPUTS " cross_qk_layer_head:I? extra_decoding_ids:I? temperature:T?",
    .outputs = "sequences:I sequences_scores:T? scores:T? cross_qk:V? non_speech_probs:T?",
    .types = BEAM_TYPES " V=float",
    .attributes = SEARCH_ATTRIBUTES
    "model_type:int=2 early_stopping:flag=0 decoder_output_cross_qk:int=0 translate_token_id:int? "
    "transcribe_token_id:int? start_of_lm_token_id:int? no_speech_token_id:int? no_timestamps_token_id:int? "
    "beginning_timestamp_token_id:int?",
    .infer = infer_whisper,
    .bind = bind_beam_search,
    .traits = {.cost = Cost::heavy},
};

extern const Operator op_ms_GreedySearch = {
    .name = "GreedySearch",
    .domain = microsoft_domain,
    .inputs = GREEDY_INPUTS,
    .outputs = "sequences:I",
    .types = "T=float I=int32",
    .attributes = SEARCH_ATTRIBUTES "model_type:int=0",
    .infer = [](Inference& op) { infer_search(op, 0, 1, {2}); },
    .bind = [](Binding& op) { bind_search(op, search_greedily); },
    .traits = {.cost = Cost::heavy},
};

extern const Operator op_ms_Sampling = {
    .name = "Sampling",
    .domain = microsoft_domain,
    .inputs = GREEDY_INPUTS " presence_mask:I? seed:I?",
    .outputs = "sequences:I filtered_logits:T?",
    .types = "T=float I=int32",
    .attributes = SEARCH_ATTRIBUTES
    "model_type:int=0 temperature:float=1 top_p:float=0 filter_value:float=-1e20 min_tokens_to_keep:int=0 "
    "presence_penalty:float=0 custom:int=0",
    .infer = [](Inference& op) { infer_search(op, 0, 1, {2, 2}); },
    .bind = [](Binding& op) { bind_search(op, sample_nucleus); },
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
