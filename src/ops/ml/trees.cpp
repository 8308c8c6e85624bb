// The three tree ensembles. They differ in how their attributes describe the trees.
#include <algorithm>
#include <bit>
#include <limits>

#include "base/arithmetic.h"
#include "ops/core/attributes/choice.h"
#include "ops/ml/scores.h"
#include "ops/ml/tree_attributes.h"

namespace lissom {
namespace {

enum class Aggregate { average, sum, least, greatest };

bool is_classifier(const Node& node) { return node.type == "TreeEnsembleClassifier"; }

int64_t target_count(const Node& node) {
  if (is_classifier(node)) return length_of(class_labels(node));
  if (node.has("n_targets")) return node.integer("n_targets");
  const Attribute& attribute = required_one_of(node, "target_ids leaf_targetids");
  return checked_add(std::ranges::max(node.integers(attribute.name)), 1);
}

Aggregate aggregate_of(const Node& node) {
  if (is_classifier(node)) return Aggregate::sum;
  if (node.type != "TreeEnsemble")
    return choice<Aggregate>(node, "aggregate_function", "AVERAGE SUM MIN MAX");
  const int64_t number = node.integer("aggregate_function");
  check(number >= 0 && number <= static_cast<int>(Aggregate::greatest), "there is no aggregate_function {}",
        number);
  return static_cast<Aggregate>(number);
}

struct Ensemble {
  explicit Ensemble(const Node& node)
      : targets(target_count(node)),
        aggregate(aggregate_of(node)),
        transform(post_transform_of(node)),
        base(read_reals(node, "base_values")) {
    check(base.size() <= 1 || base.size() == targets, "there are {} base values for {} targets", base.size(),
          targets);
    Trees trees{.targets = targets};
    if (aggregate > Aggregate::sum)
      trees.tally = aggregate == Aggregate::least ? Forest::Tally::least : Forest::Tally::greatest;
    forest = read_forest(node, trees);
    for (const Forest::Column& column : forest.columns) last_feature = std::max(last_feature, column.feature);

    if (!is_classifier(node) || targets != 2 || trees.weights.empty()) return;
    lone_target = trees.weights[0].target;
    votes_are_shares = true;
    for (const LeafWeight& entry : trees.weights) {
      if (entry.target != lone_target) lone_target = -1;
      votes_are_shares &= entry.weight >= 0;
    }
  }

  /// What a tally starts as, which no vote leaves it as: not even one of 0.
  double no_vote() const {
    return aggregate > Aggregate::sum ? std::numeric_limits<double>::quiet_NaN() : -0.0;
  }

  bool is_voted(double tally) const {
    return std::bit_cast<uint64_t>(tally) != std::bit_cast<uint64_t>(no_vote());
  }

  /// From one row's tallies to its scores. Returns the best class.
  int64_t finish(const double* tallies, std::span<double> scores) const {
    const auto* bases = static_cast<const double*>(base.data());
    int64_t best = -1;
    for (int64_t i = 0; i < targets; ++i) {
      const bool voted = is_voted(tallies[i]);
      double score = voted ? tallies[i] : 0;
      if (aggregate == Aggregate::average && forest.tree_count)
        score /= static_cast<double>(forest.tree_count);
      const bool based = base.size() > 1 || (base.size() == 1 && (i == 0 || targets > 2));
      scores[i] = based ? score + bases[base.size() > 1 ? i : 0] : score;
      // Only classes with a score compete, as floats, which is how callers see them.
      if ((voted || based) && (best < 0 || static_cast<float>(scores[i]) > static_cast<float>(scores[best])))
        best = i;
    }
    if (lone_target >= 0) {
      const double second = static_cast<float>(scores[lone_target]);  // so that five votes of 0.1 are a tie
      best = second > (votes_are_shares ? 0.5 : 0);
      if (lone_target == 0 || (base.size() < 2 && !is_voted(tallies[1]))) {
        score_both_classes(transform, second, votes_are_shares, scores);
        return best;
      }
      scores[0] = 0;
    }
    transform_scores(transform, scores);
    return std::max<int64_t>(best, 0);
  }

