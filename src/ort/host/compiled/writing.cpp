#include "ort/host/compiled/writing.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph_copy.h"
#include "ops/core/operator.h"
#include "ort/core/compiled/compatibility.h"
#include "ort/core/compiled/compilation.h"
#include "ort/host/graph_view.h"
#include "ort/host/plugin_provider.h"
#include "partition/partition_nodes.h"
#include "passes/declarations.h"
#include "passes/rewriting/fallback.h"
#include "passes/save.h"

namespace lissom::ort {
namespace {

/// What is compiled knows its values by name, so providers must see the names that the file will have.
void name_outputs_as_declared(Graph& graph) {
  for (size_t i = graph.outputs.size(); i-- > 0;) {
    if (graph.outputs[i]->producer) graph.outputs[i]->name = graph.declared_outputs[i].name;
  }
}

/// The other way round for a body, whose names matter to nobody else.
void declare_as_named(Graph& body) {
  for (size_t i = 0; i < body.declared_inputs.size(); ++i)
    body.declared_inputs[i].name = body.inputs[i]->name;
  for (size_t i = 0; i < body.declared_outputs.size(); ++i)
    body.declared_outputs[i].name = body.outputs[i]->name;
}

Model without_graph(const Model& model) {
  return {.ir_version = model.ir_version,
          .opsets = model.opsets,
          .metadata = model.metadata,
          .path = model.path,
          .input_defaults = model.input_defaults};
}

class CompiledModelBuilder {
 public:
  explicit CompiledModelBuilder(const Model& partitioned) : model_(without_graph(partitioned)) {
    model_.graph = copy_of(partitioned.graph);
  }

  Model build() && {
    expand(model_.graph);
    inline_fallbacks(model_.graph);
    complete_outputs(model_.graph);
    import_domains(model_.graph);
    for (const PluginProvider* provider : compilers_) {
      std::string key = compatibility_key(provider->name()), info = provider->compatibility_info(model_);
      std::erase_if(model_.metadata.custom, [&](const auto& entry) { return entry.first == key; });
      if (!info.empty()) model_.metadata.custom.emplace_back(std::move(key), std::move(info));
    }
    return std::move(model_);
  }

 private:
  /// Puts each partition's saved form in its place.
  void expand(Graph& graph) {
    for (auto& node : std::exchange(graph.nodes, {})) {
      for_each_subgraph(*node, [&](Graph& body) {
        expand(body);
        declare_as_named(body);
      });
      if (!partition_of(*node)) {
        graph.nodes.push_back(std::move(node));
        continue;
      }
      const std::unique_ptr<Graph> form = std::move(partition_of(*node)->saved_form);
      const auto* provider = static_cast<const PluginProvider*>(provider_of(*node));
      if (!form) fail(provider_failure, "{} cannot save what it compiles", provider->name());
      if (!context_nodes(*form).empty() && std::ranges::count(compilers_, provider) == 0)
        compilers_.push_back(provider);
      GraphCopy copy(graph);
      for (size_t i = 0; i < node->inputs.size(); ++i) copy.identify(form->inputs[i], node->inputs[i]);
      for (size_t i = 0; i < node->outputs.size(); ++i) copy.identify(form->outputs[i], node->outputs[i]);
      for (const auto& inner : form->nodes) graph.add_node(copy.translated(*inner));
    }
    graph.prune();
  }

  /// Those that partitioning has brought in.
  void import_domains(const Graph& graph) {
    for (const auto& node : graph.nodes) {
      for_each_subgraph(*node, [&](const Graph& body) { import_domains(body); });
      if (std::ranges::count(model_.opsets, node->domain, &OpsetImport::domain) == 0)
        model_.opsets.push_back({node->domain, node->opset});
    }
  }

  Model model_;
  std::vector<const PluginProvider*> compilers_;
};

bool has_compiled_part(const Placement& placement) {
  return std::ranges::any_of(placement.parts, &Placement::Part::compiled);
}

}  // namespace

void plan_saving(Model& model, const ContextOptions& options, PartitionRules& rules) {
  if (!options.is_written || !context_nodes(model.graph).empty()) return;
  name_outputs_as_declared(model.graph);
  if (!options.receive) {
    rules.save = [output = context_output(options, model.path)](const Model& placed,
                                                                const Placement& placement) {
      if (has_compiled_part(placement)) save_model(CompiledModelBuilder(placed).build(), output);
    };
    return;
  }
  rules.may_skip_providers = false;  // compiling for them is the whole purpose
  // If nothing is compiled, the model stays one that any provider can run.
  const auto original = std::make_shared<Model>(without_graph(model));
  original->graph = copy_of(model.graph);
  inline_fallbacks(original->graph);
  rules.save = [&options, original](const Model& placed, const Placement& placement) {
    if (!has_compiled_part(placement)) return options.receive(*original, false);
    options.receive(CompiledModelBuilder(placed).build(), true);
  };
}

std::unique_ptr<Graph> context_form(const Graph& group, const OrtNode& made) {
  auto form = std::make_unique<Graph>();
  GraphCopy copy(*form);
  copy.begin(group);
  const auto namesake = [&](const Edge* named) -> Edge* {
    if (!named) return nullptr;
    for (const auto& edge : group.edges) {
      const bool is_inner = edge->producer && std::ranges::count(group.outputs, edge.get()) == 0;
      if (edge->name == named->name && !is_inner) return copy(edge.get());
    }
    fail(provider_failure, "the EPContext node of {} names '{}', which is none of its values", group.name,
         named->name);
  };
  Node node = made.node;
  node.opset = 1;
  for (Edge*& input : node.inputs) input = namesake(input);
  for (Edge*& output : node.outputs) output = namesake(output);
  form->add_node(std::move(node));
  for (const Edge* output : group.outputs) {
    if (!copy(output)->producer)
      fail(provider_failure, "the EPContext node of {} lacks the output '{}'", group.name, output->name);
  }
  copy.end(group);
  return form;
}

}  // namespace lissom::ort
