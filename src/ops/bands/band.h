// One band of a chain: which rows it covers, and the steps that compute them.
#pragma once

#include <forward_list>
#include <vector>

#include "ops/bands/cut.h"
#include "ops/core/steps/step_list.h"

namespace lissom {

struct RowRange {
  int64_t begin = INT64_MAX, end = 0;

  int64_t count() const { return end - begin; }
};

/// The images that the links of a cut exchange with the rest of the graph.
struct BandPorts {
  BandPorts(const Chain& chain, int links);

  std::vector<int> images;  // the inputs, and then the outputs
  size_t input_count = 0;
};

struct BandRows {
  BandRows(const Chain& chain, const BandCut& cut, int64_t band);

  /// The rows of a port that the band reads or writes.
  const RowRange& of_port(const BandPorts& ports, size_t port) const {
    return (port < ports.input_count ? held : written)[ports.images[port]];
  }

  // By image.
  std::vector<RowRange> held;
  std::vector<RowRange> written;  // to the whole, if it is an output
  /// Equal for bands that the same steps serve.
  std::vector<int64_t> pattern;
};

/// The steps of a band, over buffers of their own: the ports' rows, and an arena.
class BandSteps {
 public:
  /// Throws if a link does not bind as the chain expects.
  BandSteps(const Chain& chain, int links, const BandPorts& ports, const BandRows& rows, int threads);

  /// What `run` needs: a multiple of 64.
  int64_t scratch_bytes() const;
  /// `ports` has the address of each one's first row.
  void run(std::span<std::byte* const> ports, std::byte* scratch) const;

 private:
  std::vector<Operand> bind(const Chain& chain, const Chain::Link& link, const BandRows& rows,
                            std::span<const Operand> images);
  const Node& with_pads(const Chain::Link& link, int64_t above, int64_t below);
  Ref as_port(const Operand& rows);

  StepList list_;
  std::forward_list<Node> padded_nodes_;
  std::vector<Ref> port_refs_;
  int64_t arena_bytes_ = 0;
};

}  // namespace lissom
