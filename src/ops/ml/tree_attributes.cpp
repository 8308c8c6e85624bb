#include "ops/ml/tree_attributes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/types/convert.h"
#include "base/types/element_traits.h"
#include "ops/core/attributes/lists.h"
#include "ops/text/dictionary.h"

namespace lissom {
namespace {

void check_length(std::string_view name, int64_t length, int64_t wanted) {
  check(length == wanted, "{} has {} entries, not {}", name, length, wanted);
}

const int64_t* read_integers(const Node& node, std::string_view name, int64_t count) {
  check_length(name, std::ssize(node.integers(name)), count);
  return node.integers(name).data();
}

/// Whether each branch takes NaN for true. The list may be short.
auto read_missing_flags(const Node& node) {
  return [flags = node.integers("nodes_missing_value_tracks_true")](int64_t i) {
    return i < std::ssize(flags) && flags[i] == 1;
  };
}

/// TreeEnsemble lists branches and leaves apart, and links them by position.
Forest read_by_position(const Node& node, Trees& trees) {
  const Tensor splits = read_reals(node, "nodes_splits"), modes = read_reals(node, "nodes_modes");
  const Tensor weights = read_reals(node, "leaf_weights"),
               all_members = read_reals(node, "membership_values");
  const int64_t count = splits.size();
  check_length("nodes_modes", modes.size(), count);
  const int64_t* features = read_integers(node, "nodes_featureids", count);
  const auto missing = read_missing_flags(node);
  const int64_t* children[] = {read_integers(node, "nodes_falsenodeids", count),
                               read_integers(node, "nodes_truenodeids", count)};
  const int64_t* to_leaf[] = {read_integers(node, "nodes_falseleafs", count),
                              read_integers(node, "nodes_trueleafs", count)};
  const auto link = [](int64_t position, bool leaf) {
    check(position >= 0, "there is no node {}", position);
    return leaf ? ~position : position;
  };
  std::span<const double> members = all_members.values<double>();
  for (int64_t i = 0; i < count; ++i) {
    const double mode = modes.values<double>()[i];
    check(mode >= 0 && mode <= static_cast<int>(Test::member), "there is no mode {}", mode);
    const auto test = static_cast<Test>(static_cast<int>(mode));
    std::span<const double> values = splits.values<double>().subspan(i, 1);
    if (test == Test::member) {
      check(!members.empty(), "membership_values has too few sets");
      values = {members.begin(),
                std::ranges::find_if(members, [](double value) { return std::isnan(value); })};
      members = members.subspan(std::min(values.size() + 1, members.size()));
    }
    trees.branches.push_back({test, missing(i), features[i], values, link(children[1][i], to_leaf[1][i]),
                              link(children[0][i], to_leaf[0][i])});
  }
  for (const int64_t root : node.integers("tree_roots")) trees.roots.push_back(link(root, false));
  trees.leaf_count = weights.size();
  const int64_t* targets = read_integers(node, "leaf_targetids", weights.size());
  for (int64_t i = 0; i < weights.size(); ++i)
    trees.weights.push_back({i, targets[i], weights.values<double>()[i]});
  return build_forest(trees);
}

/// The nodes of the older operators, which are named by a tree's number and their own.
class NodeNames {
 public:
  NodeNames(const int64_t* trees, const int64_t* nodes, int64_t count) : trees_(trees), nodes_(nodes) {
    // Exporters count each tree's nodes from 0, and then no table is needed.
    for (int64_t i = 0; i < count && counted_; ++i) {
      int64_t& start = positions_[as_key(trees[i])];
      if (start == Dictionary::absent) start = i;
      counted_ = nodes[i] == i - start;
    }
    count_ = count;
    for (int64_t i = 0; i < count && !counted_; ++i) {
      int64_t& position = positions_[as_key(std::array{trees[i], nodes[i]})];
      check(position == Dictionary::absent, "tree {} has two nodes {}", trees[i], nodes[i]);
      position = i;
    }
  }

