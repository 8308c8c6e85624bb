#include "ops/text/regex.h"

#include "ops/text/unicode.h"

namespace lissom {
namespace {

using Code = Regex::Code;

bool includes(const Regex::Member& member, char32_t character) {
  for (const char* bounds = member.ascii; *bounds; bounds += 2) {
    if (character >= static_cast<char32_t>(bounds[0]) && character <= static_cast<char32_t>(bounds[1]))
      return true;
  }
  return (character >= member.low && character <= member.high) ||
         (member.categories && (member.categories & category_of(character)));
}

bool is_word(char byte) { return includes({.ascii = "09AZ__az"}, static_cast<uint8_t>(byte)); }

bool holds(Code assertion, std::string_view text, size_t position) {
  const bool first = position == 0, last = position == text.size();
  switch (assertion) {
    case Code::text_start: return first;
    case Code::text_end: return last;
    case Code::line_start: return first || text[position - 1] == '\n';
    case Code::line_end: return last || text[position] == '\n';
    default:
      const bool boundary = (!first && is_word(text[position - 1])) != (!last && is_word(text[position]));
      return boundary == (assertion == Code::word_boundary);
  }
}

}  // namespace

bool Regex::Class::computes(std::span<const Member> all, char32_t character) const {
  const char32_t folded = ignores_case ? folded_case(character) : character;
  const char32_t capital =
      ignores_case && folded_case(upper_case(folded)) == folded ? upper_case(folded) : folded;
  for (const Member& member : all.subspan(first, count)) {
    const bool found = includes(member, character) ||
                       (ignores_case && (includes(member, folded) || includes(member, capital)));
    if (found != member.negated) return !negated;
  }
  return negated;
}

Matcher::Matcher(const Regex& regex) : regex_(regex), visited_(regex.program.size() + 1) {}
Matcher::~Matcher() = default;

/// Adds to `next_` what the thread reaches without reading a character.
void Matcher::follow(Thread thread, std::string_view text, size_t position) {
  for (size_t at = thread.instruction;;) {
    if (visited_[at] != round_) {
      visited_[at] = round_;
      const Regex::Instruction* instruction = regex_.program.data() + at;
      if (at == regex_.program.size() || instruction->code == Code::character) {
        next_.push_back({at, thread.start});
      } else if (instruction->code == Code::jump) {
        at += instruction->argument;
        continue;
      } else if (instruction->code == Code::fork || holds(instruction->code, text, position)) {
        if (instruction->code == Code::fork) pending_.push_back(at + instruction->argument);
        ++at;
        continue;
      }
    }
    if (pending_.empty()) return;
    at = pending_.back();
    pending_.pop_back();
  }
}

std::optional<std::string_view> Matcher::find(std::string_view text, size_t from, bool anchored) {
  std::optional<std::string_view> best;
  size_t best_start = 0;
  next_.clear();
  ++round_;
  for (size_t position = from;;) {
    const bool may_start = !best && (!anchored || position == from);
    if (may_start) follow({0, position}, text, position);
    if (!may_start && next_.empty()) return best;
    current_.swap(next_);
    next_.clear();
    ++round_;
    const size_t here = position;
    const bool at_end = here == text.size();
    const char32_t character = at_end ? 0 : next_character(text, position);
    for (const Thread thread : current_) {
      if (best && thread.start > best_start) break;
      if (thread.instruction == regex_.program.size()) {
        best_start = thread.start;
        best = text.substr(thread.start, here - thread.start);
      } else if (!at_end) {
        const Regex::Class& wanted = regex_.classes[regex_.program[thread.instruction].argument];
        if (character < 128 ? wanted.ascii[character / 64] >> character % 64 & 1
                            : wanted.computes(regex_.members, character))
          follow({thread.instruction + 1, thread.start}, text, position);
      }
    }
    if (at_end) return best;
  }
}

bool Matcher::matches_whole(std::string_view text) {
  const std::optional<std::string_view> match = find(text, 0, true);
  return match && match->size() == text.size();
}

}  // namespace lissom
