// The penalties, masks and rules that change the scores of the next token.
#pragma once

#include "ops/core/work_meter.h"
#include "ops/search/search.h"

namespace lissom {

/// Calls `ban` with each token that would end an n-gram that the sequence has already.
template <class Token, class Ban>
void for_each_repeating_token(std::span<const Token> tokens, int64_t n, WorkMeter& meter, Ban ban) {
  const int64_t length = std::ssize(tokens);
  for (int64_t start = 0; n > 0 && start <= length - n; ++start) {
    int64_t matched = 0;
    while (matched < n - 1 && tokens[start + matched] == tokens[length - n + 1 + matched]) ++matched;
    meter.add(1 + matched);
    if (matched == n - 1) ban(tokens[start + matched]);
  }
}

/// Applies all that the node asks for to scores of the shape [rows, vocabulary]. A token that is ruled out
/// gets the lowest float.
void process_logits(const Search& search, const Sequences& sequences, Tensor& scores);

/// Of `rows` rows, in place.
void softmax_rows(float* scores, int64_t rows, int64_t columns, bool logarithm);

}  // namespace lissom
