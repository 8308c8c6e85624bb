#pragma once

#include <chrono>
#include <forward_list>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "lissom/options.h"
#include "runtime/bind/plan_cache.h"
#include "runtime/execute/dead_sequences.h"
#include "runtime/execute/output_recycler.h"

namespace lissom {

/// Runs one graph, for one caller at a time, with plans and an arena that it keeps between runs.
class Executor final : public Run {
 public:
  Executor(const Graph& graph, int threads);
  ~Executor();

  /// `outputs` is as for Session::run_into. Tensors must be aligned.
  void execute(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options);
  /// Frees the arena and the spare blocks of outputs, and keeps the plans.
  void release_memory();

  /// During a run: the tensor that the caller gave for this edge, if any step may write it. That is so if it
  /// shares memory with no input and no other output.
  const Value* given_output(const Edge* edge) const;

  void set_value(Ref output, Value value) override;
  std::string_view keep_text(std::string_view text) override;
  void call(const Graph& graph, std::span<const Value> inputs, std::span<Value> outputs) override;

 private:
  const Value* held_value(uint32_t buffer) const override;
  const Buffer& buffer_of(uint32_t number) const;

  void walk(const RunOptions& options);
  Segment& first_segment();
  Segment& next_segment(Segment& parent);
  void enter(Segment& segment, const Segment* parent);
  void locate_buffers(Segment& segment);
  void grow_arena(int64_t bytes, const Segment* parent);
  void protect_inputs(const Segment& last);
  void provide_output(uint32_t index);
  void run_steps(std::vector<StepProfile>* profile);
  void collect_outputs();
  void end_run();

  const Graph& graph_;
  int threads_;
  PlanCache plans_;
  OutputRecycler recycler_;
  std::string key_;
  std::shared_ptr<void> arena_;
  int64_t arena_bytes_ = 0;
  std::unordered_map<const Graph*, std::unique_ptr<Executor>> subgraphs_;
  decltype(&free_dead_sequences) free_dead_ = nullptr;  // until a step has made a sequence

  // The state of the current run.
  Segment* segment_ = nullptr;
  const uint32_t* numbers_ = nullptr;  // while a step runs: the segment's for its local ones
  std::span<const Value> inputs_;
  std::vector<Value> protected_inputs_;
  std::span<Value> outputs_;
  std::vector<Value> dynamic_values_;
  std::forward_list<std::string> texts_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace lissom
