// The routing inside MoE and QMoE, and MoEGroupRouter.
#include "ops/experts/routing.h"

#include <algorithm>
#include <cmath>

#include "kernels/reduce/softmax.h"
#include "kernels/reduce/top_k.h"
#include "ops/attention/heads.h"
#include "ops/core/part.h"
#include "ops/core/work_meter.h"

namespace lissom {
namespace {

using enum ElementType;

/// What a thread needs to rank one token's experts.
struct Ranker {
  /// Puts the k largest first in `ranking`.
  void rank(const void* elements, ElementType type, int64_t count, int64_t k) {
    top_k(ranking, elements, type, count, k, true, [&](int64_t operations) { meter.add(operations); });
  }

  Ranked* ranking;
  // One of each for each expert.
  uint64_t* keys;
  float* scores;
  WorkMeter meter;
};

class RankingLoop {
 public:
  RankingLoop(Binding& op, const Shape& scores)
      : tokens_(scores[0]),
        experts_(scores[1]),
        threads_(op.threads_for(static_cast<double>(tokens_) * (100 + 6 * static_cast<double>(experts_)),
                                tokens_)),
        scratch_(op.temporary(u64, {threads_, words()}).ref) {}

  void for_each_token(const Run& run, FunctionRef<void(int64_t token, Ranker&)> visit) const {
    run.parallel_ranges(threads_, tokens_, 1, [&](int64_t begin, int64_t end, int worker) {
      uint64_t* const own = run.data<uint64_t>(scratch_) + worker * words();
      Ranker ranker{reinterpret_cast<Ranked*>(own + 2 * experts_), own,
                    reinterpret_cast<float*>(own + experts_), WorkMeter(run)};
      for (int64_t token = begin; token < end; ++token) visit(token, ranker);
    });
  }

 private:
  int64_t words() const { return 2 * experts_ + 2 * (experts_ + 1); }

  int64_t tokens_, experts_;
  int threads_;
  Ref scratch_;
};

void softmax_in_place(float* values, int64_t count) {
  kernels<SoftmaxKernels>().each_row({values, values, 1, count, count});
}

// MoEGroupRouter.

constexpr size_t expert_bias_input = 1, router_matrix_input = 2;

Part router_projection() { return {"Gemm", {0, router_matrix_input}, {{"transB", 1}}}; }

struct GroupRule {
  explicit GroupRule(const Node& node)
      : k(positive_attribute(node, "top_k")),
        groups(positive_attribute(node, "n_group")),
        chosen_groups(positive_attribute(node, "topk_group")),
        summed(positive_attribute(node, "group_topk")),
        sentinel(node.real("router_sentinel")) {}

  /// Writes the logarithms of the chosen experts' `weights`, and the sentinel elsewhere.
  void choose(float* result, const float* scores, const float* weights, int64_t experts,
              Ranker& ranker) const {
    const int64_t size = experts / groups, best = std::min(summed, size);
    for (int64_t group = 0; group < groups; ++group) {
      ranker.rank(scores + group * size, f32, size, best);
      ranker.scores[group] = 0;
      for (int64_t i = 0; i < best; ++i)
        ranker.scores[group] += scores[group * size + ranker.ranking[i].index];
    }
    ranker.rank(ranker.scores, f32, groups, chosen_groups);
    std::fill_n(ranker.keys, experts, 0);  // below the key of any score
    for (int64_t i = 0; i < chosen_groups; ++i) {
      const int64_t first = ranker.ranking[i].index * size;
      order_keys(ranker.keys + first, scores + first, f32, size);
    }
    const int64_t count = std::min(k, chosen_groups * size);
    ranker.rank(ranker.keys, u64, experts, count);
    std::fill_n(result, experts, sentinel);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t expert = ranker.ranking[i].index;
      result[expert] = std::log(std::max(weights[expert], 1e-20f));
    }
  }

