#include "runtime/tiling/cut.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace lissom {
namespace {

/// What a tile may hold at once, for a second-level cache of 512 KB or more and a quick third.
constexpr double tile_bytes = 768 << 10;

// Rough times, in nanoseconds.
constexpr double per_flop = 1.0 / 150, per_cached_byte = 0.015, per_step = 700;

/// Prefetching hides a pass over an image of this size, which comes from the third-level cache.
constexpr double hidden_bytes = 3e6;

/// What a pass over an image costs more than one over tiles.
double cost_of_a_pass(double bytes) {
  constexpr double per_byte_and_megabyte = 0.004, most = 0.04;
  return bytes * std::clamp(per_byte_and_megabyte * (bytes - hidden_bytes) / 1e6, 0.0, most);
}

/// The rows of an image that a tile of `h` rows needs: scale * h + above + below.
struct Need {
  double scale = 0, above = 0, below = 0;

  void include(const Need& other) {
    *this = {std::max(scale, other.scale), std::max(above, other.above), std::max(below, other.below)};
  }
};

/// The links from `begin` up to `end`, tiled.
class Estimate {
 public:
  Estimate(const Chain& chain, int begin, int end)
      : chain_(chain),
        begin_(begin),
        end_(end),
        rows_(chain.links[end - 1].rows),
        needs_(chain.images.size()) {
    if (find_needs()) tiles = count_tiles();
  }

  /// In nanoseconds.
  double gain() const {
    double gain = 0;
    const auto batch = static_cast<double>(chain_.images[chain_.links[begin_].outputs[0]].shape[0]);
    for (int i = begin_; i < end_; ++i) {
      const Chain::Link& link = chain_.links[i];
      double work = link.flops * per_flop;
      const Need& need = needs_[link.outputs[0]];
      const double repeated =
          (need.above + need.below) * static_cast<double>(tiles - 1) / static_cast<double>(link.rows);
      for (const int output : link.outputs) {
        const Chain::Image& image = chain_.images[output];
        const auto reads =
            static_cast<double>(std::ranges::count_if(image.readers, [&](int r) { return r < end_; }));
        const bool leaves = image.outlives(end_);
        gain += cost_of_a_pass(image.bytes()) * (reads + !leaves);
        if (leaves && (repeated > 0 || link.outputs.size() > 1)) gain -= 2 * image.bytes() * per_cached_byte;
        work += image.bytes() * per_cached_byte;
      }
      gain -= work * repeated +
              batch * static_cast<double>(tiles) * (per_step + link.weight_bytes * per_cached_byte);
    }
    return gain;
  }

  int64_t tiles = 0;  // 0 if none would fit

 private:
  bool find_needs() {
    for (int i = end_; i-- > begin_;) {
      const Chain::Link& link = chain_.links[i];
      Need need;
      for (const int output : link.outputs) {
        need.include(needs_[output]);
        if (!chain_.images[output].outlives(end_)) continue;
        const int64_t scale = rows_for_each(link.rows, rows_);
        if (scale == 0 || scale * (rows_ - 1) >= link.rows) return false;
        need.include({static_cast<double>(scale)});
      }
      for (const int output : link.outputs) needs_[output] = need;
      for (size_t input = 0; input < link.inputs.size(); ++input) {
        if (link.inputs[input] == Chain::none || !chain_.images[link.inputs[input]].has_rows) continue;
        const WindowAxis axis = link.reach(input);
        const auto stride = static_cast<double>(axis.stride), pad = static_cast<double>(axis.pad_begin);
        needs_[link.inputs[input]].include(
            {need.scale * stride, need.above * stride + pad,
             (need.below - 1) * stride + static_cast<double>(extent_of(axis)) - pad});
      }
    }
    return true;
  }

  int64_t count_tiles() const {
    auto height = static_cast<double>(rows_);
    for (int i = begin_; i < end_; ++i) {
      double each = 0, fixed = 0;
      for (size_t k = 0; k < needs_.size(); ++k) {
        const Chain::Image& image = chain_.images[k];
        const bool awaited =
            std::ranges::any_of(image.readers, [&](int reader) { return reader >= i && reader < end_; });
        if (needs_[k].scale == 0 || image.maker > i || (image.maker < i && !awaited)) continue;
        const double row_bytes = image.bytes() / static_cast<double>(image.shape[0] * image.shape[2]);
        each += needs_[k].scale * row_bytes;
        fixed += (needs_[k].above + needs_[k].below) * row_bytes;
      }
      height = std::min(height, std::floor((tile_bytes - fixed) / each));
    }
    if (!(height >= 1)) return 0;
    const int64_t count = ceil_div(rows_, static_cast<int64_t>(height));
    return count == 1 ? 1 : std::min(round_up(count, 2), rows_);  // two threads take as many each
  }

  const Chain& chain_;
  int begin_, end_;
  int64_t rows_;
  std::vector<Need> needs_;  // by image
};

}  // namespace

std::optional<Cut> choose_cut(const Chain& chain) {
  const auto is_large = [](const Chain::Image& image) {
    return image.maker != Chain::none && image.bytes() > hidden_bytes;
  };
  if (std::ranges::none_of(chain.images, is_large)) return std::nullopt;

  // From the end: the best that the links from each on can gain, cut into any parts.
  const auto count = static_cast<int>(chain.links.size());
  SmallVector<double, 32> best(count + 1, 0);
  std::optional<Cut> first;
  for (int begin = count; begin-- > 0;) {
    best[begin] = best[begin + 1];
    bool has_window = !chain.links[begin].window.empty();
    for (int end = begin + 2; end <= count; ++end) {
      has_window |= !chain.links[end - 1].window.empty();
      if (!has_window) continue;  // then channels-last may be the wrong order
      const Estimate estimate(chain, begin, end);
      const double gain = estimate.tiles == 0 ? 0 : estimate.gain() + best[end];
      if (gain <= best[begin]) continue;
      best[begin] = gain;
      if (begin == 0) first = {end, estimate.tiles};
    }
  }
  return first;
}

}  // namespace lissom
