// TfIdfVectorizer counts n-grams by walking a trie over the numbers of their tokens.
#include <algorithm>
#include <array>
#include <cstring>

#include "ops/core/attributes/choice.h"
#include "ops/core/attributes/lists.h"
#include "ops/core/work_meter.h"
#include "ops/text/dictionary.h"

namespace lissom {
namespace {

enum class Weighting { counts, presence, weighted_counts };

class Grams {
 public:
  explicit Grams(const Node& node)
      : shortest_(node.integer("min_gram_length")),
        longest_(node.integer("max_gram_length")),
        skips_(node.integer("max_skip_count")),
        weighting_(choice<Weighting>(node, "mode", "TF IDF TFIDF")) {
    check(shortest_ >= 1 && shortest_ <= longest_ && skips_ >= 0,
          "there are no n-grams of {} to {} tokens with {} skips", shortest_, longest_, skips_);
    const Tensor pool = attribute_tensor(required_one_of(node, "pool_int64s pool_strings"));
    type = pool.type();
    tokens_ = positions_of(pool);
    const std::span<const int64_t> starts = node.integers("ngram_counts");
    const std::span<const int64_t> columns = node.integers("ngram_indexes");
    const std::span<const float> weights = node.reals("weights");
    check(weights.empty() || weights.size() == columns.size(), "there are {} weights for {} n-grams",
          weights.size(), columns.size());
    size_t gram = 0;
    for (int64_t length = 1; length <= std::ssize(starts); ++length) {
      const int64_t begin = starts[length - 1],
                    end = length < std::ssize(starts) ? starts[length] : pool.size();
      check(begin >= 0 && begin <= end && end <= pool.size() && (end - begin) % length == 0,
            "ngram_counts does not cut whole {}-grams from the pool", length);
      for (int64_t start = begin; start < end; start += length, ++gram) {
        check(gram < columns.size(), "the pool has more n-grams than the {} of ngram_indexes",
              columns.size());
        const bool weighted = weighting_ != Weighting::counts && !weights.empty();
        add(pool, start, length, {columns[gram], weighted ? weights[gram] : 1});
      }
    }
    for (const int64_t column : columns) check(column >= 0, "the n-gram index {} is negative", column);
  }

  void count_row(const std::byte* row, std::span<int64_t> tokens, std::span<float> counts,
                 WorkMeter meter) const {
    const int64_t length = std::ssize(tokens);
    tokens_.find_each(tokens.data(), row, type, length);
    std::memset(counts.data(), 0, counts.size_bytes());
    for (int64_t skip = 0; skip <= std::min(skips_, length); ++skip) {
      // Skipping makes no new 1-grams.
      const int64_t shortest = skip ? std::max<int64_t>(shortest_, 2) : shortest_;
      for (int64_t start = 0; start < length; ++start) {
        meter.add();
        int64_t state = 0;
        for (int64_t n = 1, at = start; n <= longest_ && at < length && tokens[at] != Dictionary::absent;
             ++n, at += skip + 1) {
          meter.add();
          state = edges_.find(as_key(std::array{state, tokens[at]}));
          if (state == Dictionary::absent) break;
          const Gram& gram = grams_[state];
          if (n < shortest || gram.column < 0) continue;
          counts[gram.column] = gram.weight + (weighting_ == Weighting::presence ? 0 : counts[gram.column]);
        }
      }
    }
  }

  ElementType type;

 private:
  struct Gram {
    int64_t column = -1;
    float weight = 0;
  };

  void add(const Tensor& pool, int64_t start, int64_t length, Gram gram) {
    int64_t state = 0;
    for (int64_t i = start; i < start + length; ++i) {
      int64_t& next = edges_[as_key(std::array{state, tokens_.find(key_at(pool.data(), type, i))})];
      if (next == Dictionary::absent) {
        next = std::ssize(grams_);
        grams_.emplace_back();
      }
      state = next;
    }
    grams_[state] = gram;
  }

  int64_t shortest_;
  int64_t longest_;
  int64_t skips_;
  Weighting weighting_;
  Dictionary tokens_;
  Dictionary edges_;            // from a state and a token to the next state
  std::vector<Gram> grams_{1};  // the n-gram that ends in each state, if one does
};

void infer_tf_idf(Inference& op) {
  Dims dims = op.dims(0);
  check(dims.size() <= 2, "the input must have rank 1 or 2, not the shape {}", dims);
  const std::span<const int64_t> columns = op.node.integers("ngram_indexes");
  check(!columns.empty(), "ngram_indexes is empty");
  if (!dims.empty()) dims.pop_back();
  dims.push_back(Dim(std::ranges::max(columns)) + 1);
  op.set_dims(0, std::move(dims));
}

void bind_tf_idf(Binding& op) {
  std::shared_ptr<const Grams> grams = compiled<Grams>(op);
  check(key_type(op.type(0)) == grams->type, "the pool holds {}", grams->type);
  const Operand x = op.input_as(0, grams->type), y = op.output(0);
  const int64_t length = x.rank() ? x.shape.back() : 1, width = y.shape.back(), rows = y.size() / width;
  const int threads =
      op.threads_for(60.0 * static_cast<double>(x.size()) + 0.5 * static_cast<double>(y.size()), rows);
  op.step([grams = std::move(grams), x = x.ref, y = y.ref, length, width, rows, threads,
           tokens = op.temporary(ElementType::i64, {threads, length}).ref](Run& run) {
    run.parallel_for(threads, rows, [&](int64_t row, int worker) {
      grams->count_row(run.data(x) + row * length * size_of(grams->type),
                       std::span(run.data<int64_t>(tokens) + worker * length, length),
                       std::span(run.data<float>(y) + row * width, width), WorkMeter(run));
    });
  });
}

}  // namespace

extern const Operator op_TfIdfVectorizer = {
    .name = "TfIdfVectorizer",
    .versions = "9",
    .inputs = "X:T",
    .outputs = "Y:T1",
    .types = "T=string|int32|int64 T1=float",
    .attributes =
        "max_gram_length:int max_skip_count:int min_gram_length:int mode:string ngram_counts:ints "
        "ngram_indexes:ints pool_int64s:ints? pool_strings:strings? weights:floats?",
    .infer = infer_tf_idf,
    .bind = bind_tf_idf,
    .prepare = prepare_as<Grams>,
};

}  // namespace lissom
