#include "ort/host/profiler.h"

#include <algorithm>
#include <exception>

struct OrtProfilingEvent {
  OrtProfilingEventCategory category;
  std::string name;
  int64_t start_us;
  int64_t duration_us;
  lissom::NamedTexts details;
};

struct OrtProfilingEventsContainer {
  std::vector<lissom::ProviderEvent>& events;
};

namespace lissom::ort {

PluginProfiler::~PluginProfiler() {
  if (plugin_) plugin_->Release(plugin_);
}

void PluginProfiler::start(OrtEp* ep, double elapsed) {
  if (const auto create = member_since(25, ep, &OrtEp::CreateProfiler))
    factory_.call("to make its profiler", [&] { return create(ep, &plugin_); });
  if (!plugin_) return;
  const std::chrono::nanoseconds offset(static_cast<int64_t>(elapsed * 1e9));
  origin_ = Clock::now() - std::chrono::duration_cast<Clock::duration>(offset);
  factory_.call("to start its profiler", [&] { return plugin_->StartProfiling(plugin_, offset.count()); });
  is_recording_ = true;
}

void PluginProfiler::surround(const Node& node, FunctionRef<void()> work) {
  if (!is_recording_ || !plugin_->StartEvent || !plugin_->StopEvent) return work();
  const int64_t start = microseconds();
  uint64_t id = 0;
  if (const std::lock_guard lock(mutex_); is_recording_) {
    // Plug-ins take the number for the time as well, in microseconds.
    const auto now = std::chrono::duration_cast<std::chrono::microseconds>(
        std::chrono::high_resolution_clock::now().time_since_epoch());
    id = last_id_ = std::max(last_id_ + 1, static_cast<uint64_t>(now.count()));
    factory_.call("to profile", [&] { return plugin_->StartEvent(plugin_, id); });
  }
  const auto stop = [&] {
    const OrtProfilingEvent event = {OrtProfilingEventCategory_NODE,
                                     node.name + "_kernel_time",
                                     start,
                                     microseconds() - start,
                                     {{"op_name", node.type}, {"provider", factory_.name}}};
    const std::lock_guard lock(mutex_);
    if (is_recording_) factory_.call("to profile", [&] { return plugin_->StopEvent(plugin_, id, &event); });
  };
  try {
    work();
  } catch (...) {
    stop();
    throw;
  }
  stop();
}

void PluginProfiler::finish(std::vector<ProviderEvent>& events) {
  const auto exclusive = factory_.exclusive_use();
  const std::lock_guard lock(mutex_);
  if (!is_recording_.exchange(false)) return;
  OrtProfilingEventsContainer container = {events};
  factory_.call("to end its profile", [&] { return plugin_->EndProfiling(plugin_, &container); });
}

void CreateProfilingEvent(OrtProfilingEventCategory category, int32_t, int32_t, const char* name,
                          int64_t start_us, int64_t duration_us, const char* const* keys,
                          const char* const* values, size_t count, OrtProfilingEvent** out) {
  check(category >= OrtProfilingEventCategory_SESSION && category <= OrtProfilingEventCategory_API,
        "{} is no category of events", +category);
  *out = new OrtProfilingEvent{category, name, start_us, duration_us, named_texts(keys, values, count)};
}

void ReleaseProfilingEvent(OrtProfilingEvent* event) { delete event; }
void ProfilingEvent_GetCategory(const OrtProfilingEvent* event, OrtProfilingEventCategory* out) {
  *out = event->category;
}
void ProfilingEvent_GetName(const OrtProfilingEvent* event, const char** out) { *out = event->name.c_str(); }
void ProfilingEvent_GetTimestampUs(const OrtProfilingEvent* event, int64_t* out) { *out = event->start_us; }
void ProfilingEvent_GetDurationUs(const OrtProfilingEvent* event, int64_t* out) { *out = event->duration_us; }

void ProfilingEvent_GetArgValue(const OrtProfilingEvent* event, const char* key, const char** out) {
  const auto found = std::ranges::find(event->details, key, &NamedTexts::value_type::first);
  *out = found == event->details.end() ? nullptr : found->second.c_str();
}

void ProfilingEventsContainer_AddEvents(OrtProfilingEventsContainer* container,
                                        const OrtProfilingEvent* const* events, size_t count) {
  static constexpr const char* categories[] = {"Session", "Node", "Kernel", "Api"};
  for (const OrtProfilingEvent* event : pointers(events, count, "events")) {
    container->events.push_back({categories[event->category], event->name,
                                 static_cast<double>(event->start_us) / 1e6,
                                 static_cast<double>(event->duration_us) / 1e6, event->details});
  }
}

}  // namespace lissom::ort
