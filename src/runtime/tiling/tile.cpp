#include "runtime/tiling/tile.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/check.h"
#include "ops/conv/geometry.h"
#include "runtime/schedule/arena_poison.h"
#include "runtime/schedule/memory_check.h"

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
class TileRun final : public Run {
 public:
  void run(const Schedule::FlatStep& step, std::byte* const* addresses) {
    bases_ = addresses + step.first_number;
    step.body(*this);
  }

  void set_value(Ref, Value) override { unsupported(); }
  std::string_view keep_text(std::string_view) override { unsupported(); }
  void call(const Graph&, std::span<const Value>, std::span<Value>) override { unsupported(); }

 private:
  [[noreturn]] static void unsupported() { fail(ErrorCode::fail, "a tile takes only plain steps"); }
  const Value* held_value(uint32_t) const override { return nullptr; }
};

}  // namespace

TilePorts::TilePorts(const Chain& chain, int links) {
  for (int i = 0; i < std::ssize(chain.images); ++i) {
    const Chain::Image& image = chain.images[i];
    if (image.maker == Chain::none && !image.readers.empty() && image.readers[0] < links) {
      images.insert(images.begin() + static_cast<ptrdiff_t>(input_count++), i);
    } else if (image.maker != Chain::none && image.maker < links && image.outlives(links)) {
      images.push_back(i);
    }
  }
}

TileRows::TileRows(const Chain& chain, const Cut& cut, int64_t tile)
    : held(chain.images.size()), written(chain.images.size()) {
  // The taller tiles come first, so that few patterns occur.
  const int64_t last_rows = chain.links[cut.links - 1].rows;
  const auto start = [&](int64_t index) {
    return last_rows / cut.tiles * index + std::min(index, last_rows % cut.tiles);
  };
  for (int i = cut.links; i-- > 0;) {
    const Chain::Link& link = chain.links[i];
    const int64_t scale = rows_for_each(link.rows, last_rows);
    RowRange rows;
    for (const int output : link.outputs) {
      if (chain.images[output].outlives(cut.links))
        written[output] = {scale * start(tile), tile + 1 == cut.tiles ? link.rows : scale * start(tile + 1)};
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

TileSchedule::TileSchedule(const Chain& chain, int links, const TilePorts& ports, const TileRows& rows,
                           int threads) {
  schedule_.buffers.resize(1);
  std::vector<Operand> images(chain.images.size());
  for (const int port : std::span(ports.images).first(ports.input_count))
    images[port] = add_input_port(chain, chain.images[port], rows.held[port]);

  Dataflow dataflow{.operands = std::vector<Operand>(1)};
  Linker linker(schedule_, dataflow, threads, false);
  for (const Chain::Link& link : std::span(chain.links).first(links)) {
    uint32_t result = call(linker, chain, link, rows, images);
    for (const int output : link.outputs) images[output] = linker.operand(result++);
    for (const int output : link.outputs) {
      const Operand& image = images[output];
      const RowRange &held = rows.held[output], &written = rows.written[output];
      Shape expected = chain.images[output].shape;
      expected[0] = 1;
      expected[2] = held.count();
      check(image.shape == expected && image.type == ElementType::f32, "a tile came out in another shape");
      if (written.count() <= 0) continue;
      const Operand pixels = image.sliced(2, written.begin - held.begin, written.count())
                                 .transposed(channels_last_order(image.rank()));
      linker.place_in_output(linker.add(pixels), static_cast<uint32_t>(port_offsets_.size()));
      port_offsets_.push_back(0);
    }
  }
  schedule_.plan_memory();
  check_arena(schedule_.buffers, schedule_.arena_bytes);
}

Operand TileSchedule::add_input_port(const Chain& chain, const Chain::Image& image, const RowRange& rows) {
  Operand port = image.given;
  if (port.rank() == chain.images[chain.links[0].outputs[0]].shape.size()) port.shape[0] = 1;
  if (image.has_rows) port.shape[2] = rows.count();
  port.ref = {};
  const ByteRange reach = bytes_reached(port);
  port.ref = {.buffer = static_cast<uint32_t>(schedule_.buffers.size()), .offset = -reach.begin};
  schedule_.buffers.push_back({.storage = Storage::input,
                               .index = static_cast<uint32_t>(port_offsets_.size()),
                               .bytes = reach.end - reach.begin});
  port_offsets_.push_back(port.ref.offset);
  return port;
}

uint32_t TileSchedule::call(Linker& linker, const Chain& chain, const Chain::Link& link, const TileRows& rows,
                            std::span<const Operand> images) {
  const Node* node = link.node;
  SmallVector<uint32_t, 16> arguments(link.inputs.size());
  for (size_t i = 0; i < link.inputs.size(); ++i) {
    const int input = link.inputs[i];
    if (input == Chain::none) {
      if (const Edge* edge = node->inputs[i])
        arguments[i] = linker.add_constant(edge->constant->tensor.get());
    } else if (!chain.images[input].has_rows) {
      arguments[i] = linker.add(images[input]);
    } else {
      const RowRange wanted = reached(link.reach(i), rows.held[link.outputs[0]]),
                     real = unpadded(link.reach(i), wanted);
      arguments[i] = linker.add(images[input].sliced(2, real.begin - rows.held[input].begin, real.count()));
      if (i == 0 && !link.window.empty())
        node = &with_pads(link, real.begin - wanted.begin, wanted.end - real.end);
    }
  }
  const auto [routine, first_result] = linker.call(*node, arguments);
  check(!routine.results.empty(), "a node of a tile was not bound whole");
  return first_result;
}

const Node& TileSchedule::with_pads(const Chain::Link& link, int64_t above, int64_t below) {
  Shape pads = pads_of(link.window);
  if (std::ranges::count(pads, 0) == std::ssize(pads) && above == 0 && below == 0) return *link.node;
  pads[0] = above;
  pads[link.window.size()] = below;
  Node& node = padded_nodes_.emplace_front(*link.node);
  node.set({"pads", pads});
  node.set({"auto_pad", std::string("NOTSET")});
  return node;
}

int64_t TileSchedule::scratch_bytes() const {
  return schedule_.arena_bytes + round_up(std::ssize(schedule_.numbers) * int64_t{sizeof(std::byte*)}, 64);
}

void TileSchedule::run(std::span<std::byte* const> ports, std::byte* scratch) const {
  const auto address = [&](const Buffer& buffer) {
    if (buffer.storage == Storage::constant) return address_of(buffer.value);
    if (buffer.storage == Storage::arena) return scratch + buffer.offset;
    return ports[buffer.index] - port_offsets_[buffer.index];
  };
  auto** const addresses = reinterpret_cast<std::byte**>(scratch + schedule_.arena_bytes);
  for (size_t i = 0; i < schedule_.numbers.size(); ++i)
    addresses[i] = address(schedule_.buffers[schedule_.numbers[i]]);
  TileRun run;
  ArenaPoison poison(schedule_.buffers, scratch, schedule_.arena_bytes);
  for (const Schedule::FlatStep& step : schedule_.steps) {
    poison.begin_step();
    run.run(step, addresses);
  }
}

}  // namespace lissom
