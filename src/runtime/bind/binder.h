// Binding: from a graph and the shapes of its inputs to segments of steps.
#pragma once

#include <memory>

#include "runtime/bind/segment.h"

namespace lissom {

/// Binds from the start of the graph, or on from where `parent` stopped, as far as the entry's types, shapes
/// and constants allow. A segment with a record can be rebound to another entry later.
std::unique_ptr<Segment> bind_segment(const Graph& graph, const Segment* parent, SegmentEntry entry,
                                      int threads, bool with_record);

}  // namespace lissom