  int64_t position(int64_t tree, int64_t node) const {
    int64_t found = positions_.find(counted_ ? as_key(tree) : as_key(std::array{tree, node}));
    if (counted_ && found >= 0) found = node >= 0 && node < count_ - found ? found + node : -1;
    check(found >= 0 && trees_[found] == tree && nodes_[found] == node, "tree {} has no node {}", tree, node);
    return found;
  }

 private:
  const int64_t* trees_;
  const int64_t* nodes_;
  int64_t count_;
  bool counted_ = true;
  Dictionary positions_;
};

/// Nothing for a leaf.
std::optional<Test> test_named(std::string_view mode) {
  if (mode == "LEAF") return std::nullopt;
  constexpr std::string_view names[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                        "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* found = std::ranges::find(names, mode);
  check(found != std::end(names), "there is no mode '{}'", mode);
  return static_cast<Test>(found - names);
}

Forest read_by_name(const Node& node, Trees& trees) {
  const std::span<const std::string> modes = node.texts("nodes_modes");
  const int64_t count = std::ssize(modes);
  const Tensor thresholds = read_reals(node, "nodes_values");
  check_length("nodes_values", thresholds.size(), count);
  const int64_t* tree_of = read_integers(node, "nodes_treeids", count);
  const int64_t* features = read_integers(node, "nodes_featureids", count);
  const int64_t* if_true = read_integers(node, "nodes_truenodeids", count);
  const int64_t* if_false = read_integers(node, "nodes_falsenodeids", count);
  const auto missing = read_missing_flags(node);
  const NodeNames names(tree_of, read_integers(node, "nodes_nodeids", count), count);

  std::vector<Link> links(count);
  std::vector<bool> is_child(count);
  for (int64_t i = 0, branches = 0; i < count; ++i)
    links[i] = test_named(modes[i]) ? branches++ : ~trees.leaf_count++;
  trees.branches.reserve(count - trees.leaf_count);
  for (int64_t i = 0; i < count; ++i) {
    if (links[i] < 0) continue;
    const int64_t yes = names.position(tree_of[i], if_true[i]), no = names.position(tree_of[i], if_false[i]);
    is_child[yes] = is_child[no] = true;
    trees.branches.push_back({*test_named(modes[i]), missing(i), features[i],
                              thresholds.values<double>().subspan(i, 1), links[yes], links[no]});
  }
  Dictionary rooted;
  for (int64_t i = 0; i < count; ++i) {
    if (!is_child[i] && std::exchange(rooted[as_key(tree_of[i])], 0) == Dictionary::absent)
      trees.roots.push_back(links[i]);
  }

  const std::string_view prefix = node.type == "TreeEnsembleClassifier" ? "class" : "target";
  const Tensor weights = read_reals(node, format_text("{}_weights", prefix));
  const auto list = [&](const char* name) {
    return read_integers(node, format_text(name, prefix), weights.size());
  };
  const int64_t *voting_trees = list("{}_treeids"), *voters = list("{}_nodeids"), *targets = list("{}_ids");
  trees.weights.reserve(weights.size());
  for (int64_t i = 0; i < weights.size(); ++i) {
    const Link voter = links[names.position(voting_trees[i], voters[i])];
    if (voter < 0) trees.weights.push_back({~voter, targets[i], weights.values<double>()[i]});
  }
  links = std::vector<Link>();  // the peak of memory is still to come
  return build_forest(trees);
}

}  // namespace

Tensor read_reals(const Node& node, std::string_view name) {
  const Attribute* attribute = one_of(node, format_text("{} {}_as_tensor", name, name));
  if (!attribute) return {ElementType::f64, {0}};
  check(types::numbers.contains(element_type_in(*attribute)), "{} must hold numbers", name);
  return converted(attribute_tensor(*attribute), ElementType::f64);
}

Forest read_forest(const Node& node, Trees& trees) {
  return node.type == "TreeEnsemble" ? read_by_position(node, trees) : read_by_name(node, trees);
}

}  // namespace lissom
