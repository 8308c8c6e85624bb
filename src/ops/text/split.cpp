// Cutting strings into pieces, which lie along a new last axis.
#include <algorithm>
#include <forward_list>
#include <utility>

#include "ops/core/attributes/lists.h"
#include "ops/core/work_meter.h"
#include "ops/text/regex.h"
#include "ops/text/unicode.h"

namespace lissom {
namespace {

using Pieces = SmallVector<std::string_view, 1>;

/// `cut` appends the pieces of one string. `counts`, unless null, receives their numbers.
Tensor cut_each(const Run& run, const Operand& input, std::string_view padding, int64_t* counts,
                FunctionRef<void(std::string_view, Pieces&)> cut) {
  Pieces pieces;
  Shape ends{0};
  int64_t widest = 0;
  for (int64_t i = 0, count = input.size(); i < count; ++i) {
    run.check_cancelled();
    cut(run.data<std::string_view>(input)[i], pieces);
    ends.push_back(std::ssize(pieces));
    widest = std::max(widest, ends[i + 1] - ends[i]);
    if (counts) counts[i] = ends[i + 1] - ends[i];
  }
  Shape shape = input.shape;
  shape.push_back(widest);
  Tensor result(ElementType::string, shape);
  std::string_view* next = result.values<std::string_view>().data();
  for (size_t i = 0; i + 1 < ends.size(); ++i) {
    for (int64_t at = ends[i]; at < ends[i] + widest; ++at) *next++ = at < ends[i + 1] ? pieces[at] : padding;
  }
  return result.clone();
}

void infer_pieces(Inference& op) {
  Dims dims = op.dims(0);
  op.set_dims(1, dims);
  dims.push_back(Dim::unknown());
  op.set_dims(0, std::move(dims));
}

/// A negative number of `splits` is no limit. As in ONNX Runtime, an empty text has no pieces, and without a
/// delimiter it is runs of spaces that part them, not other white space.
void split(std::string_view text, std::string_view delimiter, int64_t splits, Pieces& pieces) {
  const bool at_spaces = delimiter.empty();
  if (at_spaces) delimiter = " ", text = text.substr(0, text.find_last_not_of(' ') + 1);
  if (text.empty()) return;
  for (;; splits -= splits > 0) {
    if (at_spaces) text.remove_prefix(text.find_first_not_of(' '));
    const size_t length = splits == 0 ? std::string_view::npos : text.find(delimiter);
    pieces.push_back(text.substr(0, length));
    if (length == std::string_view::npos) return;
    text.remove_prefix(length + delimiter.size());
  }
}

void bind_split(Binding& op) {
  op.step([x = op.input(0), y = op.dynamic_output(0), counts = op.output(1).ref,
           delimiter = op.node.text("delimiter"), splits = op.node.integer("maxsplit")](Run& run) {
    run.set_value(
        y, cut_each(run, x, {}, run.data<int64_t>(counts),
                    [&](std::string_view text, Pieces& pieces) { split(text, delimiter, splits, pieces); }));
  });
}

class Tokenizer {
 public:
  explicit Tokenizer(const Node& node)
      : marks_(node.integer("mark")),
        shortest_(node.integer("mincharnum")),
        padding_(node.text("pad_value")) {
    check(shortest_ > 0, "mincharnum must be positive, not {}", shortest_);
    const std::span<const std::string> separators = node.texts("separators");
    separates_ = !separators.empty();
    check(separates_ || node.has("tokenexp"), "it needs separators or tokenexp");
    const std::string_view expression = separates_ ? "" : node.text("tokenexp");
    // Both spellings mean every character, newlines too.
    if (expression == "." || (separators.size() == 1 && separators[0].empty())) {
      check(shortest_ == 1, "tokens of one character cannot have {}", shortest_);
      separates_ = false;
      patterns_.emplace_front("(?s).");
    } else if (separates_) {
      for (const std::string& separator : separators) patterns_.emplace_front(separator);
    } else {
      patterns_.emplace_front(expression);
    }
  }

  Tensor apply(const Run& run, const Operand& input) const {
    WorkMeter meter(run);
    std::forward_list<Matcher> matchers;
    for (const CachedRegex& pattern : patterns_) matchers.emplace_front(pattern, &meter);
    Tensor result = cut_each(run, input, padding_, nullptr, [&](std::string_view text, Pieces& pieces) {
      Pieces tokens{text};
      for (Matcher& matcher : matchers) {
        for (const std::string_view token : std::exchange(tokens, {})) cut(run, matcher, token, tokens);
      }
      if (marks_) pieces.push_back("\2");
      pieces.append(tokens);
      if (marks_) pieces.push_back("\3");
    });
    for (Matcher& matcher : matchers) matcher.finish();
    if (!marks_ || result.shape().back() != 2) return result;
    Shape shape = result.shape();
    shape.back() = 0;  // marks stand only around tokens, of which some string must have one
    return {ElementType::string, shape};
  }

 private:
  /// Appends the matches, or else what lies between them.
  void cut(const Run& run, Matcher& matcher, std::string_view text, Pieces& tokens) const {
    for (size_t position = 0; position < text.size();) {
      run.check_cancelled();
      const std::optional<std::string_view> match = matcher.find(text, position);
      const size_t start = match ? match->data() - text.data() : text.size();
      const std::string_view token =
          separates_ ? text.substr(position, start - position) : match.value_or("");
      const bool long_enough = character_count(token) >= shortest_;
      if (long_enough) tokens.push_back(token);
      position = start;
      if (match && !match->empty() && (separates_ || long_enough)) {
        position += match->size();
      } else if (position < text.size()) {
        next_character(text, position);
      }
    }
  }

  bool marks_;
  bool separates_;
  int64_t shortest_;
  std::string padding_;
  std::forward_list<CachedRegex> patterns_;  // the last first
};

/// An empty input gains no axis.
void infer_tokenizer(Inference& op) {
  Dims dims = op.dims(0);
  if (std::ranges::find(dims, Dim(0)) != dims.end()) {
    dims.back() = 0;
    return op.set_dims(0, std::move(dims));
  }
  if (product(dims).known()) infer_pieces(op);
}

void bind_tokenizer(Binding& op) {
  op.step([tokenizer = compiled<Tokenizer>(op), x = op.input(0), y = op.dynamic_output(0)](Run& run) {
    run.set_value(y, tokenizer->apply(run, x));
  });
}

}  // namespace

extern const Operator op_StringSplit = {
    .name = "StringSplit",
    .versions = "20",
    .inputs = "X:T1",
    .outputs = "Y:T2 Z:T3",
    .types = "T1=string T2=string T3=int64",
    .attributes = "delimiter:string= maxsplit:int=-1",
    .infer = infer_pieces,
    .bind = bind_split,
};

extern const Operator op_ms_Tokenizer = {
    .name = "Tokenizer",
    .domain = microsoft_domain,
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=string",
    .attributes = "mark:int mincharnum:int pad_value:string separators:strings? tokenexp:string?",
    .infer = infer_tokenizer,
    .bind = bind_tokenizer,
    .prepare = prepare_as<Tokenizer>,
};

}  // namespace lissom
