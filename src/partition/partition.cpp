#include "partition/partition.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>

#include "base/check.h"
#include "graph/graph_copy.h"
#include "partition/offer.h"
#include "partition/partition_nodes.h"
#include "partition/provider_operators.h"
#include "partition/run_log.h"
#include "partition/runs/graph_capture.h"
#include "partition/runs/output_targets.h"
#include "passes/canonicalize/functions.h"
#include "passes/resolve.h"

namespace lissom {
namespace {

class ProviderOffload final : public Offload {
 public:
  void run(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options,
           Execute execute) const override {
    const auto run_once = [&](std::span<const Value> given, std::span<Value> results, const RunOptions& own,
                              BlockPool* pool) {
      RunLog log(own, results, report.parts.size(), pool);
      for (size_t i = 0; i < report.parts.size(); ++i)
        log.targets.push_back(targets_.for_partition(i, given, results));
      with_providers(0, own, [&] { execute(given, results); });
      log.refine_profile();
      const std::lock_guard lock(mutex_);
      last_partitions_ = std::move(log.parts);
      last_transfers_ = std::move(log.transfers);
    };
    for (const auto& provider : providers) provider->follow_caller(options);
    if (capture_) return capture_->run(inputs, outputs, options, run_once);
    std::vector<Value> on_host;
    if (!has_devices()) {
      for (const Value& input : inputs) on_host.push_back(to_host(input));
      inputs = on_host;
    }
    run_once(inputs, outputs, options, nullptr);
  }

  void release_captured_graph(int id) const override {
    if (capture_) capture_->release(id);
  }

  /// Takes the model's graph once all providers have had their turn.
  void connect(Graph& graph) {
    const auto capturing =
        std::ranges::find_if(providers, [](const auto& each) { return each->recorder() != nullptr; });
    if (capturing != providers.end()) capture_ = std::make_unique<GraphCapture>(graph, **capturing);
    input_locations = lissom::input_locations(graph);
    output_locations = lissom::output_locations(graph);
    targets_ = OutputTargets(graph);
    if (has_devices()) insert_transfers(graph);
  }

  Placement placement() const override {
    Placement result = report;
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < last_partitions_.size(); ++i) {
      result.parts[i].bytes_in = last_partitions_[i].bytes_in;
      result.parts[i].bytes_out = last_partitions_[i].bytes_out;
      result.parts[i].seconds = last_partitions_[i].seconds;
    }
    result.transfers = last_transfers_;
    return result;
  }

  void start_trace(double elapsed) const override {
    for (const auto& provider : providers) provider->start_trace(elapsed);
  }

  std::vector<ProviderEvent> end_trace() const override {
    std::vector<ProviderEvent> events;
    for (const auto& provider : providers) provider->end_trace(events);
    return events;
  }

  bool has_devices() const {
    return std::ranges::any_of(providers, [](const auto& provider) { return provider->device() != nullptr; });
  }

  std::vector<std::shared_ptr<Provider>> providers;
  Placement report;

 private:
  void with_providers(size_t first, const RunOptions& options, FunctionRef<void()> work) const {
    if (first == providers.size()) return work();
    const std::unique_ptr<ProviderRun> share = providers[first]->start_run(options);
    with_providers(first + 1, options, work);
    share->finish();
  }