  int64_t k, groups, chosen_groups, summed;
  float sentinel;
};

void infer_group_router(Inference& op) {
  const GroupRule rule(op.node);
  check(op.rank(0) >= 2, "'logits' must have rank 2 or more, not {}", op.rank(0));
  const Dims& logits = op.dims(0);
  Dim experts = logits.back();
  if (op.has_input(router_matrix_input)) {
    experts = dims_of_rank(op, router_matrix_input, 2)[0];
    check_dims(op, router_matrix_input, {experts, dims_of_rank(op, 0, 2)[1]});
  }
  check(may_equal(product(op.dims(expert_bias_input)), experts), "'expert_bias' must have {} elements",
        experts);
  check(rule.chosen_groups <= rule.groups && may_be_at_most(rule.k, experts) &&
            may_equal(experts / rule.groups * rule.groups, experts),
        "{} experts in {} of {} equal groups cannot be chosen from {}", rule.k, rule.chosen_groups,
        rule.groups, experts);
  const Dim tokens = product(std::span(logits).first(logits.size() - 1));
  for (size_t i = 0; i < op.output_count(); ++i) op.set_dims(i, {tokens, experts});
}

std::shared_ptr<const void> prepare_group_router(Preparation& op) {
  const Tensor* matrix = op.constant(router_matrix_input);
  return matrix && matrix->type() == f32 ? router_projection().prepare(op) : nullptr;
}

void bind_group_router(Binding& op) {
  Operand logits = op.input_as(0, f32);
  if (op.prepared<void>()) {
    logits = router_projection().bind(op, logits);
  } else if (op.has_input(router_matrix_input)) {
    logits = op.call("Gemm", {logits, op.input_as(router_matrix_input, f32)}, router_projection().attributes);
  }
  const int64_t experts = logits.shape.back();
  logits = op.reshaped(logits, {logits.size() / experts, experts});
  const Operand weights = op.arranged(op.call("Sigmoid", {logits}));
  const Operand scores =
      op.arranged(op.call("Add", {weights, op.reshaped(op.input(expert_bias_input), {experts})}));
  op.set_output(1, scores);
  op.set_output(2, weights);
  if (!op.has_output(0)) return;
  op.step([rule = GroupRule(op.node), experts, scores = scores.ref, weights = weights.ref,
           result = op.output_as(0, f32).ref, loop = RankingLoop(op, scores.shape)](Run& run) {
    loop.for_each_token(run, [&](int64_t token, Ranker& ranker) {
      const auto row = [&](Ref matrix) { return run.data<float>(matrix) + token * experts; };
      rule.choose(row(result), row(scores), row(weights), experts, ranker);
    });
  });
}

}  // namespace

Routes route_tokens(Binding& op, const RoutingRule& rule, const Operand& scores, Ref given) {
  const Shape shape = {scores.shape[0], rule.k};
  const Routes routes{op.temporary(i64, shape).ref, op.temporary(f32, shape).ref};
  op.step([=, count = scores.shape[1], scores = scores.ref, loop = RankingLoop(op, scores.shape)](Run& run) {
    loop.for_each_token(run, [&](int64_t token, Ranker& ranker) {
      const auto place = [&](int64_t i) { return rule.prefers_later ? count - 1 - i : i; };
      for (int64_t i = 0; i < count; ++i)
        ranker.scores[place(i)] = run.data<float>(scores)[token * count + i];
      ranker.rank(ranker.scores, f32, count, rule.k);
      if (!given && !rule.normalizes) softmax_in_place(ranker.scores, count);

      int64_t* const experts = run.data<int64_t>(routes.experts) + token * rule.k;
      float* const weights = run.data<float>(routes.weights) + token * rule.k;
      float sum = 0;
      for (int64_t i = 0; i < rule.k; ++i) {
        const int64_t index = ranker.ranking[i].index;
        experts[i] = place(index);
        sum += weights[i] = given ? run.data<float>(given)[token * count + experts[i]] : ranker.scores[index];
      }
      if (!given && rule.normalizes) softmax_in_place(weights, rule.k);
      for (int64_t i = 0; i < rule.k; ++i) {
        if (given && rule.normalizes) weights[i] *= sum == 0 ? 0 : 1 / sum;
        if (rule.negligible && !(weights[i] > *rule.negligible)) experts[i] = -1;
      }
    });
  });
  return routes;
}

extern const Operator op_ms_MoEGroupRouter = {
    .name = "MoEGroupRouter",
    .domain = microsoft_domain,
    .inputs = "logits:T expert_bias:TF projection_weight:T?",
    .outputs = "router_probs:T? selection_scores:TF? router_weights:TF?",
    .types = "T=float|float16|bfloat16 TF=float",
    .attributes = "top_k:int n_group:int=1 topk_group:int=1 group_topk:int=2 router_sentinel:float=-10000",
    .infer = infer_group_router,
    .bind = bind_group_router,
    .prepare = prepare_group_router,
    .calls = "Add Gemm Sigmoid",
};

}  // namespace lissom
