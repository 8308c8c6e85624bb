// From trees as any of the three operators describes them to the one layout that is walked.
#pragma once

#include <span>
#include <vector>

#include "kernels/misc/forest.h"

namespace lissom {

/// In the order of TreeEnsemble's numbers.
enum class Test : uint8_t { at_most, less, at_least, greater, equal, unequal, member };

/// The position of a branch, or the complement (~) of a leaf's.
using Link = int64_t;

struct Branch {
  Test test;
  bool missing_is_true;
  int64_t feature;
  std::span<const double> values;  // the threshold, or the members
  Link if_true;
  Link if_false;
};

struct LeafWeight {
  int64_t leaf;
  int64_t target;
  double weight;
};

struct Trees {
  std::vector<Branch> branches;
  std::vector<Link> roots;
  int64_t leaf_count = 0;
  std::vector<LeafWeight> weights;
  int64_t targets = 0;
  Forest::Tally tally = Forest::Tally::sum;
};

/// Throws if a position is out of range or the branches form a cycle. Scores need room for one more target,
/// for which the leaves without a weight vote, unless there is only one.
/// No vote is -0.
Forest build_forest(const Trees& trees);

}  // namespace lissom
