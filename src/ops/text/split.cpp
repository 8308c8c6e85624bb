// Cutting strings into pieces, which lie along a new last axis.
#include <algorithm>
#include <utility>

#include "ops/core/attribute_lists.h"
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

/// The bytes at the start of the text that are all spaces, or that are all not.
size_t run_length(std::string_view text, bool spaces) {
  size_t length = 0;
  for (size_t next = 0; next < text.size() && is_space(next_character(text, next)) == spaces;) length = next;
  return length;
}

/// A negative number of `splits` is no limit.
void split(std::string_view text, std::string_view delimiter, int64_t splits, Pieces& pieces) {
  for (;; splits -= splits > 0) {
    if (delimiter.empty()) text.remove_prefix(run_length(text, true));
    if (delimiter.empty() && text.empty()) return;
    const size_t length = splits == 0         ? std::string_view::npos
                          : delimiter.empty() ? run_length(text, false)
                                              : text.find(delimiter);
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
    separates_ = required_one_of(node, "separators tokenexp").name == "separators";
    const std::span<const std::string> separators = node.texts("separators");
    if (!separates_) {
      patterns_.emplace_back(node.text("tokenexp"));
    } else if (separators.size() == 1 && separators[0].empty()) {
      check(shortest_ == 1, "tokens of one character cannot have {}", shortest_);
      separates_ = false;
      patterns_.emplace_back("(?s).");
    } else {
      for (const std::string& separator : separators) patterns_.emplace_back(separator);
    }
  }

  Tensor apply(const Run& run, const Operand& input) const {
    return cut_each(run, input, padding_, nullptr, [&](std::string_view text, Pieces& pieces) {
      Pieces tokens{text};
      for (const Regex& pattern : patterns_) {
        Matcher matcher(pattern);
        for (const std::string_view token : std::exchange(tokens, {})) cut(run, matcher, token, tokens);
      }
      if (marks_) pieces.push_back("\2");
      pieces.append(tokens);
      if (marks_) pieces.push_back("\3");
    });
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
  std::vector<Regex> patterns_;
};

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
    .infer = infer_pieces,
    .bind = bind_tokenizer,
    .prepare = prepare_as<Tokenizer>,
};

}  // namespace lissom
