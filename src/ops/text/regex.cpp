#include "ops/text/regex.h"

#include <algorithm>

#include "ops/core/work_meter.h"
#include "ops/text/regex_automaton.h"

namespace lissom {
namespace {

using Code = Regex::Code;

bool includes(const Regex::Member& member, char32_t character) {
  for (const char* bounds = member.ascii; *bounds; bounds += 2) {
    if (character >= static_cast<char32_t>(bounds[0]) && character <= static_cast<char32_t>(bounds[1]))
      return true;
  }
  return (character >= member.low && character <= member.high) ||
         (member.categories && (member.categories & category_of(character))) ||
         (member.script != no_script && member.script == script_of(character));
}

bool is_word(char byte) { return Regex::is_word(static_cast<uint8_t>(byte)); }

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

bool Regex::is_word(char32_t character) { return includes({.ascii = "09AZ__az"}, character); }

bool Regex::Class::computes(std::span<const Member> all, char32_t character) const {
  if (character == no_character) return false;
  const std::array<char32_t, 4> cases = ignores_case ? cases_of(character) : std::array<char32_t, 4>{};
  for (const Member& member : all.subspan(first, count)) {
    const bool found = ignores_case
                           ? std::ranges::any_of(cases, [&](char32_t any) { return includes(member, any); })
                           : includes(member, character);
    if (found != member.negated) return !negated;
  }
  return negated;
}

CachedRegex::~CachedRegex() {
  for (const std::atomic<Automaton*>& spare : spares_) delete spare.load();
}

std::unique_ptr<Automaton> CachedRegex::take_automaton() const {
  for (std::atomic<Automaton*>& spare : spares_) {
    if (Automaton* const taken = spare.exchange(nullptr)) return std::unique_ptr<Automaton>(taken);
  }
  return Automaton::suits(*this) ? std::make_unique<Automaton>(*this) : nullptr;
}

void CachedRegex::keep(std::unique_ptr<Automaton> automaton) const {
  for (std::atomic<Automaton*>& spare : spares_) {
    if (automaton) automaton.reset(spare.exchange(automaton.release()));
  }
}

Matcher::Matcher(const Regex& regex, WorkMeter* meter)
    : regex_(regex), meter_(meter), visited_(regex.program.size() + 1) {}
Matcher::Matcher(const CachedRegex& regex, WorkMeter* meter)
    : Matcher(static_cast<const Regex&>(regex), meter) {
  automaton_ = regex.take_automaton();
}
Matcher::~Matcher() = default;

void Matcher::finish() {
  if (automaton_) static_cast<const CachedRegex&>(regex_).keep(std::move(automaton_));
}

/// Adds to `next_` what the thread reaches without reading a character.
void Matcher::follow(Thread thread, std::string_view text, size_t position) {
  for (size_t at = thread.instruction;;) {
    if (visited_[at] != round_) {
      visited_[at] = round_;
      const Regex::Instruction* instruction = regex_.program.data() + at;
      if (at == regex_.program.size() || instruction->code <= Code::byte) {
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
  if (!automaton_) return simulate(text, from, anchored);
  // Trying each start in turn could take quadratic time, so only so much may be read in vain.
  for (int64_t allowance = 256; allowance > 0; allowance += 16) {
    const Automaton::Outcome outcome = automaton_->longest_match(*this, text, from);
    if (!outcome.is_known) break;
    if (outcome.end != std::string_view::npos) return text.substr(from, outcome.end - from);
    if (anchored || from == text.size()) return std::nullopt;
    allowance -= static_cast<int64_t>(outcome.read);
    try_next_character(text, from);
  }
  const std::optional<std::string_view> match = simulate(text, from, anchored);
  automaton_->note_simulated(match ? match->data() + match->size() - text.data() - from : text.size() - from);
  return match;
}

std::optional<std::string_view> Matcher::simulate(std::string_view text, size_t from, bool anchored) {
  std::optional<std::string_view> best;
  size_t best_start = 0;
  next_.clear();
  ++round_;
  for (size_t position = from;;) {
    const bool may_start = !best && (!anchored || position == from);
    if (may_start) follow({0, position}, text, position);
    if (!may_start && next_.empty()) return best;
    if (meter_) meter_->add(std::ssize(next_) + 1);
    current_.swap(next_);
    next_.clear();
    ++round_;
    const size_t here = position;
    const bool at_end = here == text.size();
    size_t end = here;
    const char32_t character = at_end ? no_character : try_next_character(text, end);
    position = regex_.reads_bytes ? here + 1 : end;
    for (Thread thread : current_) {
      if (best && thread.start > best_start) break;
      if (thread.resumes <= here) {
        if (thread.instruction == regex_.program.size()) {
          best_start = thread.start;
          best = text.substr(thread.start, here - thread.start);
          continue;
        }
        const Regex::Instruction wanted = regex_.program[thread.instruction++];
        if (wanted.code == Code::byte ? at_end : !regex_.accepts(wanted.argument, character)) continue;
        thread.resumes = wanted.code == Code::byte ? position : end;
      }
      thread.resumes == position ? follow(thread, text, position) : next_.push_back(thread);
    }
    if (at_end) return best;
  }
}

bool Matcher::matches_whole(std::string_view text) {
  const std::optional<std::string_view> match = find(text, 0, true);
  return match && match->size() == text.size();
}

}  // namespace lissom