  OutputTargets targets_;
  std::unique_ptr<GraphCapture> capture_;
  mutable std::mutex mutex_;
  mutable std::vector<Placement::Part> last_partitions_;
  mutable std::vector<Placement::Transfer> last_transfers_;
};

/// The most frequent few, as "2 Gather (the reason), ...".
std::string summarize(std::span<const Placement::Node> nodes) {
  constexpr size_t most_kinds = 6;
  std::map<std::pair<std::string_view, std::string_view>, size_t> counts;
  for (const Placement::Node& node : nodes) ++counts[{node.op, node.reason}];
  std::string list;
  for (size_t kinds = 0; !counts.empty(); ++kinds) {
    if (kinds == most_kinds) return list + " and others";
    const auto most = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
    append_item(list, format_text("{} {} ({})", most->second, most->first.first, most->first.second));
    counts.erase(most);
  }
  return list;
}

/// Steering computes nothing, and nor does the Identity by which a body hands back one of its inputs.
void refuse_cpu_nodes(std::vector<Placement::Node> nodes) {
  std::erase_if(nodes, [](const Placement::Node& node) {
    return (node.domain.empty() && (node.op == "If" || node.op == "Identity")) ||
           node.reason.find(steered_for_provider) != std::string::npos;
  });
  if (nodes.empty()) return;
  fail(ErrorCode::fail, "session.disable_cpu_ep_fallback is set, but {} would run on the CPU: {}",
       nodes.size() == 1 ? std::string("1 node") : format_text("{} nodes", nodes.size()), summarize(nodes));
}

void find_unplaced(const Graph& graph, std::vector<const Node*>& found) {
  for (const auto& node : graph.nodes) {
    if (needs_provider(*node)) found.push_back(node.get());
    for_each_subgraph(*node, [&](const Graph& body) { find_unplaced(body, found); });
  }
}

void refuse_missing_operators(const Model& model, const Placement& report,
                              const std::vector<std::string>& troubles) {
  std::vector<const Node*> missing;
  find_unplaced(model.graph, missing);
  if (missing.empty()) return;
  std::string remark;
  for (const std::string& trouble : troubles) remark += ". " + trouble;
  std::vector<Placement::Node> declined = report.cpu_nodes;
  std::erase_if(declined, [&](const Placement::Node& node) {
    return std::ranges::count(missing, node.op, &Node::type) == 0;
  });
  if (remark.empty() && !report.providers.empty()) remark = ". No provider takes " + summarize(declined);
  report_missing(missing, model, remark);
}

/// Works on copies, so that a provider that fails leaves no trace. Returns why it took nothing, if it did
/// not.
std::string try_provider(Model& model, const ProviderCandidate& candidate, const PartitionRules& rules,
                         const Options& options, ProviderOffload& offload) {
  const std::shared_ptr<Provider> provider = candidate();
  Graph graph = copy_of(model.graph);
  Placement report = offload.report;
  offer(model, graph, *provider, rules, options, report);
  if (report.parts.size() == offload.report.parts.size() && !rules.forbids_cpu) {
    list_cpu_nodes(graph, report);
    if (report.cpu_nodes.empty()) return {};  // nothing was left for it
    if (offload.providers.empty()) offload.report.cpu_nodes = report.cpu_nodes;
    return format_text("{} takes no node of this model: {}", provider->name(), summarize(report.cpu_nodes));
  }
  provider->finish_loading();
  report.providers.emplace_back(provider->name(), provider->options());
  report.cpu_nodes.clear();
  offload.providers.push_back(provider);
  offload.report = std::move(report);
  model.graph = std::move(graph);
  recognize_functions(model.graph, options);
  return {};
}

void warn_of(const std::vector<std::string>& troubles, const Placement& report, const Options& options) {
  if (troubles.empty()) return;
  std::string message, users;
  for (const std::string& trouble : troubles) message += trouble + (trouble.ends_with('.') ? " " : ". ");
  for (const auto& provider : report.providers) append_item(users, provider.first);
  message += format_text("The model runs on {}the CPU.", users.empty() ? "" : users + " and ");
  if (options.on_warning) return options.on_warning(message);
  std::fprintf(stderr, "lissom: warning: %s\n", message.c_str());
}

}  // namespace

std::shared_ptr<const Offload> partition_among(Model& model, const std::vector<ProviderCandidate>& candidates,
                                               const PartitionRules& rules, const Options& options) {
  auto offload = std::make_shared<ProviderOffload>();
  std::vector<std::string> troubles;
  for (const ProviderCandidate& candidate : candidates) {
    try {
      std::string trouble = try_provider(model, candidate, rules, options, *offload);
      if (!trouble.empty()) troubles.push_back(std::move(trouble));
    } catch (const Error& error) {
      if (!rules.may_skip_providers || (rules.forbids_cpu && candidates.size() == 1) ||
          error.code() == requires_compilation)
        throw;
      troubles.emplace_back(error.what());
    }
  }
  if (offload->report.cpu_nodes.empty()) list_cpu_nodes(model.graph, offload->report);
  refuse_missing_operators(model, offload->report, troubles);
  if (rules.forbids_cpu) refuse_cpu_nodes(offload->report.cpu_nodes);
  if (rules.save) rules.save(model, offload->report);
  offload->connect(model.graph);
  warn_of(troubles, offload->report, options);
  return offload;
}

}  // namespace lissom
