// A deterministic automaton for a regular expression, built as far as the texts lead.
//
// A state is the set of instructions at which a Matcher's threads wait, and what kind of character came last.
// A symbol stands for the characters that the pattern cannot tell apart.
#pragma once

#include "ops/text/dictionary.h"
#include "ops/text/regex.h"

namespace lissom {

class Automaton {
 public:
  struct Outcome {
    bool is_known;  // or else the automaton is full
    size_t end;     // npos without a match
    size_t read;    // bytes
  };

  static bool suits(const Regex& regex) { return !regex.reads_bytes && regex.classes.size() <= 1 << 16; }

  explicit Automaton(const Regex& regex);

  /// Among those that start at `from`. The matcher serves as working memory.
  Outcome longest_match(Matcher& matcher, std::string_view text, size_t from);
  /// Counts bytes that were searched without it.
  void note_simulated(size_t bytes) { read_ += bytes + 1; }

 private:
  /// The start of a state's row in `moves_`, times 2, plus 1 if a match ends before the character.
  using Move = int32_t;
  static constexpr Move unknown = -1;
  /// What can come before a position.
  enum Context : uint8_t { text_start, newline, word, other };

  Context context_after(char32_t character) const;
  void restart();
  int32_t symbol_of(char32_t character);
  int32_t state_of(std::span<const int32_t> key);
  Move learn(Matcher& matcher, int32_t state, std::string_view text, size_t position, char32_t character);
  Move rare_move(Matcher& matcher, int32_t state, std::string_view text, size_t& position);

  const Regex& regex_;
  bool has_assertions_ = false;
  /// Symbol 0 is the end of the text. Those from `width_` on have no character in ASCII.
  int32_t width_ = 0;
  uint8_t ascii_symbols_[128];
  int32_t starts_[4];  // by context

  Dictionary symbols_;         // by the classes that they are in
  Dictionary characters_;      // the symbols of those beyond ASCII
  Dictionary states_;          // by their keys
  Dictionary rare_moves_;      // by state and symbol
  std::vector<int32_t> keys_;  // for each state, its context and its instructions
  /// For each state, a move for each symbol, and then the bounds of its key. The first state is the dead one.
  std::vector<Move> moves_;
  std::vector<int32_t> key_;  // of the state being made

  // Since the last restart.
  size_t bytes_ = 0, learnt_ = 0, read_ = 0;
};

}  // namespace lissom
