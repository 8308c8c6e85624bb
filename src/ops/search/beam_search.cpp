#include <algorithm>
#include <cmath>

#include "ops/search/logits.h"
#include "ops/search/ranking.h"
#include "ops/search/strategies.h"

namespace lissom {
namespace {

Tensor float_zeros(Shape shape) {
  Tensor tensor(ElementType::f32, std::move(shape));
  std::ranges::fill(tensor.values<float>(), 0.0f);
  return tensor;
}

class BeamSearch {
 public:
  BeamSearch(const Search& search, Sequences& sequences)
      : search_(search),
        sequences_(sequences),
        length_penalty_(search.real("length_penalty", 1)),
        sums_(float_zeros({search.rows})),
        ended_(filled({search.rows, search.max_length}, search.pad_token)),
        ended_scores_(float_zeros({search.rows})),
        counts_(filled({search.batch}, 0)),
        open_entries_(search.batch) {
    // The beams start alike, so only the first counts.
    for (int64_t row = 0; row < search.rows; ++row) sum(row) = row % search.beams ? -1e9f : 0;
  }

  bool is_done() const { return open_entries_ == 0; }

  /// Turns the tokens' log-probabilities into those of the longer sequences, and chooses among them.
  void step(Tensor& scores) {
    const int64_t size = scores.shape()[1], beams = search_.beams, candidates = 2 * beams;
    check(size > 1, "a beam search needs two tokens to choose from");
    auto* const all = static_cast<float*>(scores.data());
    for (int64_t row = 0; row < search_.rows; ++row) {
      const float so_far = sum(row);
      for (float& score : std::span(all + row * size, size)) score += so_far;
    }
    Tensor leaders(ElementType::f32, {search_.batch, candidates});
    auto* const leader = static_cast<float*>(leaders.data());
    for (int64_t entry = 0; entry < search_.batch; ++entry) {
      const int64_t first = entry * beams;
      const Ranking ranking(search_.run, all + first * size, beams * size, candidates);
      int64_t next = first;
      for (int64_t place = 0; place < candidates; ++place) {
        const int64_t index = first * size + ranking[place], source = index / size, token = index % size;
        const float score = leader[entry * candidates + place] = all[index];
        if (next == first + beams) continue;
        if (count(entry) == closed) {
          sum(next) = 0;
          sequences_.choose(next++, 0, search_.pad_token);
        } else if (token != search_.end_token) {
          sum(next) = score;
          sequences_.choose(next++, source, token);
        } else if (place < beams) {
          keep(entry, source, score);
        }
      }
      if (count(entry) != beams) continue;
      // As in ONNX Runtime, the bound for later entries of a batch comes from the candidates of earlier ones.
      const float bound = penalized(*std::max_element(leader + first, leader + first + candidates));
      if (search_.node.integer("early_stopping") || !(ended_score(first + beams - 1) < bound)) {
        count(entry) = closed;
        --open_entries_;
      }
    }
    sequences_.advance();
  }

  void finish(int64_t returned) {
    for (int64_t row = 0; row < search_.rows; ++row) {
      if (count(row / search_.beams) != closed) keep(row / search_.beams, row, sum(row));
    }
    const int64_t batch = search_.batch, width = search_.max_length;
    Tensor best = filled({batch * returned}, 0);
    const std::span<int32_t> rows = best.values<int32_t>();
    for (int64_t i = 0; i < best.size(); ++i)
      rows[i] = static_cast<int32_t>(i / returned * search_.beams + i % returned);
    const RowGather gather{search_, rows, search_.rows};
    search_.finish(0, gather(ended_).reshaped({batch, returned, width}));
    search_.finish(1, gather(ended_scores_).reshaped({batch, returned}));
  }

 private:
  static constexpr int32_t closed = -1;

  float& sum(int64_t row) { return static_cast<float*>(sums_.data())[row]; }
  float& ended_score(int64_t row) { return static_cast<float*>(ended_scores_.data())[row]; }
  int32_t& count(int64_t entry) { return static_cast<int32_t*>(counts_.data())[entry]; }

  float penalized(float sum) const {
    return sum / std::pow(static_cast<float>(sequences_.length), length_penalty_);
  }

  /// Adds a row to the sequences of its entry that have ended, if it is among the best.
  void keep(int64_t entry, int64_t source, float sum) {
    const float score = penalized(sum);
    const int64_t first = entry * search_.beams, width = search_.max_length;
    int64_t row = first + count(entry);
    if (count(entry) < search_.beams) {
      ++count(entry);
    } else if (score <= ended_score(--row)) {
      return;
    }
    auto* const ended = static_cast<int32_t*>(ended_.data());
    for (; row > first && score > ended_score(row - 1); --row) {
      ended_score(row) = ended_score(row - 1);
      std::copy_n(ended + (row - 1) * width, width, ended + row * width);
    }
    ended_score(row) = score;
    std::copy_n(sequences_.row(source).data(), width, ended + row * width);
  }

  const Search& search_;
  Sequences& sequences_;
  float length_penalty_;
  Tensor sums_;                  // of the log-probabilities of each row's tokens
  Tensor ended_, ended_scores_;  // as many for each entry as it has beams, the best first
  Tensor counts_;                // of each entry's ended sequences, or `closed` once no better one can come
  int64_t open_entries_;
};

}  // namespace

void search_beams(const Search& search, LanguageModel& model, Sequences& sequences) {
  constexpr size_t scores_output = 2, no_speech_output = 4;
  const int64_t returned = search.integer("num_return_sequences", 1);
  check(returned >= 1 && returned <= search.beams, "num_return_sequences must be from 1 to num_beams, not {}",
        returned);
  BeamSearch beams(search, sequences);
  Tensor history;
  for (int64_t step = 0; sequences.length < search.max_length; ++step) {
    // As in ONNX Runtime, the scores of a second step are there even if the first was the last.
    if (step > (history.size() > 0) && beams.is_done()) break;
    Tensor& scores = model.next_logits();
    auto* const values = static_cast<float*>(scores.data());
    const int64_t size = scores.shape()[1];
    softmax_rows(values, search.rows, size, true);
    if (step == 0 && search.has_output(scores_output))
      history = float_zeros({search.max_length - sequences.length, search.batch, search.beams, size});
    if (step == 0 && search.has_output(no_speech_output)) {
      const int64_t token = search.integer("no_speech_token_id", -1);
      check(token >= 0 && token < size, "no_speech_token_id is {}, with a vocabulary of {}", token, size);
      Tensor chances = float_zeros({search.batch});
      for (int64_t entry = 0; entry < search.batch; ++entry)
        static_cast<float*>(chances.data())[entry] = std::exp(values[entry * search.beams * size + token]);
      search.finish(no_speech_output, chances);
    }
    process_logits(search, sequences, scores);
    beams.step(scores);
    if (history.size())
      std::copy_n(values, scores.size(), static_cast<float*>(history.data()) + step * scores.size());
  }
  beams.finish(returned);
  search.finish(scores_output, history);
}

}  // namespace lissom
