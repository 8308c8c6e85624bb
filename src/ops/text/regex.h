// Regular expressions in RE2's syntax, on UTF-8. A search takes time in proportion to the text's length times
// the pattern's, since all ways to match advance together. Of the matches that start first, the longest wins.
// An Automaton remembers how they advance, so that most characters take one look-up.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ops/text/unicode.h"

namespace lissom {

class Automaton;
class WorkMeter;

struct Regex {
  /// Throws if the pattern is not valid.
  explicit Regex(std::string_view pattern);

  /// A part of a character class: a range, some general categories, a script, or the pairs of bounds in
  /// `ascii`.
  struct Member {
    char32_t low = 1;
    char32_t high = 0;
    uint32_t categories = 0;
    int script = no_script;
    const char* ascii = "";
    bool negated = false;
  };

  struct Class {
    /// Without the help of `ascii`.
    bool computes(std::span<const Member> members, char32_t character) const;

    uint32_t first = 0;  // in `members`
    uint32_t count = 0;
    bool negated = false;
    bool ignores_case = false;
    uint64_t ascii[2] = {};  // the answers for the first 128 characters
  };

  enum class Code : uint8_t {
    character,  // of the class `argument`
    byte,       // any
    fork,       // to the next instruction, and to the one `argument` further on
    jump,
    text_start,
    text_end,
    line_start,
    line_end,
    word_boundary,
    no_word_boundary,
  };

  struct Instruction {
    Code code;
    int32_t argument = 0;
  };

  bool accepts(int32_t position, char32_t character) const {
    const Class& wanted = classes[position];
    return character < 128 ? wanted.ascii[character / 64] >> character % 64 & 1
                           : wanted.computes(members, character);
  }

  static bool is_word(char32_t character);

  std::vector<Member> members;
  std::vector<Class> classes;
  std::vector<Instruction> program;  // running off its end is a match
  bool reads_bytes = false;          // whether threads can be in the middle of a character
};

/// A regular expression for any number of threads, with the automata that its matchers have left for later
/// ones.
class CachedRegex : public Regex {
 public:
  explicit CachedRegex(std::string_view pattern) : Regex(pattern) {}
  ~CachedRegex();

  /// Null if the pattern suits none.
  std::unique_ptr<Automaton> take_automaton() const;
  void keep(std::unique_ptr<Automaton> automaton) const;

 private:
  mutable std::atomic<Automaton*> spares_[8] = {};
};

/// The working memory for one thread's searches.
class Matcher {
 public:
  /// With a meter, a long search can be cancelled.
  explicit Matcher(const Regex& regex, WorkMeter* meter = nullptr);
  /// One that takes an automaton. It hands that on only if `finish` is called, since a failure may spoil it.
  Matcher(const CachedRegex& regex, WorkMeter* meter);
  ~Matcher();

  void finish();

  bool matches_whole(std::string_view text);
  /// The first match that starts at `from` or later.
  std::optional<std::string_view> find(std::string_view text, size_t from, bool anchored = false);

 private:
  friend class Automaton;

  struct Thread {
    size_t instruction;
    size_t start;
    size_t resumes = 0;  // a position still ahead, if it has read a character of which others read the bytes
  };

  std::optional<std::string_view> simulate(std::string_view text, size_t from, bool anchored);
  void follow(Thread thread, std::string_view text, size_t position);

  const Regex& regex_;
  WorkMeter* meter_;
  std::unique_ptr<Automaton> automaton_;
  std::vector<Thread> current_;  // these two are in order of their starts
  std::vector<Thread> next_;
  std::vector<size_t> pending_;
  std::vector<uint64_t> visited_;  // the last `round_` in which each instruction was reached
  uint64_t round_ = 0;
};

}  // namespace lissom
