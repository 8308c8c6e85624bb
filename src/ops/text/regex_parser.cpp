// From a pattern to a program. Jumps are relative, so a repetition copies its operand's instructions.
#include <algorithm>
#include <utility>

#include "base/check.h"
#include "ops/text/regex.h"
#include "ops/text/unicode.h"

namespace lissom {
namespace {

using Code = Regex::Code;
using Member = Regex::Member;

constexpr int most_repeats = 1000;
constexpr int deepest_nesting = 250;
constexpr size_t longest_program = 1 << 20;
constexpr int unbounded = -1;

struct NamedClass {
  char name[7];
  char ascii[9];
  bool with_null = false;
};

constexpr NamedClass named_classes[] = {
    {"alnum", "09AZaz"},
    {"alpha", "AZaz"},
    {"ascii", "\1\177", true},
    {"blank", "\t\t  "},
    {"cntrl", "\1\37\177\177", true},
    {"digit", "09"},
    {"graph", "!~"},
    {"lower", "az"},
    {"print", " ~"},
    {"punct", "!/:@[`{~"},
    {"space", "\t\r  "},
    {"upper", "AZ"},
    {"word", "09AZ__az"},
    {"xdigit", "09AFaf"},
};

class Parser {
 public:
  Parser(Regex& regex, std::string_view pattern)
      : regex_(regex), program_(regex.program), pattern_(pattern), rest_(pattern) {}

  void parse() {
    alternatives(0);
    require(rest_.empty(), "a ) closes no group");
  }

 private:
  struct Flags {
    bool ignores_case = false;
    bool multiline = false;
    bool dot_is_any = false;
  };

  void require(bool condition, const char* fault) const {
    check(condition, "the pattern '{}' is not valid at its byte {}: {}", pattern_,
          pattern_.size() - rest_.size(), fault);
  }
  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }
  char32_t take_character() {
    require(!rest_.empty(), "it ends too early");
    size_t length = 0;
    const char32_t character = next_character(rest_, length);
    rest_.remove_prefix(length);
    return character;
  }
  std::string_view take_up_to(char closer) {
    require(rest_.find(closer) != std::string_view::npos, "a bracket is not closed");
    return take_until(rest_, closer);
  }
  /// Gives -1 if there are fewer digits than `least`.
  int take_number(int base, int least, int most) {
    int number = 0, count = 0;
    for (; count < most && !rest_.empty(); ++count, rest_.remove_prefix(1)) {
      const size_t digit = std::string_view("0123456789abcdef", base)
                               .find(static_cast<char>(rest_[0] >= 'A' ? rest_[0] | 32 : rest_[0]));
      if (digit == std::string_view::npos) break;
      number = std::min(number * base + static_cast<int>(digit), 1 << 24);
    }
    return count < least ? -1 : number;
  }
  /// Takes nothing and gives -1 where RE2 sees no count: for leading zeros, and for ten digits or more.
  int take_count() {
    const size_t digits = std::min(rest_.find_first_not_of("0123456789"), rest_.size());
    return digits > 9 || (digits > 1 && rest_[0] == '0') ? -1 : take_number(10, 1, 9);
  }

  int32_t size() const { return static_cast<int32_t>(program_.size()); }
  void insert(int32_t position, Regex::Instruction instruction) {
    require(program_.size() < longest_program, "it is too large");
    program_.insert(program_.begin() + position, instruction);
  }
  void emit(Code code, int32_t argument = 0) { insert(size(), {code, argument}); }

  void alternatives(int depth) {
    require(depth <= deepest_nesting, "its groups nest too deeply");
    Shape exits;
    for (int32_t start = size(); sequence(depth), take("|"); start = size()) {
      insert(start, {Code::fork, size() - start + 2});
      exits.push_back(size());
      emit(Code::jump);
    }
    for (const int64_t exit : exits) program_[exit].argument = size() - static_cast<int32_t>(exit);
  }

  void sequence(int depth) {
    int32_t operand = -1;  // where that of a repetition would start
    bool repeated = false;
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
      const int32_t start = size();
      const bool follows_repetition = std::exchange(repeated, false);
      if (int least, most; take_repetition(least, most)) {
        require(operand >= 0 && !follows_repetition, "a repetition has nothing to repeat");
        take("?");  // whether it is lazy cannot change the longest match
        repeat(operand, least, most);
        repeated = true;
      } else if (take("\\Q")) {
        while (!rest_.empty() && !take("\\E")) {
          operand = size();
          literal(take_character());
        }
      } else if (take("(")) {
        if (group(depth)) operand = start;
      } else {
        atom();
        operand = start;
      }
    }
  }

  bool take_repetition(int& least, int& most) {
    const std::string_view before = rest_;
    least = rest_[0] == '+';
    most = rest_[0] == '?' ? 1 : unbounded;
    if (take("*") || take("+") || take("?")) return true;
    if (take("{") && (least = take_count()) >= 0) {
      most = take(",") ? take_count() : least;
      if (take("}")) {
        require(std::max(least, most) <= most_repeats && (most == unbounded || least <= most),
                "a repetition's bounds must be in order, and at most 1000");
        return true;
      }
    }
    rest_ = before;  // any other brace stands for itself
    return false;
  }

  void repeat(int32_t start, int least, int most) {
    const std::vector<Regex::Instruction> operand(program_.begin() + start, program_.end());
    const int32_t length = size() - start;
    program_.erase(program_.begin() + start, program_.end());
    const int copies = most == unbounded ? std::max(least, 1) : most;
    require(program_.size() + static_cast<size_t>(copies) * operand.size() < longest_program,
            "it is too large");
    for (int i = 0; i < copies; ++i) {
      if (i >= least) emit(Code::fork, (copies - i) * (length + 1));
      for (const Regex::Instruction instruction : operand) emit(instruction.code, instruction.argument);
    }
    if (most == unbounded) emit(Code::fork, least ? -length : -length - 1);
  }

