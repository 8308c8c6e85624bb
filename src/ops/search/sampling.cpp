// The searches that follow one sequence for each entry of the batch.
#include <algorithm>
#include <cmath>

#include "ops/search/logits.h"
#include "ops/search/ranking.h"
#include "ops/search/strategies.h"

namespace lissom {
namespace {

/// Park and Miller's generator, with two draws to a double. That is what ONNX Runtime gets from the C++
/// library on Linux, so a seed gives its tokens.
class MinimalStandard {
 public:
  explicit MinimalStandard(int64_t seed)
      : state_(std::max<uint64_t>(static_cast<uint32_t>(seed) % modulus, 1)) {}

  /// From [0, 1).
  double uniform() {
    constexpr double range = modulus - 1;
    const double low = next();
    return std::min((low + next() * range) / (range * range), 1 - 0x1p-53);
  }

 private:
  static constexpr uint64_t modulus = 2147483647;

  double next() {
    state_ = state_ * 16807 % modulus;
    return static_cast<double>(state_ - 1);
  }

  uint64_t state_;
};

/// Gives filter_value to the tokens outside the nucleus. The custom rule counts from the likeliest token, and
/// the usual one from the other end, which rounds otherwise.
void filter_nucleus(const Search& search, std::span<float> scores) {
  const int64_t size = std::ssize(scores), least = search.integer("min_tokens_to_keep", 0);
  check(least >= 0 && least < size, "min_tokens_to_keep is {}, with a vocabulary of {}", least, size);
  const bool from_best = search.integer("custom", 0) != 0;
  const float top_p = search.real("top_p", 0), filtered = search.real("filter_value", 0);
  if (from_best && top_p >= 1) return;  // which the sum could pass only by rounding
  const Ranking ranking(search.run, scores.data(), size, size, from_best);
  Tensor sorted(ElementType::f32, {size});
  auto* const chances = static_cast<float*>(sorted.data());
  for (int64_t place = 0; place < size; ++place) chances[place] = scores[ranking[place]];
  softmax_rows(chances, 1, size, false);
  float sum = 0;
  for (int64_t place = 0; place < size - (from_best ? 1 : std::max<int64_t>(least, 1)); ++place) {
    sum += chances[place];
    if (from_best ? sum > top_p : sum <= 1 - top_p) scores[ranking[place + from_best]] = filtered;
  }
}

/// Scores that are not finite have no chance. If none is, the result lies after the vocabulary, as in ONNX
/// Runtime.
int64_t draw(std::span<const float> scores, double uniform) {
  double best = -HUGE_VAL;
  for (const float score : scores) {
    if (std::isfinite(score) && score > best) best = score;
  }
  Tensor memory(ElementType::f64, {std::ssize(scores)});
  auto* const bounds = static_cast<double*>(memory.data());
  constexpr double underflow = -750;
  double sum = 0;
  for (size_t i = 0; i < scores.size(); ++i) {
    if (std::isfinite(scores[i]) && scores[i] - best > underflow) sum += std::exp(scores[i] - best);
    bounds[i] = sum;
  }
  return std::upper_bound(bounds, bounds + scores.size(), uniform * sum) - bounds;
}

/// A sequence is padded from its end token on. Returns the last scores.
const Tensor& extend(const Search& search, LanguageModel& model, Sequences& sequences,
                     FunctionRef<int64_t(std::span<float> scores)> choose) {
  Tensor flags = filled({search.rows}, 0);
  auto* const has_ended = static_cast<int32_t*>(flags.data());
  for (;;) {
    Tensor& scores = model.next_logits();
    process_logits(search, sequences, scores);
    const int64_t size = scores.shape()[1];
    int64_t ended = 0;
    for (int64_t row = 0; row < search.rows; ++row) {
      const int64_t token = choose(std::span(static_cast<float*>(scores.data()) + row * size, size));
      ended += has_ended[row] |= token == search.end_token;
      sequences.choose(row, row, has_ended[row] ? search.pad_token : token);
    }
    sequences.advance();
    if (ended < search.rows && sequences.length < search.max_length) continue;
    search.finish(0, sequences.tokens);
    return scores;
  }
}

}  // namespace

void search_greedily(const Search& search, LanguageModel& model, Sequences& sequences) {
  extend(search, model, sequences, [&](std::span<float> scores) {
    return Ranking(search.run, scores.data(), std::ssize(scores), 1)[0];
  });
}

void sample_nucleus(const Search& search, LanguageModel& model, Sequences& sequences) {
  MinimalStandard generator(search.integer("seed", 0));
  search.finish(1, extend(search, model, sequences, [&](std::span<float> scores) {
                  filter_nucleus(search, scores);
                  return draw(scores, generator.uniform());
                }));
}

}  // namespace lissom
