// Walking decision trees, several at once and without a branch for any decision.
//
// A row's features are first replaced with their ranks among the thresholds that the trees compare them to.
// So every test, of any input type and for missing values too, is one comparison of small integers.
#pragma once

#include <cstdint>
#include <vector>

namespace lissom {

struct Forest {
  /// The walks that advance together.
  static constexpr int64_t lanes = 8;
  static constexpr uint32_t leaf_flag = uint32_t{1} << 31;

  /// Leads to node `child`, or to the one after it if the column's value exceeds `rank`. A leaf leads to
  /// itself, since its rank is `leaf_flag` plus the position of its first vote.
  struct Node {
    uint32_t child;
    uint32_t column;  // times `lanes`
    uint32_t rank;
  };

  /// A feature's value is 1 plus the number of thresholds below it.
  struct Column {
    int64_t feature;
    uint32_t missing;                // the value for NaN: 0, or above all others
    std::vector<double> thresholds;  // ascending, and at least one
  };

  struct Vote {
    double weight;
    uint32_t target;
    bool more;  // the next vote is of the same leaf
  };

  /// `least` and `greatest` take a score of NaN for none yet.
  enum class Tally : uint8_t { sum, least, greatest };

  /// The elements that `score` needs in `ranks`.
  int64_t rank_count(int64_t rows) const;
  /// Tallies the votes for each row of `x`, which holds doubles if `wide` and else floats. Those of one row
  /// come in the trees' order, however many rows there are.
  void score(const void* x, bool wide, int64_t rows, int64_t features, uint32_t* ranks, double* scores,
             int64_t targets) const;

  std::vector<Node> nodes;  // the roots come first
  int64_t tree_count = 0;
  std::vector<Column> columns;  // at least one, if there is a branch
  std::vector<Vote> votes;
  Tally tally = Tally::sum;
};

}  // namespace lissom
