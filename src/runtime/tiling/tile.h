// One tile of a chain: which rows it covers, and the routines that compute them.
#pragma once

#include <forward_list>
#include <vector>

#include "runtime/schedule/linker.h"
#include "runtime/tiling/cut.h"

namespace lissom {

struct RowRange {
  int64_t begin = INT64_MAX, end = 0;

  int64_t count() const { return end - begin; }
};

/// The images that the links of a cut exchange with the rest of the graph.
struct TilePorts {
  TilePorts(const Chain& chain, int links);

  std::vector<int> images;  // the inputs, and then the outputs
  size_t input_count = 0;
};

struct TileRows {
  TileRows(const Chain& chain, const Cut& cut, int64_t tile);

  /// The rows of a port that the tile reads or writes.
  const RowRange& of_port(const TilePorts& ports, size_t port) const {
    return (port < ports.input_count ? held : written)[ports.images[port]];
  }

  // By image.
  std::vector<RowRange> held;
  std::vector<RowRange> written;  // to the whole, if it is an output
  /// Equal for tiles that the same schedule serves.
  std::vector<int64_t> pattern;
};

/// The routines of a tile, over buffers of their own: the ports' rows, and an arena.
class TileSchedule {
 public:
  /// Throws if a link does not bind as the chain expects.
  TileSchedule(const Chain& chain, int links, const TilePorts& ports, const TileRows& rows, int threads);

  /// What `run` needs: a multiple of 64.
  int64_t scratch_bytes() const;
  /// `ports` has the address of each one's first row.
  void run(std::span<std::byte* const> ports, std::byte* scratch) const;

 private:
  Operand add_input_port(const Chain& chain, const Chain::Image& image, const RowRange& rows);
  /// Returns the first of the results. `images` has the operands of those so far.
  uint32_t call(Linker& linker, const Chain& chain, const Chain::Link& link, const TileRows& rows,
                std::span<const Operand> images);
  const Node& with_pads(const Chain::Link& link, int64_t above, int64_t below);

  Schedule schedule_;
  std::forward_list<Node> padded_nodes_;
  std::vector<int64_t> port_offsets_;  // of the first row, within the port's buffer
};

}  // namespace lissom
