#include "ops/bands/band.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/core/steps/arena_poison.h"
#include "ops/core/steps/memory_check.h"
#include "ops/core/steps/memory_plan.h"

namespace lissom {
namespace {

void include(RowRange& range, const RowRange& other) {
  range = {std::min(range.begin, other.begin), std::max(range.end, other.end)};
}

/// What some output rows read, padding included.
RowRange reached(const WindowAxis& axis, const RowRange& output) {
  return {output.begin * axis.stride - axis.pad_begin,
          (output.end - 1) * axis.stride - axis.pad_begin + extent_of(axis)};
}

RowRange unpadded(const WindowAxis& axis, const RowRange& rows) {
  return {std::max<int64_t>(rows.begin, 0), std::min(rows.end, axis.input)};
}

/// The steps of vector kernels need nothing of a run but its addresses.
class BandRun final : public Run {
 public:
  explicit BandRun(std::byte* const* bases) { bases_ = bases; }

  void set_value(Ref, Value) override { unsupported(); }
  std::string_view keep_text(std::string_view) override { unsupported(); }
  void call(const Graph&, std::span<const Value>, std::span<Value>) override { unsupported(); }

 private:
  [[noreturn]] static void unsupported() { fail(ErrorCode::fail, "a band takes only plain steps"); }
  const Value* held_value(uint32_t) const override { return nullptr; }
};

}  // namespace

BandPorts::BandPorts(const Chain& chain, int links) {
  for (int i = 0; i < std::ssize(chain.images); ++i) {
    const Chain::Image& image = chain.images[i];
    if (image.maker == Chain::none && !image.readers.empty() && image.readers[0] < links) {
      images.insert(images.begin() + static_cast<ptrdiff_t>(input_count++), i);
    } else if (image.maker != Chain::none && image.maker < links && image.outlives(links)) {
      images.push_back(i);
    }
  }
}

BandRows::BandRows(const Chain& chain, const BandCut& cut, int64_t band)
    : held(chain.images.size()), written(chain.images.size()) {
  // The taller bands come first, so that few patterns occur.
  const int64_t last_rows = chain.links[cut.links - 1].rows;
  const auto start = [&](int64_t index) {
    return last_rows / cut.bands * index + std::min(index, last_rows % cut.bands);
  };
  for (int i = cut.links; i-- > 0;) {
    const Chain::Link& link = chain.links[i];
    const int64_t scale = rows_for_each(link.rows, last_rows);
    RowRange rows;
    for (const int output : link.outputs) {
      if (chain.images[output].outlives(cut.links))
        written[output] = {scale * start(band), band + 1 == cut.bands ? link.rows : scale * start(band + 1)};
      include(rows, held[output]);
      include(rows, written[output]);
    }
    for (const int output : link.outputs) held[output] = rows;
    for (size_t input = 0; input < link.inputs.size(); ++input) {
      if (link.inputs[input] == Chain::none || !chain.images[link.inputs[input]].has_rows) continue;
      const WindowAxis axis = link.reach(input);
      include(held[link.inputs[input]], unpadded(axis, reached(axis, rows)));
    }
  }
  for (const Chain::Link& link : std::span(chain.links).first(cut.links)) {
    const RowRange& rows = held[link.outputs[0]];
    pattern.push_back(rows.count());
    for (const int output : link.outputs) {
      if (written[output].count() > 0)
        pattern.insert(pattern.end(), {written[output].begin - rows.begin, written[output].count()});
    }
    for (size_t input = 0; input < link.inputs.size(); ++input) {
      if (link.inputs[input] == Chain::none || !chain.images[link.inputs[input]].has_rows) continue;
      const RowRange& source = held[link.inputs[input]];
      pattern.insert(pattern.end(), {reached(link.reach(input), rows).begin - source.begin, source.count()});
    }
  }
}

BandSteps::BandSteps(const Chain& chain, int links, const BandPorts& ports, const BandRows& rows, int threads)
    : list_(threads, INT64_MAX) {
  std::vector<Operand> images(chain.images.size());
  for (const int port : std::span(ports.images).first(ports.input_count)) {
    Operand& image = images[port] = chain.images[port].given;
    if (image.rank() == chain.images[chain.links[0].outputs[0]].shape.size()) image.shape[0] = 1;
    if (chain.images[port].has_rows) image.shape[2] = rows.held[port].count();
    image.ref = {};
    const ByteRange reach = bytes_reached(image);
    image.ref = list_.add_buffer({.storage = Storage::input, .bytes = reach.end - reach.begin});
    image.ref.offset = -reach.begin;
    port_refs_.push_back(image.ref);
  }
  for (const Chain::Link& link : std::span(chain.links).first(links)) {
    std::vector<Operand> results = bind(chain, link, rows, images);
    for (size_t i = 0; i < link.outputs.size(); ++i) {
      const int output = link.outputs[i];
      const RowRange &held = rows.held[output], &written = rows.written[output];
      Shape expected = chain.images[output].shape;
      expected[0] = 1;
      expected[2] = held.count();
      check(i < results.size() && results[i].shape == expected && results[i].type == ElementType::f32,
            "a band came out in another shape");
      images[output] = std::move(results[i]);
      if (written.count() > 0)
        port_refs_.push_back(as_port(images[output].sliced(2, written.begin - held.begin, written.count())));
    }
  }
  arena_bytes_ = plan_arena(list_.buffers);
  check_arena(list_.buffers, arena_bytes_);
}

std::vector<Operand> BandSteps::bind(const Chain& chain, const Chain::Link& link, const BandRows& rows,
                                     std::span<const Operand> images) {
  const Node* node = link.node;
  std::vector<Operand> arguments(link.inputs.size());
  for (size_t i = 0; i < link.inputs.size(); ++i) {
    const int input = link.inputs[i];
    if (input == Chain::none) {
      if (const Edge* edge = node->inputs[i]) arguments[i] = list_.add_constant(edge->constant->tensor);
    } else if (!chain.images[input].has_rows) {
      arguments[i] = images[input];
    } else {
      const RowRange wanted = reached(link.reach(i), rows.held[link.outputs[0]]),
                     real = unpadded(link.reach(i), wanted);
      arguments[i] = images[input].sliced(2, real.begin - rows.held[input].begin, real.count());
      if (i == 0 && !link.window.empty())
        node = &with_pads(link, real.begin - wanted.begin, wanted.end - real.end);
    }
  }
  return list_.bind(*node, arguments).results;
}

const Node& BandSteps::with_pads(const Chain::Link& link, int64_t above, int64_t below) {
  Shape pads = pads_of(link.window);
  if (std::ranges::count(pads, 0) == std::ssize(pads) && above == 0 && below == 0) return *link.node;
  pads[0] = above;
  pads[link.window.size()] = below;
  Node& node = padded_nodes_.emplace_front(*link.node);
  node.set({"pads", pads});
  node.set({"auto_pad", std::string("NOTSET")});
  return node;
}

/// Makes the step that computes the rows write them to their place in the whole, or else adds a copy.
Ref BandSteps::as_port(const Operand& rows) {
  const Shape order = channels_last_order(rows.rank());
  Operand port = rows;
  if (list_.buffers[rows.ref.buffer].storage != Storage::arena ||
      !list_.fills_its_buffer(rows.transposed(order))) {
    port = list_.add_temporary(rows.type, rows.shape, order);
    list_.copy(port, rows);
  }
  list_.buffers[port.ref.buffer].storage = Storage::output;
  return port.ref;
}

int64_t BandSteps::scratch_bytes() const {
  return arena_bytes_ + round_up(std::ssize(list_.buffers) * int64_t{sizeof(std::byte*)}, 64);
}

void BandSteps::run(std::span<std::byte* const> ports, std::byte* scratch) const {
  auto** const bases = reinterpret_cast<std::byte**>(scratch + arena_bytes_);
  for (size_t i = 0; i < list_.buffers.size(); ++i) {
    const Buffer& buffer = list_.buffers[i];
    bases[i] = buffer.offset >= 0 ? scratch + buffer.offset : address_of(buffer.value);
  }
  for (size_t port = 0; port < ports.size(); ++port)
    bases[port_refs_[port].buffer] = ports[port] - port_refs_[port].offset;
  BandRun run(bases);
  ArenaPoison poison(list_.buffers, scratch, arena_bytes_);
  for (const Step& step : list_.steps) {
    poison.begin_step();
    step.body(run);
  }
}

}  // namespace lissom
