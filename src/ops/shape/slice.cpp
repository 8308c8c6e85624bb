// Slice and Split, whose results are views.
#include <algorithm>

#include "base/arithmetic.h"
#include "ops/core/binding.h"
#include "ops/core/locality.h"

namespace lissom {
namespace {

/// What a Slice asks of one axis.
struct Request {
  size_t axis;
  Dim start;
  Dim end;
  int64_t step;
};
using Requests = SmallVector<Request, 4>;

struct Window {
  int64_t start;
  int64_t count;
};

std::optional<Dims> read_bounds(Inference& op, std::string_view attribute, size_t input) {
  return op.has_input(input) ? op.read_dims(input) : to_dims(op.node.integers(attribute));
}

std::optional<Requests> read_requests(Inference& op) {
  const std::optional<Dims> starts = read_bounds(op, "starts", 1);
  const std::optional<Dims> ends = read_bounds(op, "ends", 2);
  const std::optional<Shape> axes = op.read_list("axes", 3);
  const std::optional<Shape> steps = op.read_list("steps", 4);
  if (!starts || !ends || !axes || !steps) return std::nullopt;
  const size_t count = starts->size();
  check(ends->size() == count && (axes->empty() || axes->size() == count) &&
            (steps->empty() || steps->size() == count),
        "starts {}, ends {}, axes {} and steps {} must be equally long", *starts, *ends, *axes, *steps);
  axis_flags(*axes, op.rank(0));
  Requests requests;
  for (size_t i = 0; i < count; ++i) {
    const int64_t step = steps->empty() ? 1 : (*steps)[i];
    check(step != 0, "the steps {} must not be 0", *steps);
    const size_t axis = normalize_axis(axes->empty() ? static_cast<int64_t>(i) : (*axes)[i], op.rank(0));
    requests.push_back({axis, (*starts)[i], (*ends)[i], std::max(step, -INT64_MAX)});
  }
  return requests;
}

/// For a request whose bounds are numbers.
Window window_of(const Request& request, int64_t size) {
  if (size == 0) return {0, 0};
  const auto position = [&](Dim bound, int64_t lowest, int64_t highest) {
    return std::clamp(bound.value() < 0 ? bound.value() + size : bound.value(), lowest, highest);
  };
  if (request.step > 0) {
    const int64_t start = position(request.start, 0, size);
    return {start, ceil_div(position(request.end, start, size) - start, request.step)};
  }
  // By the specification such an end gives nothing, but exported graphs mean "to the start" by it.
  const bool open_end = request.end == INT32_MAX || request.end == INT64_MAX;
  const int64_t start = position(request.start, 0, size - 1);
  return {start, ceil_div(start - (open_end ? -1 : position(request.end, -1, start)), -request.step)};
}

Dim sliced_size(const Request& request, Dim size) {
  if (size.known() && request.start.known() && request.end.known()) {
    return window_of(request, size.value()).count;
  }
  constexpr int64_t beyond_any_size = INT64_MAX / 16;
  const bool to_end = request.end == size || (request.end.known() && request.end.value() >= beyond_any_size);
  return request.start == 0 && request.step == 1 && to_end ? size : Dim::unknown();
}

void infer_slice(Inference& op) {
  const std::optional<Requests> requests = read_requests(op);
  if (!requests) return op.set_dims(0, unknown_dims(op.rank(0)));
  Dims dims = op.dims(0);
  for (const Request& request : *requests) dims[request.axis] = sliced_size(request, dims[request.axis]);
  op.set_dims(0, dims);

  if (dims.size() != 1 || requests->empty() || !dims[0].known()) return;
  if (const std::optional<Dims> values = op.peek_dims(0)) {
    const Request& request = requests->back();
    const Window window = window_of(request, std::ssize(*values));
    Dims picked;
    for (int64_t i = 0; i < window.count; ++i) picked.push_back((*values)[window.start + i * request.step]);
    op.set_values(0, std::move(picked));
  }
}

void bind_slice(Binding& op) {
  Operand view = op.strided_input(0);
  const Requests requests = *read_requests(op);
  for (const Request& request : requests) {
    const Window window = window_of(request, view.shape[request.axis]);
    view = view.sliced(request.axis, window.start, window.count, request.step);
  }
  op.set_output(0, std::move(view));
}

size_t split_axis(const Inference& op) { return normalize_axis(op.node.integer("axis"), op.rank(0)); }

/// The size of each part along the axis.
Dims split_sizes(Inference& op, Dim total) {
  const auto listed = static_cast<int64_t>(op.output_count());
  std::optional<Dims> sizes = read_bounds(op, "split", 1);
  if (!sizes) return unknown_dims(op.output_count());
  const bool counted = op.node.has("num_outputs");
  if (!sizes->empty()) {
    check(!counted, "either split or num_outputs may be given, but not both");
    check(std::ssize(*sizes) >= listed, "the sizes {} are too few for {} outputs", *sizes, listed);
    Dim sum = 0;
    for (const Dim size : *sizes) {
      check(may_be_at_most(0, size), "the sizes {} must not be negative", *sizes);
      sum = sum + size;
    }
    check(may_equal(sum, total), "the sizes {} do not add up to {}", *sizes, total);
    return *sizes;
  }
  const int64_t parts = counted ? op.node.integer("num_outputs") : listed;
  check(parts >= listed, "num_outputs is {}, but the node has {} outputs", parts, listed);
  const Dim size = counted ? (total + (parts - 1)) / parts : divide_exactly(total, parts);
  check(counted || may_equal(size * parts, total), "{} cannot be split into {} equal parts", total, parts);
  const Dim last = total - size * (parts - 1);
  check(may_be_at_most(0, last), "{} cannot be split into {} parts of which only the last is smaller", total,
        parts);
  Dims even(op.output_count(), size);
  if (counted && parts == listed) even.back() = last;
  return even;
}

void infer_split(Inference& op) {
  const size_t axis = split_axis(op);
  Dims dims = op.dims(0);
  const Dims sizes = split_sizes(op, dims[axis]);
  const std::optional<Dims> values = dims.size() == 1 && to_numbers(sizes) ? op.peek_dims(0) : std::nullopt;
  size_t start = 0;
  for (size_t i = 0; i < op.output_count(); ++i) {
    dims[axis] = sizes[i];
    op.set_dims(i, dims);
    if (!values) continue;
    const size_t end = start + static_cast<size_t>(sizes[i].value());
    op.set_values(i, values->slice(start, end));
    start = end;
  }
}

void bind_split(Binding& op) {
  const size_t axis = split_axis(op);
  const Dims sizes = split_sizes(op, op.dims(0)[axis]);
  int64_t start = 0;
  for (size_t i = 0; i < op.output_count(); start += sizes[i++].value()) {
    op.set_output(i, op.strided_input(0).sliced(axis, start, sizes[i].value()));
  }
}

bool splits_computed_channels(const Inference& op) {
  return op.node.integer("axis") == 1 && !op.node.inputs[0]->constant;
}

constexpr Locality split_locality = {splits_computed_channels};

}  // namespace

extern const Operator op_Slice = {
    .name = "Slice",
    .versions = "1 10 11 13",
    .inputs = "data:T starts:Tind@10.. ends:Tind@10.. axes:Tind?@10.. steps:Tind?@10..",
    .outputs = "output:T",
    .types = "T=tensors Tind~int32|int64@10..",
    .attributes = "starts:ints@..9 ends:ints@..9 axes:ints?@..9",
    .infer = infer_slice,
    .bind = bind_slice,
    .traits = {.cost = Cost::none},
};

extern const Operator op_Split = {
    .name = "Split",
    .versions = "2 11 13 18",
    .inputs = "input:T split:int64?@13..",
    .outputs = "outputs:T+",
    .types = "T=tensors",
    .attributes = "axis:int=0 split:ints?@..12 num_outputs:int?@18..",
    .infer = infer_split,
    .bind = bind_split,
    .locality = &split_locality,
    .traits = {.cost = Cost::none, .row_inputs = inputs_at<0>},
};

}  // namespace lissom
