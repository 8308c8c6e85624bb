#include <algorithm>
#include <charconv>

#include "base/check.h"
#include "base/function.h"
#include "lissom/system.h"
#include "ops/core/registry.h"
#include "slim/config.h"
#include "slim/config_names.h"
#include "slim/features.h"
#include "slim/plain_text.h"

namespace lissom::slim {
namespace {

/// The unread part of a line. Spaces between its tokens mean nothing.
class Line {
 public:
  explicit Line(std::string_view text) : rest_(text) {}

  /// A comment ends a line too.
  bool at_end() { return next() == 0 || next() == '#'; }

  char next() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    return rest_.empty() ? '\0' : rest_[0];
  }

  bool take(char sign) {
    if (next() != sign) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void expect(char sign, const char* purpose) {
    if (!take(sign)) refuse(format_text("'{}' {}", std::string_view(&sign, 1), purpose));
  }

  /// May be empty.
  std::string_view word(std::string_view ends = " ;,{}[]#\"?") {
    next();
    const std::string_view found = rest_.substr(0, rest_.find_first_of(ends));
    rest_.remove_prefix(found.size());
    return found;
  }

  std::string_view quoted() {
    expect('"', "before a name");
    std::string_view text = word("\"");
    while (text.ends_with(' ')) text.remove_suffix(1);
    expect('"', "after a name");
    return text;
  }

  /// The items of a JSON object or array.
  void list(char open, char close, FunctionRef<void()> item) {
    expect(open, "in the types");
    while (!take(close)) {
      item();
      if (next() != close) expect(',', "or a closing bracket in the types");
    }
  }

  [[noreturn]] void refuse(std::string_view expected) {
    const std::string found = next() ? format_text("'{}'", rest_.substr(0, 24)) : "the end of the line";
    fail(ErrorCode::invalid_argument, "expected {}, but found {}", expected, found);
  }

 private:
  std::string_view rest_;
};

int whole_number(std::string_view text, const char* what) {
  int number = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  check(error == std::errc() && end == text.data() + text.size() && number >= 0,
        "{} must be a whole number, not '{}'", what, text);
  return number;
}

/// Open for a sequence or a map.
TypeSet type_named(std::string_view name) {
  if (name.find('<') != std::string_view::npos) return any_type;
  for (int number = 1; number < element_type_count; ++number) {
    const ElementType type = element_type_from(number);
    if (name == config_name(type) || name == name_of(type)) return {type};
  }
  fail(ErrorCode::invalid_argument, "there is no type '{}'; types are named as float, int64_t or MLFloat16",
       name);
}

void read_positions(Line& line, TypesByPosition& types) {
  line.list('{', '}', [&] {
    TypeSet& set = types[whole_number(line.quoted(), "a position")];
    line.expect(':', "after a position");
    line.list('[', ']', [&] { set = set | type_named(line.quoted()); });
  });
}

/// OneHot's triples of the types of its indices, values and depth. Older releases joined each into a name.
void read_triples(Line& line, TypesByPosition& inputs) {
  line.list('[', ']', [&] {
    if (line.next() == '"') {
      line.quoted();
      inputs[0] = any_type;
      return;
    }
    constexpr size_t positions[] = {0, 2, 1};
    size_t count = 0;
    line.list('[', ']', [&] {
      check(count < std::size(positions), "a custom entry has more than three types");
      TypeSet& set = inputs[positions[count++]];
      set = set | type_named(line.quoted());
    });
  });
}

void read_annotation(Line& line, OperatorUse& use) {
  line.list('{', '}', [&] {
    const std::string_view key = line.quoted();
    check(has_word("inputs outputs custom", key), "types stand under inputs, outputs or custom, not '{}'",
          key);
    line.expect(':', "after a key");
    key == "custom" ? read_triples(line, use.inputs)
                    : read_positions(line, key == "inputs" ? use.inputs : use.outputs);
  });
  use.inputs.try_emplace(0, any_type);
  use.outputs.try_emplace(0, any_type);
}

class ConfigReader {
 public:
  void read(Line line) {
    if (line.take('#')) return read_comment(line);
    if (line.at_end()) return;
    const std::string_view first = line.word();
    if (first == all_operators_directive) {
      none_means_all_ = true;
    } else if (first == allowed_types_directive) {
      read_allowed_types(line);
    } else {
      check(!first.starts_with('!'), "there is no directive '{}'; there are {} and {}", first,
            allowed_types_directive, all_operators_directive);
      read_operators(first, line);
    }
    while (line.take(';') || line.take(',')) {
    }
    if (!line.at_end()) line.refuse("',' or the end of the line");
  }

  Requirements finish() {
    check(!annotated_ || !result_.allowed_types, "it has both {} and types for single operators",
          allowed_types_directive);
    result_.all_operators = none_means_all_ && result_.operators.empty();
    for (auto& [name, use] : result_.operators)
      use.surveyed = !outdated_ && surveyed_.contains(qualified_name(name.domain, name.name));
    return std::move(result_);
  }

 private:
  void read_operators(std::string_view domain, Line& line) {
    line.expect(';', "after the domain, as in ai.onnx;17;Add,Mul");
    std::set<int> opsets;
    do {
      opsets.insert(whole_number(line.word(), "an opset"));
    } while (line.take(','));
    line.expect(';', "after the opset");
    do {
      const std::string_view name = line.word();
      if (name.empty()) continue;
      OperatorUse use{.opsets = opsets, .typed = line.next() == '{'};
      if (use.typed) read_annotation(line, use);
      annotated_ |= use.typed;
      result_.operators[{std::string(domain == default_domain ? "" : domain), std::string(name)}].add(use);
    } while (line.take(','));
  }

  void read_allowed_types(Line& line) {
    check(!result_.allowed_types, "{} is given twice", allowed_types_directive);
    line.expect(';', "before the types");
    TypeSet types;
    do {
      if (const std::string_view name = line.word(); !name.empty()) types = types | type_named(name);
    } while (line.take(','));
    result_.allowed_types = types;
  }

  /// "lissom with: FEATURES", "lissom VERSION surveyed: OPERATORS" or "lissom VERSION needs: NAMES".
  void read_comment(Line& line) {
    if (line.word() != "lissom") return;
    const std::string_view second = line.word();
    const std::string_view key = second == "with:" ? second : line.word();
    if (!has_word("with: surveyed: needs:", key)) return;
    outdated_ |= key != "with:" && second != version();
    for (std::string_view name; !(name = line.word(" ,;#")).empty(); line.take(',')) {
      if (key == "with:") {
        result_.request(name);
      } else if (key == "surveyed:") {
        surveyed_.emplace(name);
      } else if (find_feature(name) || find_operator(name)) {
        result_.needs.emplace(name);
      } else {
        outdated_ = true;
      }
    }
  }

  Requirements result_;
  Names surveyed_;
  bool outdated_ = false;  // another version of Lissom, with other rewrites, made the survey
  bool annotated_ = false;
  bool none_means_all_ = false;
};

}  // namespace

Requirements read_config(std::string_view bytes, std::string_view source) {
  const std::string text = plain_text(bytes);
  ConfigReader reader;
  std::string where;
  try {
    int64_t number = 0;
    for (std::string_view rest = text; !rest.empty();) {
      where = format_text(", line {}", ++number);
      reader.read(Line(take_until(rest, '\n')));
    }
    where.clear();
    return reader.finish();
  } catch (const Error& error) {
    fail(error.code(), "{}{}: {}", source, where, error.what());
  }
}

}  // namespace lissom::slim