  /// Returns false if it only sets flags, which then last to the end of the enclosing group.
  bool group(int depth) {
    const Flags outer = flags_;
    require(!take("?=") && !take("?!") && !take("?<=") && !take("?<!"), "RE2 has no look-around");
    if (take("?P<") || take("?<")) {
      require(!take_up_to('>').empty(), "a group's name is empty");
    } else if (take("?")) {
      for (bool value = true; !take(":");) {
        switch (take_character()) {
          case 'i': flags_.ignores_case = value; break;
          case 'm': flags_.multiline = value; break;
          case 's': flags_.dot_is_any = value; break;
          case 'U': break;
          case '-': value = false; break;
          case ')': return false;
          default: require(false, "there is no such flag");
        }
      }
    }
    alternatives(depth + 1);
    require(take(")"), "a group is not closed");
    flags_ = outer;
    return true;
  }

  void atom() {
    if (take("^")) return emit(flags_.multiline ? Code::line_start : Code::text_start);
    if (take("$")) return emit(flags_.multiline ? Code::line_end : Code::text_end);
    if (take("\\A")) return emit(Code::text_start);
    if (take("\\z")) return emit(Code::text_end);
    if (take("\\b")) return emit(Code::word_boundary);
    if (take("\\B")) return emit(Code::no_word_boundary);
    if (take("\\C")) {
      regex_.reads_bytes = true;
      return emit(Code::byte);
    }
    if (take("[")) return bracket();
    if (take(".")) {
      if (!flags_.dot_is_any) add_range('\n', '\n');
      return end_class(true);
    }
    if (take_escaped_class()) return end_class(false);
    literal(take_literal());
  }

  void literal(char32_t character) {
    add_range(character, character);
    end_class(false);
  }

  void bracket() {
    const bool negated = take("^");
    do {
      require(!rest_.empty(), "a bracket is not closed");
      if (take_named_class() || take_escaped_class()) continue;
      const char32_t low = take_literal();
      const char32_t high = !rest_.starts_with("-]") && take("-") ? take_literal() : low;
      require(low <= high, "a range is in the wrong order");
      add_range(low, high);
    } while (!take("]"));
    end_class(negated);
  }

  bool take_named_class() {
    if (rest_.find(":]", 2) == std::string_view::npos || !take("[:")) return false;
    const bool negated = take("^");
    const std::string_view name = take_up_to(':');
    const NamedClass* found = std::ranges::find(named_classes, name, &NamedClass::name);
    require(found != std::end(named_classes) && take("]"), "there is no such class");
    add({.low = !found->with_null, .ascii = found->ascii, .negated = negated});
    return true;
  }

  bool take_escaped_class() {
    if (rest_.size() < 2 || rest_[0] != '\\') return false;
    const size_t kind = std::string_view("dswpDSWP").find(rest_[1]);
    if (kind == std::string_view::npos) return false;
    rest_.remove_prefix(2);
    constexpr const char* bounds[] = {"09", "\t\n\f\r  ", "09AZ__az", ""};
    Member member{.ascii = bounds[kind % 4], .negated = kind >= 4};
    if (kind % 4 == 3) {
      std::string_view name = rest_.substr(0, 1);
      if (take_character() == '{') {
        member.negated ^= take("^");
        name = take_up_to('}');
      }
      member.categories = name == "Any" ? ~uint32_t{0} : categories_named(name);
      member.script = script_named(name);
      require(member.categories || member.script != no_script,
              "\\p takes general categories such as L or Nd, and scripts such as Han");
    }
    add(member);
    return true;
  }

  char32_t take_literal() {
    if (!take("\\")) return take_character();
    if (const bool braces = take("x{"); braces || take("x")) {
      const int code = braces ? take_number(16, 1, 99) : take_number(16, 2, 2);
      require(code >= 0 && code <= 0x10ffff && (!braces || take("}")), "a hexadecimal code is malformed");
      return code;
    }
    if (!rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9') {
      const int code = take_number(8, rest_[0] == '0' ? 1 : 2, 3);
      require(code >= 0, "RE2 has no back-references");
      return code;
    }
    const char32_t character = take_character();
    require(character < 0x80, "there is no such escape");
    const size_t control = std::string_view("aftnrv").find(static_cast<char>(character));
    if (control != std::string_view::npos) return "\a\f\t\n\r\v"[control];
    require(lower_case(character) == upper_case(character), "there is no such escape");
    return character;
  }

  void add(const Member& member) { regex_.members.push_back(member); }
  void add_range(char32_t low, char32_t high) { add({.low = low, .high = high}); }

  /// Emits the test for the members that were added since the last class.
  void end_class(bool negated) {
    const uint32_t first =
        regex_.classes.empty() ? 0 : regex_.classes.back().first + regex_.classes.back().count;
    Regex::Class made{first, static_cast<uint32_t>(regex_.members.size()) - first, negated,
                      flags_.ignores_case};
    for (char32_t character = 0; character < 128; ++character)
      made.ascii[character / 64] |= uint64_t{made.computes(regex_.members, character)} << character % 64;
    emit(Code::character, static_cast<int32_t>(regex_.classes.size()));
    regex_.classes.push_back(made);
  }

  Regex& regex_;
  std::vector<Regex::Instruction>& program_;
  std::string_view pattern_;
  std::string_view rest_;
  Flags flags_;
};

}  // namespace

Regex::Regex(std::string_view pattern) { Parser(*this, pattern).parse(); }

}  // namespace lissom
