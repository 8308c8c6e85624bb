#include "ops/search/logits.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/reduce/softmax.h"

namespace lissom {
namespace {

constexpr float ruled_out = std::numeric_limits<float>::lowest();

/// Those of one sequence. Tokens outside the vocabulary are ignored.
struct TokenScores {
  void ban(int64_t first, int64_t end) const {
    for (int64_t token = std::max<int64_t>(first, 0); token < std::min(end, size); ++token)
      scores[token] = ruled_out;
  }
  void ban(int64_t token) const { ban(token, token + 1); }
  void keep(const int32_t* mask) const {
    for (int64_t token = 0; token < size; ++token) {
      if (!mask[token]) scores[token] = ruled_out;
    }
  }
  float best(int64_t first, int64_t end) const { return *std::max_element(scores + first, scores + end); }

  float* scores;
  int64_t size;
};

/// Once for each token, however often it occurs. `seen` is zero before and after.
void penalize_repetition(TokenScores row, std::span<const int32_t> tokens, float penalty, int32_t* seen) {
  for (const int32_t marks : {1, 0}) {
    for (const int32_t token : tokens) {
      if (token < 0 || token >= row.size || std::exchange(seen[token], marks) || !marks) continue;
      float& score = row.scores[token];
      score = score < 0 ? score * penalty : score / penalty;
    }
  }
}

/// Whisper's timestamps start early, never go back, and come in pairs after the first.
void apply_timestamp_rules(const Search& search, TokenScores row, std::span<const int32_t> tokens) {
  const auto token_of = [&](const char* attribute) { return search.integer(attribute, -1); };
  const int64_t zero = token_of("beginning_timestamp_token_id"), length = std::ssize(tokens);
  check(zero > 0 && zero < row.size, "beginning_timestamp_token_id is {}, with a vocabulary of {}", zero,
        row.size);
  int64_t latest = -1;
  bool has_begun = false;  // with a timestamp before the last token
  for (const int32_t token : tokens) {
    has_begun = latest >= 0;
    if (token >= zero) latest = token;
  }
  row.ban(token_of("no_timestamps_token_id"));
  row.ban(token_of("start_of_lm_token_id"));
  if (has_begun) {
    for (const char* attribute : {"decoder_start_token_id", "translate_token_id", "transcribe_token_id"})
      row.ban(token_of(attribute));
  } else {
    constexpr int64_t latest_start = 50;
    row.ban(zero + latest_start + 1, row.size);
  }
  const bool ends_with_one = tokens.back() >= zero;
  const bool awaits_partner = ends_with_one && has_begun && tokens[length - 2] < zero;
  if (awaits_partner) row.ban(0, search.end_token);
  row.ban(zero, awaits_partner ? latest : ends_with_one ? row.size : latest + 1);

  // A timestamp must follow if they are likelier together than any other token.
  const float best = row.best(zero, row.size);
  float sum = 0;
  for (int64_t token = zero; token < row.size; ++token) {
    if (row.scores[token] > ruled_out) sum += std::exp(row.scores[token] - best);
  }
  if ((sum > 0 ? std::log(sum) + best : ruled_out) > row.best(0, zero)) row.ban(0, zero);
}

}  // namespace

void process_logits(const Search& search, const Sequences& sequences, Tensor& scores) {
  const int64_t size = scores.shape()[1], ngram = search.integer("no_repeat_ngram_size", 0);
  const float repetition_penalty = search.real("repetition_penalty", 1);
  check(repetition_penalty > 0, "repetition_penalty must be positive, not {}", repetition_penalty);
  const float temperature = search.real("temperature", 1),
              presence_penalty = search.real("presence_penalty", 0);
  const int32_t* allowed = search.integers("vocab_mask", {size});
  const int32_t* allowed_first = search.integers("prefix_vocab_mask", {search.batch, size});
  const int32_t* present = search.integers("presence_mask", {search.batch, size});
  const bool may_end = sequences.length >= search.integer("min_length", 0);
  const bool has_timestamps = search.kind == ModelKind::whisper && search.integer("logits_processor", 0) == 1;
  Tensor seen = filled({repetition_penalty == 1 ? 0 : size}, 0);
  WorkMeter meter(search.run);

  for (int64_t i = 0; i < search.rows; ++i) {
    meter.add(size);
    const TokenScores row{static_cast<float*>(scores.data()) + i * size, size};
    const std::span<const int32_t> tokens = sequences.row(i);
    const int64_t entry = i / search.beams;
    if (repetition_penalty != 1)
      penalize_repetition(row, tokens, repetition_penalty, static_cast<int32_t*>(seen.data()));
    for_each_repeating_token(tokens, ngram, meter, [&](int32_t token) { row.ban(token); });
    if (allowed) row.keep(allowed);
    if (allowed_first && sequences.length == sequences.prompt_length) row.keep(allowed_first + entry * size);
    if (!may_end) row.ban(search.end_token);
    if (temperature > 0 && temperature != 1) {
      for (int64_t token = 0; token < size; ++token) row.scores[token] /= temperature;
    }
    for (int64_t token = 0; present && token < size; ++token)
      row.scores[token] -= static_cast<float>(present[entry * size + token]) * presence_penalty;
    if (has_timestamps) apply_timestamp_rules(search, row, tokens);
  }
}

void softmax_rows(float* scores, int64_t rows, int64_t columns, bool logarithm) {
  kernels<SoftmaxKernels>().each_row({scores, scores, rows, columns, columns, logarithm});
}

}  // namespace lissom
