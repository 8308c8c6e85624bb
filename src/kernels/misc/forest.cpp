#include "kernels/misc/forest.h"

#include <algorithm>
#include <cmath>

namespace lissom {
namespace {

constexpr int64_t lanes = Forest::lanes;

int64_t group_size(const Forest& forest) { return std::max<int64_t>(std::ssize(forest.columns), 1) * lanes; }

/// Binary searches that advance together.
template <int count>
void rank_values(const Forest::Column& column, const double* values, uint32_t* ranks) {
  const double* thresholds = column.thresholds.data();
  size_t below[count] = {};
  for (size_t size = column.thresholds.size(); size > 1; size -= size / 2) {
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i)
      below[i] += size / 2 & -size_t{thresholds[below[i] + size / 2 - 1] < values[i]};
  }
  for (int i = 0; i < count; ++i) {
    const auto rank = static_cast<uint32_t>(1 + below[i] + (thresholds[below[i]] < values[i]));
    ranks[i] = std::isnan(values[i]) ? column.missing : rank;
  }
}

/// Takes each lane from its node to a leaf. The lanes have a row each, or else share the first.
[[gnu::always_inline]] inline void walk(const Forest::Node* nodes, const uint32_t* ranks, bool own_rows,
                                        uint32_t (&at)[lanes]) {
  uint32_t arrived;
  do {
    arrived = Forest::leaf_flag;
#pragma GCC unroll 8
    for (int lane = 0; lane < lanes; ++lane) {
      const Forest::Node& node = nodes[at[lane]];
      at[lane] = node.child + (ranks[size_t{node.column} + (own_rows ? lane : 0)] > node.rank);
      arrived &= node.rank;
    }
  } while (!arrived);
}

[[gnu::noinline]] void tally_extreme(Forest::Tally tally, const Forest::Vote* vote, double* scores) {
  do {
    double& score = scores[vote->target];
    score = tally == Forest::Tally::least ? std::fmin(score, vote->weight) : std::fmax(score, vote->weight);
  } while (vote++->more);
}

[[gnu::always_inline]] inline void tally_leaf(const Forest& forest, uint32_t leaf, double* scores) {
  const Forest::Vote* vote = &forest.votes[forest.nodes[leaf].rank - Forest::leaf_flag];
  if (forest.tally != Forest::Tally::sum) [[unlikely]]
    return tally_extreme(forest.tally, vote, scores);
  do {
    scores[vote->target] += vote->weight;
  } while (vote++->more);
}

/// A tree at a time, so that it stays in the cache for all the groups of rows.
[[gnu::noinline]] void score_groups(const Forest& forest, const uint32_t* ranks, int64_t groups,
                                    double* scores, int64_t targets) {
  const int64_t stride = group_size(forest);
  for (uint32_t tree = 0; tree < forest.tree_count; ++tree) {
    for (int64_t group = 0; group < groups; ++group) {
      uint32_t at[lanes] = {tree, tree, tree, tree, tree, tree, tree, tree};
      walk(forest.nodes.data(), ranks + group * stride, true, at);
#pragma GCC unroll 8
      for (int lane = 0; lane < lanes; ++lane)
        tally_leaf(forest, at[lane], scores + (group * lanes + lane) * targets);
    }
  }
}

[[gnu::noinline]] void score_row(const Forest& forest, const uint32_t* ranks, double* scores) {
  for (int64_t first = 0; first < forest.tree_count; first += lanes) {
    const int64_t count = std::min(lanes, forest.tree_count - first);
    uint32_t at[lanes];
#pragma GCC unroll 8
    for (int lane = 0; lane < lanes; ++lane)
      at[lane] = static_cast<uint32_t>(first + (lane < count ? lane : 0));
    walk(forest.nodes.data(), ranks, false, at);
#pragma GCC unroll 8
    for (int lane = 0; lane < lanes; ++lane) {
      if (lane < count) tally_leaf(forest, at[lane], scores);
    }
  }
}

}  // namespace

int64_t Forest::rank_count(int64_t rows) const {
  return std::max<int64_t>(rows / lanes, 1) * group_size(*this);
}

void Forest::score(const void* x, bool wide, int64_t rows, int64_t features, uint32_t* ranks, double* scores,
                   int64_t targets) const {
  const auto value = [&](int64_t row, const Column& column) -> double {
    const int64_t i = row * features + column.feature;
    return wide ? static_cast<const double*>(x)[i] : static_cast<const float*>(x)[i];
  };
  const int64_t groups = rows / lanes;
  if (columns.empty()) std::fill_n(ranks, rank_count(rows), 0);  // leaves read the first column too
  uint32_t* next = ranks;
  for (int64_t group = 0; group < groups; ++group) {
    for (const Column& column : columns) {
      double values[lanes];
      for (int lane = 0; lane < lanes; ++lane) values[lane] = value(group * lanes + lane, column);
      rank_values<lanes>(column, values, next);
      next += lanes;
    }
  }
  if (groups) score_groups(*this, ranks, groups, scores, targets);

  for (int64_t row = groups * lanes; row < rows; ++row) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const double one = value(row, columns[i]);
      rank_values<1>(columns[i], &one, ranks + i * lanes);
    }
    score_row(*this, ranks, scores + row * targets);
  }
}

}  // namespace lissom
