#include "runtime/profile/trace.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdio>
#include <ctime>

#include "base/os/atomic_file.h"
#include "base/os/os.h"
#include "base/text.h"

namespace lissom {
namespace {

/// A service may leave profiling on for good. Later events are dropped.
constexpr size_t max_trace_bytes = size_t{256} << 20;

/// The length of the well-formed UTF-8 sequence of several bytes that starts the text, or 0.
size_t sequence_length(std::string_view text) {
  const auto length = static_cast<size_t>(std::countl_one(static_cast<uint8_t>(text[0])));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = text[0] & (0x7f >> length);
  for (const char letter : text.substr(1, length - 1)) {
    if ((letter & 0xc0) != 0x80) return 0;
    code = code << 6 | (letter & 0x3f);
  }
  constexpr uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  return code >= least[length] && code <= 0x10ffff && (code >> 11) != 0x1b ? length : 0;
}

std::string quoted(std::string_view text) {
  std::string out = "\"";
  while (!text.empty()) {
    const auto letter = static_cast<uint8_t>(text[0]);
    const bool plain = letter >= ' ' && letter < 0x80 && letter != '"' && letter != '\\';
    const size_t length = plain ? 1 : sequence_length(text);
    char escape[8];
    if (length == 0) std::snprintf(escape, sizeof escape, "\\u%04x", letter);
    out += length ? text.substr(0, length) : escape;
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out + '"';
}

int thread_number() {
  static std::atomic<int> count = 0;
  thread_local const int number = ++count;
  return number;
}

}  // namespace

Trace::Trace(std::string_view prefix) {
  const auto now = std::chrono::system_clock::now();
  start_time_ = static_cast<uint64_t>(std::chrono::nanoseconds(now.time_since_epoch()).count());
  const std::tm local = os::local_time(std::chrono::system_clock::to_time_t(now));
  char stamp[64];
  const size_t length = std::strftime(stamp, sizeof stamp, "%Y-%m-%d_%H-%M-%S", &local);
  std::snprintf(stamp + length, sizeof stamp - length, "_%06d",
                static_cast<int>(start_time_ / 1000 % 1'000'000));
  path_ = format_text("{}_{}.json", prefix, std::string_view(stamp));
}

Trace::~Trace() {
  try {
    if (!events_.empty()) finish();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lissom: warning: %s\n", error.what());
  }
}

void Trace::add_phase(std::string_view name, Time start) {
  add("Session", name, since_origin(start), since_origin(now()) - since_origin(start), "");
}

void Trace::add_run(Time start, std::span<const StepProfile> steps) {
  add_phase("model_run", start);
  for (const StepProfile& step : steps) {
    std::string nodes;
    for (const std::string& node : step.nodes) append_item(nodes, quoted(node));
    add("Node", (step.nodes.empty() ? step.op : step.nodes.front()) + "_kernel_time",
        since_origin(start) + step.start, step.seconds,
        format_text(R"("op_name": {}, "provider": {}, "shapes": {}, "nodes": [{}]{}{})", quoted(step.op),
                    quoted(step.provider.empty() ? cpu_provider : step.provider), quoted(step.shapes), nodes,
                    step.operands.empty() ? "" : ", ", step.operands));
  }
}

void Trace::add_events(std::span<const ProviderEvent> events) {
  for (const ProviderEvent& event : events) {
    std::string details;
    for (const auto& [key, value] : event.details) append_item(details, quoted(key) + ": " + quoted(value));
    add(event.category, event.name, event.start, event.seconds, details);
  }
}

std::string Trace::finish() {
  const std::lock_guard lock(mutex_);
  if (!recording_.exchange(false)) return path_;
  const std::string events = std::move(events_);
  events_.clear();
  AtomicFile file(path_);
  file.write("[\n");
  file.write(events);
  file.write("\n]\n");
  file.commit();
  return path_;
}

void Trace::add(const char* category, std::string_view name, double start, double seconds,
                std::string_view details) {
  const auto microseconds = [](double time) { return static_cast<int64_t>(time * 1e6); };
  const std::lock_guard lock(mutex_);
  if (!recording_ || events_.size() > max_trace_bytes) return;
  events_ += format_text(R"({}{"cat": "{}", "pid": {}, "tid": {}, "dur": {}, "ts": {}, "ph": "X", )",
                         events_.empty() ? "" : ",\n", category, os::process_id(), thread_number(),
                         microseconds(start + seconds) - microseconds(start), microseconds(start));
  events_ += format_text(R"("name": {}, "args": {{}}})", quoted(name), details);
}

}  // namespace lissom
