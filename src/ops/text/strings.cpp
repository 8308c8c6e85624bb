// Operators that treat each string on its own.
#include <algorithm>

#include "ops/core/attributes/choice.h"
#include "ops/core/attributes/lists.h"
#include "ops/core/work_meter.h"
#include "ops/text/dictionary.h"
#include "ops/text/regex.h"
#include "ops/text/unicode.h"

namespace lissom {
namespace {

void bind_concat(Binding& op) {
  const Operand y = op.output(0);
  const auto whole = [&](size_t i) { return op.arranged(op.strided_input(i).expanded(y.shape)).ref; };
  op.step([a = whole(0), b = whole(1), y = y.ref, count = y.size()](Run& run) {
    const std::string_view *const left = run.data<std::string_view>(a), *const right =
                                                                            run.data<std::string_view>(b);
    // Many results share one text, since keeping each would take longer than making it.
    std::string text;
    for (int64_t first = 0, end = 0; first < count; first = end, text.clear()) {
      for (; end < count && text.size() < 16 << 10; ++end) text.append(left[end]).append(right[end]);
      const char* next = run.keep_text(text).data();
      for (int64_t i = first; i < end; ++i) {
        const size_t length = left[i].size() + right[i].size();
        run.data<std::string_view>(y)[i] = {next, length};
        next += length;
      }
    }
  });
}

struct Pattern : CachedRegex {
  explicit Pattern(const Node& node) : CachedRegex(node.text("pattern")) {}
};

void bind_full_match(Binding& op) {
  op.step([pattern = compiled<Pattern>(op), x = op.input(0).ref, y = op.output(0).ref,
           count = op.strided_input(0).size()](Run& run) {
    WorkMeter meter(run);
    Matcher matcher(*pattern, &meter);
    for (int64_t i = 0; i < count; ++i)
      run.data<bool>(y)[i] = matcher.matches_whole(run.data<std::string_view>(x)[i]);
    matcher.finish();
  });
}

enum class CaseChange { none, lower, upper };

char32_t ascii_lower_case(char32_t character) { return character < 0x80 ? lower_case(character) : character; }
char32_t ascii_upper_case(char32_t character) { return character < 0x80 ? upper_case(character) : character; }

struct Normalization {
  explicit Normalization(const Node& node)
      : change(choice<CaseChange>(node, "case_change_action", "NONE LOWER UPPER")),
        case_matters(node.integer("is_case_sensitive")) {
    if (node.has("locale") && has_word("C POSIX", node.text("locale")))
      lower = ascii_lower_case, upper = ascii_upper_case;
    for (const std::string& word : node.texts("stopwords")) stop_words[compared(word)] = 0;
  }

  std::string compared(std::string_view word) const {
    return case_matters ? std::string(word) : mapped(word, lower);
  }

  Tensor apply(const Tensor& input) const {
    std::vector<std::string> kept;
    for (const std::string_view word : input.values<std::string_view>()) {
      if (stop_words.size() && stop_words.find(compared(word)) != Dictionary::absent) continue;
      kept.push_back(change == CaseChange::none ? std::string(word)
                                                : mapped(word, change == CaseChange::lower ? lower : upper));
    }
    Shape shape = input.shape();
    shape.back() = std::max<int64_t>(std::ssize(kept), 1);  // one empty string stands for none
    Tensor result(ElementType::string, shape);
    std::ranges::copy(kept, result.values<std::string_view>().begin());
    return result.clone();
  }

  CaseChange change;
  bool case_matters;
  char32_t (*lower)(char32_t) = lower_case;
  char32_t (*upper)(char32_t) = upper_case;
  Dictionary stop_words;
};

void infer_normalizer(Inference& op) {
  Dims dims = op.dims(0);
  check(dims.size() == 1 || (dims.size() == 2 && may_equal(dims[0], 1)),
        "the input must have the shape [C] or [1,C], not {}", dims);
  dims.back() = Dim::unknown();
  op.set_dims(0, std::move(dims));
}

void bind_normalizer(Binding& op) {
  op.step([normalization = compiled<Normalization>(op), x = op.input(0), y = op.dynamic_output(0)](Run& run) {
    run.set_value(y, normalization->apply(run.value(x).tensor()));
  });
}

}  // namespace

extern const Operator op_StringConcat = {
    .name = "StringConcat",
    .versions = "20",
    .inputs = "X:T Y:T",
    .outputs = "Z:T",
    .types = "T=string",
    .infer = broadcast_shape,
    .bind = bind_concat,
};

extern const Operator op_RegexFullMatch = {
    .name = "RegexFullMatch",
    .versions = "20",
    .inputs = "X:T1",
    .outputs = "Y:T2",
    .types = "T1=string T2=bool",
    .attributes = "pattern:string=",
    .infer = same_shape,
    .bind = bind_full_match,
    .prepare = prepare_as<Pattern>,
};

extern const Operator op_StringNormalizer = {
    .name = "StringNormalizer",
    .versions = "10",
    .inputs = "X:string",
    .outputs = "Y:string",
    .attributes = "case_change_action:string=NONE is_case_sensitive:int=0 locale:string? stopwords:strings?",
    .infer = infer_normalizer,
    .bind = bind_normalizer,
    .prepare = prepare_as<Normalization>,
};

}  // namespace lissom
