// Binding: from a graph and the shapes of its inputs to segments of steps.
#pragma once

#include <memory>
#include <span>

#include "runtime/segment.h"

namespace lissom {

/// Binds from the start of the graph, as far as the inputs' types and shapes allow.
std::unique_ptr<Segment> bind_first_segment(const Graph& graph, std::span<const Value> inputs, int threads);

/// Binds on from where a segment stopped, given the values that its steps have computed.
std::unique_ptr<Segment> bind_next_segment(const Segment& parent, std::span<const Value> steering,
                                           std::span<const Value> dynamic_values, int threads);

}  // namespace lissom