  int64_t targets;
  Aggregate aggregate;
  PostTransform transform;
  Tensor base;
  Forest forest;
  int64_t last_feature = -1;
  /// If all the leaves of a classifier with two classes vote for one target, that scores the second class.
  int64_t lone_target = -1;
  bool votes_are_shares = false;
};

void infer_ensemble(Inference& op) {
  if (is_classifier(op.node)) return describe_classes(op, target_count(op.node));
  op.set_dims(0, {feature_matrix(op)[0], target_count(op.node)});
}

/// As many as keep their ranks in the cache, and leave work for each thread.
int64_t rows_per_block(const Forest& forest, int64_t rows, int threads) {
  constexpr int64_t cached_ranks = 4096, most_groups = 32;
  const int64_t groups =
      std::min({cached_ranks / forest.rank_count(1), most_groups, rows / Forest::lanes / threads});
  return std::max<int64_t>(groups, 1) * Forest::lanes;
}

void bind_ensemble(Binding& op) {
  std::shared_ptr<const Ensemble> ensemble = compiled<Ensemble>(op);
  const bool wide = op.type(0) != ElementType::f32 && op.type(0) != ElementType::f16;
  const Operand x = feature_rows(op, wide ? ElementType::f64 : ElementType::f32);
  const int64_t rows = x.shape[0], features = x.shape[1], targets = ensemble->targets;
  check(ensemble->last_feature < features, "the trees read feature {}, but there are only {}",
        ensemble->last_feature, features);

  constexpr double nanoseconds_per_walk = 8;
  const int threads = op.threads_for(nanoseconds_per_walk * static_cast<double>(rows) *
                                     static_cast<double>(ensemble->forest.tree_count));
  const int64_t block = rows_per_block(ensemble->forest, rows, threads);
  const int64_t rank_count = ensemble->forest.rank_count(block), stride = targets + 1;
  const Operand classes = op.temporary(ElementType::i64, {rows});
  op.step([ensemble = std::move(ensemble), x = x.ref, wide, rows, features, targets, threads, block,
           rank_count, stride, classes = classes.ref,
           y = op.output_as(op.output_count() - 1, ElementType::f64).ref,
           ranks = op.temporary(ElementType::u32, {threads, rank_count}).ref,
           all_tallies = op.temporary(ElementType::f64, {threads, block, stride}).ref](Run& run) {
    run.parallel_for(threads, ceil_div(rows, block), [&](int64_t task, int worker) {
      const int64_t first = task * block, count = std::min(block, rows - first);
      double* tallies = run.data<double>(all_tallies) + worker * block * stride;
      std::fill_n(tallies, count * stride, ensemble->no_vote());
      ensemble->forest.score(run.data(x) + first * features * (wide ? 8 : 4), wide, count, features,
                             run.data<uint32_t>(ranks) + worker * rank_count, tallies, stride);
      for (int64_t row = first; row < first + count; ++row, tallies += stride)
        run.data<int64_t>(classes)[row] =
            ensemble->finish(tallies, std::span(run.data<double>(y) + row * targets, targets));
    });
  });
  if (is_classifier(op.node)) emit_labels(op, classes);
}

}  // namespace

#define LISSOM_NAMED_NODES                                                                              \
  "base_values:floats? base_values_as_tensor:tensor?@3.. nodes_falsenodeids:ints? "                     \
  "nodes_featureids:ints? nodes_hitrates:floats? nodes_hitrates_as_tensor:tensor?@3.. "                 \
  "nodes_missing_value_tracks_true:ints? nodes_modes:strings? nodes_nodeids:ints? nodes_treeids:ints? " \
  "nodes_truenodeids:ints? nodes_values:floats? nodes_values_as_tensor:tensor?@3.. "                    \
  "post_transform:string=NONE "

extern const Operator op_ml_TreeEnsembleClassifier = {
    .name = "TreeEnsembleClassifier",
    .domain = ml_domain,
    .versions = "1 3 5",
    .inputs = "X:T1",
    .outputs = "Y:T2 Z:float",
    .types = "T1=float|double|int64|int32 T2=string|int64",
    .attributes = LISSOM_NAMED_NODES
    "class_ids:ints? class_nodeids:ints? class_treeids:ints? class_weights:floats? "
    "class_weights_as_tensor:tensor?@3.. classlabels_int64s:ints? classlabels_strings:strings?",
    .infer = infer_ensemble,
    .bind = bind_ensemble,
    .prepare = prepare_as<Ensemble>,
    .calls = "Gather",
};

extern const Operator op_ml_TreeEnsembleRegressor = {
    .name = "TreeEnsembleRegressor",
    .domain = ml_domain,
    .versions = "1 3 5",
    .inputs = "X:T",
    .outputs = "Y:float",
    .types = "T=float|double|int64|int32",
    .attributes = LISSOM_NAMED_NODES
    "aggregate_function:string=SUM n_targets:int? target_ids:ints? target_nodeids:ints? target_treeids:ints? "
    "target_weights:floats? target_weights_as_tensor:tensor?@3..",
    .infer = infer_ensemble,
    .bind = bind_ensemble,
    .prepare = prepare_as<Ensemble>,
};

extern const Operator op_ml_TreeEnsemble = {
    .name = "TreeEnsemble",
    .domain = ml_domain,
    .versions = "5",
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=float|double|float16",
    .attributes =
        "aggregate_function:int=1 leaf_targetids:ints leaf_weights:tensor membership_values:tensor? "
        "n_targets:int? nodes_falseleafs:ints nodes_falsenodeids:ints nodes_featureids:ints "
        "nodes_hitrates:tensor? nodes_missing_value_tracks_true:ints? nodes_modes:tensor nodes_splits:tensor "
        "nodes_trueleafs:ints nodes_truenodeids:ints post_transform:int=0 tree_roots:ints",
    .infer = infer_ensemble,
    .bind = bind_ensemble,
    .prepare = prepare_as<Ensemble>,
};

}  // namespace lissom
