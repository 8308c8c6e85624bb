#include "ops/text/regex_automaton.h"

#include <algorithm>
#include <array>

#include "ops/core/work_meter.h"

namespace lissom {
namespace {

constexpr size_t most_automaton_bytes = 4 << 20;
/// What an entry of a Dictionary takes besides its key.
constexpr size_t entry_bytes = 64;
/// A full automaton starts afresh only once so many bytes have been read for each move that it has learnt.
constexpr size_t bytes_per_move = 16;

}  // namespace

Automaton::Automaton(const Regex& regex) : regex_(regex) {
  for (const Regex::Instruction instruction : regex.program)
    has_assertions_ |= instruction.code > Regex::Code::jump;
  restart();
}

Automaton::Context Automaton::context_after(char32_t character) const {
  if (!has_assertions_) return text_start;
  return character == '\n' ? newline : Regex::is_word(character) ? word : other;
}

void Automaton::restart() {
  for (Dictionary* dictionary : {&symbols_, &characters_, &states_, &rare_moves_}) *dictionary = Dictionary();
  keys_.clear();
  bytes_ = learnt_ = read_ = 0;
  for (char32_t character = 0; character < 128; ++character)
    ascii_symbols_[character] = static_cast<uint8_t>(symbol_of(character));
  width_ = static_cast<int32_t>(symbols_.size()) + 1;
  moves_.assign(width_ + 2, 0);
  for (int32_t context = 0; context < 4; ++context) starts_[context] = state_of(std::array{context, 0});
}

int32_t Automaton::symbol_of(char32_t character) {
  const auto count = static_cast<int32_t>(regex_.classes.size());
  std::string classes(count / 8 + 2, 0);
  for (int32_t i = 0; i < count; ++i)
    classes[i / 8] = static_cast<char>(classes[i / 8] | int{regex_.accepts(i, character)} << i % 8);
  classes.back() = static_cast<char>(context_after(character));
  int64_t& symbol = symbols_[classes];
  if (symbol == Dictionary::absent) symbol = symbols_.size(), bytes_ += entry_bytes + classes.size();
  return static_cast<int32_t>(symbol);
}

int32_t Automaton::state_of(std::span<const int32_t> key) {
  if (key.size() == 1) return 0;
  int64_t& state = states_[{reinterpret_cast<const char*>(key.data()), key.size_bytes()}];
  if (state == Dictionary::absent) {
    state = std::ssize(moves_);
    for (int32_t symbol = 0; symbol < width_; ++symbol) moves_.push_back(unknown);
    moves_.push_back(static_cast<int32_t>(keys_.size()));
    for (const int32_t element : key) keys_.push_back(element);
    moves_.push_back(static_cast<int32_t>(keys_.size()));
    bytes_ += entry_bytes + 2 * key.size_bytes() + width_ * sizeof(Move);
  }
  return static_cast<int32_t>(state);
}

/// Assertions look at the text, but see only what the state and the symbol tell.
Automaton::Move Automaton::learn(Matcher& matcher, int32_t state, std::string_view text, size_t position,
                                 char32_t character) {
  ++learnt_;
  matcher.next_.clear();
  ++matcher.round_;
  for (int32_t i = moves_[state + width_] + 1; i < moves_[state + width_ + 1]; ++i)
    matcher.follow({static_cast<size_t>(keys_[i]), 0}, text, position);
  if (matcher.meter_) matcher.meter_->add(std::ssize(matcher.next_));
  bool matches = false;
  key_.assign(1, context_after(character));
  for (const Matcher::Thread& thread : matcher.next_) {
    if (thread.instruction == regex_.program.size()) {
      matches = true;
    } else if (regex_.accepts(regex_.program[thread.instruction].argument, character)) {
      key_.push_back(static_cast<int32_t>(thread.instruction + 1));
    }
  }
  std::make_heap(key_.begin() + 1, key_.end());  // which sorts in less code than std::sort
  std::sort_heap(key_.begin() + 1, key_.end());
  return 2 * state_of(key_) + matches;
}

/// For what is not in ASCII or not learnt yet. Gives `unknown` if there is no room to learn it.
Automaton::Move Automaton::rare_move(Matcher& matcher, int32_t state, std::string_view text,
                                     size_t& position) {
  const size_t here = position;
  const bool is_full = bytes_ > most_automaton_bytes;
  const char32_t character = here == text.size() ? no_character : try_next_character(text, position);
  int64_t symbol = here == text.size() ? 0
                   : character < 128   ? ascii_symbols_[character]
                                       : characters_.find(as_key(character));
  if (symbol == Dictionary::absent) {
    if (is_full) return unknown;
    if (matcher.meter_) matcher.meter_->add(std::ssize(regex_.classes));
    symbol = characters_[as_key(character)] = symbol_of(character);
    bytes_ += entry_bytes;
    ++learnt_;
  }
  const std::array pair{state, static_cast<int32_t>(symbol)};
  static_assert(Dictionary::absent == unknown);
  Move move = symbol < width_ ? moves_[state + symbol] : static_cast<Move>(rare_moves_.find(as_key(pair)));
  if (move != unknown || is_full) return move;
  move = learn(matcher, state, text, here, character);
  if (symbol < width_) return moves_[state + symbol] = move;
  rare_moves_[as_key(pair)] = move;
  bytes_ += entry_bytes;
  return move;
}

Automaton::Outcome Automaton::longest_match(Matcher& matcher, std::string_view text, size_t from) {
  if (bytes_ > most_automaton_bytes && read_ > bytes_per_move * learnt_) restart();
  int32_t state = starts_[from == 0 ? text_start : context_after(static_cast<uint8_t>(text[from - 1]))];
  size_t position = from, end = std::string_view::npos;
  Move move = 0;
  do {
    // The common characters, for at most as long as a cancellation may wait.
    const size_t begin = position, limit = std::min(text.size(), position + 4096);
    const Move* const moves = moves_.data();
    for (; position < limit && state != 0; ++position) {
      const auto byte = static_cast<uint8_t>(text.data()[position]);
      if (byte >= 128 || (move = moves[state + ascii_symbols_[byte]]) == unknown) break;
      if (move & 1) end = position;
      state = move >> 1;
    }
    if (matcher.meter_) matcher.meter_->add(static_cast<int64_t>(position - begin) + 1);
    if (state == 0) break;
    size_t next = position;
    move = rare_move(matcher, state, text, next);
    if (move == unknown) break;
    if (move & 1) end = position;
    state = move >> 1;
    position = next;
  } while (state != 0);
  read_ += position - from;
  return {move != unknown, end, position - from};
}

}  // namespace lissom
