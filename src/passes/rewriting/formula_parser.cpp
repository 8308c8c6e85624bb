#include <algorithm>

#include "base/check.h"
#include "passes/rewriting/formula.h"

namespace lissom {

/// Recursive descent. Each method appends a term, after those of its operands, and returns its index.
class FormulaParser {
 public:
  using Term = Formula::Term;

  FormulaParser(std::string_view text, std::vector<Term>& terms) : rest_(text), terms_(terms) {
    sum();
    expect(rest_.empty());
  }

 private:
  uint8_t sum() {
    uint8_t left = product();
    for (char sign = 0; (sign = take_one_of("+-"));)
      left = binary(sign == '+' ? "Add" : "Sub", left, product());
    return left;
  }

  uint8_t product() {
    uint8_t left = factor();
    for (char sign = 0; (sign = take_one_of("*/"));)
      left = binary(sign == '*' ? "Mul" : "Div", left, factor());
    return left;
  }

  uint8_t factor() {
    if (take_one_of("(")) {
      const uint8_t inner = sum();
      expect(take_one_of(")"));
      return inner;
    }
    const std::string_view word = take_word();
    expect(!word.empty());
    if (word[0] >= 'A' && word[0] <= 'Z') return call(word);
    if (word[0] < 'A') return add({.is_number = true, .number = parse_decimal(word)});
    if (!take_one_of(":")) return add({.name = word});
    const uint8_t named = factor();
    terms_[named].name = word;
    return named;
  }

  uint8_t call(std::string_view operators) {
    Term term{.operators = operators};
    expect(take_one_of("("));
    do {
      skip_spaces();
      term.more_inputs = rest_.starts_with("...");
      term.more_inputs ? rest_.remove_prefix(3) : term.operands.push_back(sum());
    } while (take_one_of(","));
    expect(take_one_of(")"));
    return add(std::move(term));
  }

  uint8_t binary(std::string_view op, uint8_t left, uint8_t right) {
    Term term{.operators = op};
    for (const uint8_t side : {left, right}) {
      const Term& operand = terms_[side];
      const bool merges = (op == "Add" || op == "Mul") && operand.operators == op && operand.name.empty();
      merges ? term.operands.append(operand.operands) : term.operands.push_back(side);
    }
    return add(std::move(term));
  }

  uint8_t add(Term term) {
    terms_.push_back(std::move(term));
    return static_cast<uint8_t>(terms_.size() - 1);
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  char take_one_of(std::string_view signs) {
    skip_spaces();
    if (rest_.empty() || signs.find(rest_[0]) == std::string_view::npos) return 0;
    const char sign = rest_[0];
    rest_.remove_prefix(1);
    return sign;
  }

  std::string_view take_word() {
    skip_spaces();
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" +-*/(),:", rest_.starts_with('-')));
    rest_.remove_prefix(word.size());
    return word;
  }

  void expect(bool condition) const {
    if (!condition) fail(ErrorCode::fail, "a formula is malformed before '{}'", rest_);
  }

  std::string_view rest_;
  std::vector<Term>& terms_;
};

std::vector<Formula> Formula::parse(const std::string& text) {
  const size_t open = text.find('[');
  if (open == std::string::npos) {
    std::vector<Formula> one(1);
    one[0].text_ = std::make_unique<std::string>(text);
    const FormulaParser parser(*one[0].text_, one[0].terms_);
    return one;
  }
  const size_t close = text.find(']');
  std::vector<Formula> formulas = parse(std::string(text).erase(close, 1).erase(open, 1));
  for (Formula& without : parse(std::string(text).erase(open, close + 1 - open)))
    formulas.push_back(std::move(without));
  return formulas;
}

}  // namespace lissom
