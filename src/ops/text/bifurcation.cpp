// BifurcationDetector, for decoding that takes the source text as its draft. It accepts predicted tokens up
// to the first that departs from the source, and then finds where in the source to go on.

#include <algorithm>

#include "ops/attention/heads.h"
#include "ops/core/work_meter.h"

namespace lissom {
namespace {

enum BifurcationInput : size_t { source_tokens, current_tokens, last_match, predicted_tokens };

using Tokens = std::span<const int64_t>;

/// The predictions that agree with the source from `start` on, and the one after them.
Tokens accepted(Tokens predicted, Tokens source, int64_t start) {
  check(start >= 0 && start <= std::ssize(source), "prev_suffix_match_idx is {}, but there are {} tokens",
        start, source.size());
  source = source.subspan(start);
  check(predicted.size() == source.size() + 1, "there must be {} predicted tokens, not {}", source.size() + 1,
        predicted.size());
  size_t agreed = 0;
  while (agreed < source.size() && source[agreed] == predicted[agreed]) ++agreed;
  return predicted.first(agreed + 1);
}

/// Where the longest suffix of `tokens` that is in the source ends there, or -1 if it is there twice.
int64_t end_of_suffix(Tokens tokens, Tokens source, int64_t shortest, int64_t longest, WorkMeter meter) {
  int64_t match = -1, matched = shortest - 1;
  for (int64_t end = shortest; end <= std::ssize(source); ++end) {
    const int64_t limit = std::min({longest, end, int64_t{std::ssize(tokens)}});
    int64_t length = 0;
    while (length < limit && source[end - 1 - length] == tokens[tokens.size() - 1 - length]) ++length;
    meter.add(length + 1);
    if (length >= matched) match = length > matched ? end : -1;
    matched = std::max(matched, length);
  }
  return match;
}

void infer_bifurcation(Inference& op) {
  check(positive_attribute(op.node, "min_ngram_size") <= op.node.integer("max_ngram_size"),
        "min_ngram_size must not exceed max_ngram_size");
  for (const size_t input : {source_tokens, current_tokens, predicted_tokens})
    check_dims(op, input, {Dim::unknown()});
  check(may_equal(product(op.dims(last_match)), 1), "prev_suffix_match_idx must have one element");
  op.set_dims(0, {Dim::unknown()});
  op.set_dims(1, op.dims(last_match));
}

void bind_bifurcation(Binding& op) {
  struct List {
    Ref ref;
    size_t size = 0;
  } lists[predicted_tokens + 1];
  for (size_t i = 0; i < op.input_count(); ++i) {
    const Operand input = op.input(i);
    lists[i] = {input.ref, static_cast<size_t>(input.size())};
  }
  op.step([lists, shortest = op.node.integer("min_ngram_size"), longest = op.node.integer("max_ngram_size"),
           tokens_output = op.dynamic_output(0), match_output = op.output(1).ref](Run& run) {
    const auto read = [&](size_t i) { return Tokens(run.data<int64_t>(lists[i].ref), lists[i].size); };
    const Tokens source = read(source_tokens), current = read(current_tokens);
    Tokens added;
    if (lists[predicted_tokens].ref) added = accepted(read(predicted_tokens), source, read(last_match)[0]);
    Tensor result(ElementType::i64, {std::ssize(current) + std::ssize(added)});
    const std::span<int64_t> tokens = result.values<int64_t>();
    std::ranges::copy(added, std::ranges::copy(current, tokens.begin()).out);
    const int64_t match = end_of_suffix(tokens, source, shortest, longest, WorkMeter(run));
    if (match_output) *run.data<int64_t>(match_output) = match;
    run.set_value(tokens_output, std::move(result));
  });
}

}  // namespace

extern const Operator op_ms_BifurcationDetector = {
    .name = "BifurcationDetector",
    .domain = microsoft_domain,
    .inputs = "src_tokens:T cur_tokens:T prev_suffix_match_idx:T pred_tokens:T?",
    .outputs = "tokens:T suffix_match_idx:T",
    .types = "T=int64",
    .attributes = "max_ngram_size:int=3 min_ngram_size:int=1",
    .infer = infer_bifurcation,
    .bind = bind_bifurcation,
};

}  // namespace lissom
