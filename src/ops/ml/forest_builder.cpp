#include "ops/ml/forest_builder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/check.h"
#include "ops/text/dictionary.h"

namespace lissom {
namespace {

/// As a threshold, one that every number exceeds.
constexpr double below_all = std::numeric_limits<double>::quiet_NaN();

/// The threshold that a number exceeds if it is at least `value`.
double just_below(double value) {
  constexpr double lowest = -std::numeric_limits<double>::infinity();
  return value == lowest ? below_all : std::nextafter(value, lowest);
}

void sort_unique(std::vector<double>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

/// Peels off the branches that nothing leads to. What is left then is a cycle.
void check_links(const Trees& trees) {
  const int64_t count = std::ssize(trees.branches);
  const auto check_link = [&](Link link) {
    check(link < count && ~link < trees.leaf_count, "there is no {} {}", link < 0 ? "leaf" : "node",
          link < 0 ? ~link : link);
  };
  std::vector<int64_t> parents(count), orphans;
  for (const Link root : trees.roots) check_link(root);
  for (const Branch& branch : trees.branches) {
    check(branch.feature >= 0, "there is no feature {}", branch.feature);
    for (const Link link : {branch.if_true, branch.if_false}) {
      check_link(link);
      if (link >= 0) ++parents[link];
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    if (parents[i] == 0) orphans.push_back(i);
  }
  for (size_t i = 0; i < orphans.size(); ++i) {
    const Branch& branch = trees.branches[orphans[i]];
    for (const Link link : {branch.if_true, branch.if_false}) {
      if (link >= 0 && --parents[link] == 0) orphans.push_back(link);
    }
  }
  check(std::ssize(orphans) == count, "the nodes of a tree form a cycle");
}

/// Turns every test into cuts: "is the feature above this threshold?". The first cuts stand for the branches.
class Builder {
 public:
  explicit Builder(const Trees& trees) : trees_(trees), cuts_(trees.branches.size()) {}

  Forest build() {
    for (size_t i = 0; i < trees_.branches.size(); ++i) {
      const Cut first = first_cut(trees_.branches[i]);
      cuts_[i] = first;
    }
    const size_t size = trees_.roots.size() + 2 * cuts_.size();
    check(size + trees_.weights.size() + trees_.leaf_count < Forest::leaf_flag / Forest::lanes,
          "the trees have too many nodes");
    for (Forest::Column& column : forest_.columns) {
      sort_unique(column.thresholds);
      if (column.thresholds.empty()) column.thresholds.push_back(0);
      column.thresholds = std::vector(column.thresholds);  // without the spare capacity
    }
    lay_out_votes();
    forest_.tally = trees_.tally;
    forest_.tree_count = std::ssize(trees_.roots);
    forest_.nodes.resize(size);
    size_t next = 0;
    for (const Link root : trees_.roots) place(next++, root);
    for (const Cut& cut : cuts_) {
      place(next++, cut.low);
      place(next++, cut.high);
    }
    return std::move(forest_);
  }

 private:
  struct Cut {
    int64_t column;
    double threshold;
    Link low;
    Link high;
  };

  Cut make_cut(int64_t feature, bool missing_is_high, double threshold, Link low, Link high) {
    int64_t& column = columns_[as_key(std::array<int64_t, 2>{feature, missing_is_high})];
    if (column == Dictionary::absent) {
      column = std::ssize(forest_.columns);
      forest_.columns.push_back({.feature = feature, .missing = missing_is_high ? Forest::leaf_flag - 1 : 0});
    }
    if (!std::isnan(threshold)) forest_.columns[column].thresholds.push_back(threshold);
    return {column, threshold, low, high};
  }

  Link add(const Cut& cut) {
    cuts_.push_back(cut);
    return std::ssize(cuts_) - 1;
  }

  Cut first_cut(const Branch& branch) {
    const Link yes = branch.if_true, no = branch.if_false;
    const bool missing = branch.missing_is_true;
    if (branch.test == Test::unequal) return membership(branch, no, yes, false);  // NaN is unequal to all
    if (branch.test >= Test::equal) return membership(branch, yes, no, missing);
    const double value = branch.values[0];
    if (std::isnan(value)) return membership(branch, yes, no, missing);  // no number passes
    const double threshold =
        branch.test == Test::less || branch.test == Test::at_least ? just_below(value) : value;
    if (branch.test <= Test::less) return make_cut(branch.feature, !missing, threshold, yes, no);
    return make_cut(branch.feature, missing, threshold, no, yes);
  }

  Cut membership(const Branch& branch, Link inside, Link outside, bool missing_is_inside) {
    std::vector<double> members;
    for (const double value : branch.values) {
      if (!std::isnan(value)) members.push_back(value);
    }
    sort_unique(members);
    if (!missing_is_inside && !members.empty()) return search(branch.feature, members, inside, outside);
    const Link numbers = members.empty() ? outside : add(search(branch.feature, members, inside, outside));
    return make_cut(branch.feature, false, below_all, missing_is_inside ? inside : outside, numbers);
  }

  /// A binary search among some members. It takes NaN to `outside`.
  Cut search(int64_t feature, std::span<const double> members, Link inside, Link outside) {
    const auto among = [&](std::span<const double> some) {
      return some.empty() ? outside : add(search(feature, some, inside, outside));
    };
    const size_t middle = members.size() / 2;
    const Link lower = among(members.first(middle)), higher = among(members.subspan(middle + 1));
    const Link not_lower = add(make_cut(feature, false, members[middle], inside, higher));
    return make_cut(feature, false, just_below(members[middle]), lower, not_lower);
  }

  /// Zeros that can change neither a sum nor the best class are left out, so a pure leaf of a classifier has
  /// one vote. With one target, ONNX Runtime reads only a leaf's first weight, which skl2onnx repeats for
  /// each class.
  void lay_out_votes() {
    std::vector<bool> counts(trees_.weights.size()), has_weight(trees_.leaf_count);
    bool keeps_zeros = trees_.tally != Forest::Tally::sum || trees_.targets == 1;
    for (const LeafWeight& entry : trees_.weights) {
      check(entry.target >= 0 && entry.target < trees_.targets, "the target {} is not among the {}",
            entry.target, trees_.targets);
      keeps_zeros |= entry.weight < 0;
      if (entry.weight != 0) has_weight[entry.leaf] = true;
    }
    std::vector<int64_t> left(trees_.leaf_count);
    for (size_t i = 0; i < counts.size(); ++i) {
      const LeafWeight& entry = trees_.weights[i];
      counts[i] = (keeps_zeros || entry.weight != 0 || !has_weight[entry.leaf]) &&
                  (trees_.targets > 1 || left[entry.leaf] == 0);
      left[entry.leaf] += counts[i];
    }
    first_votes_.reserve(left.size() + 1);
    first_votes_.push_back(0);
    for (const int64_t count : left)
      first_votes_.push_back(first_votes_.back() + std::max<int64_t>(count, 1));
    forest_.votes.assign(first_votes_.back(),
                         {.target = static_cast<uint32_t>(trees_.targets > 1 ? trees_.targets : 0)});
    for (size_t i = 0; i < counts.size(); ++i) {
      if (!counts[i]) continue;
      const LeafWeight& entry = trees_.weights[i];
      const int64_t remaining = left[entry.leaf]--;
      forest_.votes[first_votes_[entry.leaf + 1] - remaining] = {
          entry.weight == 0 ? 0 : entry.weight, static_cast<uint32_t>(entry.target), remaining > 1};
    }
  }

  void place(size_t position, Link link) {
    Forest::Node& node = forest_.nodes[position];
    if (link < 0) {
      node = {static_cast<uint32_t>(position), 0,
              Forest::leaf_flag + static_cast<uint32_t>(first_votes_[~link])};
      return;
    }
    const Cut& cut = cuts_[link];
    const std::vector<double>& thresholds = forest_.columns[cut.column].thresholds;
    const auto below = std::ranges::lower_bound(thresholds, cut.threshold) - thresholds.begin();
    node = {static_cast<uint32_t>(forest_.tree_count + 2 * link),
            static_cast<uint32_t>(cut.column * Forest::lanes),
            std::isnan(cut.threshold) ? 0 : static_cast<uint32_t>(below + 1)};
  }

  const Trees& trees_;
  std::vector<Cut> cuts_;
  Dictionary columns_;
  std::vector<int64_t> first_votes_;  // by leaf
  Forest forest_;
};

}  // namespace

Forest build_forest(const Trees& trees) {
  check(trees.targets > 0 && trees.targets < Forest::leaf_flag, "there cannot be {} targets", trees.targets);
  check_links(trees);
  return Builder(trees).build();
}

}  // namespace lissom
