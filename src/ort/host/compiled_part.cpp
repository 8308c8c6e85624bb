// Groups of nodes that a plug-in turns into one program each.
#include "ort/host/compiled_part.h"

#include <deque>

#include "graph/graph_copy.h"
#include "ort/host/compiled/reading.h"
#include "ort/host/compiled/writing.h"
#include "ort/host/graph_view.h"
#include "partition/run_log.h"

struct OrtNodeComputeContext {
  const std::string& name;
};

namespace lissom::ort {
namespace {

/// What one call of Compile made, which the plug-in wants back together.
struct Programs {
  Programs(Instance& owner, std::vector<OrtNodeComputeInfo*> made)
      : instance(owner), items(std::move(made)) {}
  Programs(const Programs&) = delete;
  Programs& operator=(const Programs&) = delete;
  ~Programs() {
    std::erase(items, nullptr);
    OrtEp* ep = instance.ep.get();
    if (!items.empty() && ep->ReleaseNodeComputeInfos)
      ep->ReleaseNodeComputeInfos(ep, items.data(), items.size());
  }

  Instance& instance;
  std::vector<OrtNodeComputeInfo*> items;
};

/// By input: whether a program can be given one tensor for it and for this output. A compiler does not say,
/// so that holds where an operator defines a cache that way, and for a precompiled node, of which only the
/// caller knows.
std::vector<bool> inputs_updated_by(const OrtValueInfo& output, const OrtGraph& view) {
  const Node& writer = output.producer->node;
  const auto result = static_cast<int64_t>(output.producer_output);
  const bool is_contributed = writer.domain == "com.microsoft";
  std::vector<bool> updated;
  for (const OrtValueInfo* input : view.inputs) {
    const bool is_sole_reader = input->readers.size() == 1 && input->readers[0].first == output.producer;
    const int64_t operand = is_sole_reader ? input->readers[0].second : -1;
    updated.push_back(is_sole_reader && ((is_contributed && writer.type == "EPContext") ||
                                         (is_contributed && writer.type == "GroupQueryAttention" &&
                                          result > 0 && operand == result + 2) ||
                                         (is_one_of(writer, "TensorScatter") && operand == 0)));
  }
  return updated;
}

class CompiledPart final : public ProviderPartition {
 public:
  CompiledPart(Instance& instance, const OrtGraph& view)
      : instance_(instance), info_{nullptr, instance.settings} {
    GraphCopy copy(outside_);
    Node fused = {.type = view.graph.name, .name = view.graph.name};
    for (const OrtValueInfo* input : view.inputs) {
      const std::shared_ptr<Constant>& constant = input->edge.constant;
      fused.inputs.push_back(copy(&input->edge));
      info_.constants.push_back(constant ? instance.weight(constant, false) : OrtValue());
      if (!constant) residences.push_back(instance.memory ? Residence::device : Residence::host);
    }
    for (const OrtValueInfo* output : view.outputs) {
      fused.outputs.push_back(copy(&output->edge));
      outside_.add_output(fused.outputs.back());
      output_types_.push_back(output->edge.inferred.type);
      results.push_back({.is_on_host = !instance.memory});
      updated_inputs_.push_back(inputs_updated_by(*output, view));
    }
    outside_.inputs.assign(fused.inputs.begin(), fused.inputs.begin() + residences.size());
    info_.node = outside_.add_node(std::move(fused));
  }

  CompiledPart(const CompiledPart&) = delete;
  CompiledPart& operator=(const CompiledPart&) = delete;
  ~CompiledPart() override {
    if (program_ && program_->ReleaseState) program_->ReleaseState(program_, state_);
  }

  /// A graph of the one node that stands for the group.
  const Graph& outside() const { return outside_; }

  void adopt(std::shared_ptr<Programs> programs, size_t index) {
    programs_ = std::move(programs);
    if (instance_.contexts.never_runs) return;  // the plug-in need not have made a program
    OrtNodeComputeInfo* program = programs_->items[index];
    if (!program || !program->Compute)
      fail(provider_failure, "{} compiled no program", instance_.factory->name);
    OrtNodeComputeContext context = {info_.node->name};
    if (program->CreateState)
      instance_.call("to set up what it compiled",
                     [&] { return program->CreateState(program, &context, &state_); });
    program_ = program;
    for (const auto& edge : outside_.edges) edge->constant.reset();
  }

  void run(std::span<const Value> inputs, std::span<Value> outputs, RunLog& log) const override {
    if (!program_) fail(ErrorCode::fail, "the session cannot run, since session.compile_only is set");
    const Node& node = *info_.node;
    OrtKernelContext context = instance_.context(info_, output_types_);
    context.inputs = info_.constants;
    for (size_t i = 0; i < inputs.size(); ++i)
      context.inputs[i] = OrtValue(log.move(inputs[i], instance_.memory.get(), node.inputs[i]->name));
    for (size_t i = 0; i < outputs.size(); ++i)
      context.targets.push_back(can_write(outputs[i], i, inputs) ? OrtValue(outputs[i]) : OrtValue());
    const auto make_output = [&](size_t index, std::span<const int64_t> shape) {
      const OrtValue& target = context.targets[index];
      if (target.kind == ValueKind::tensor && target.shape == Shape(shape)) return target;
      return instance_.new_tensor(output_types_[index], shape, false);
    };
    context.make_output = make_output;
    instance_.dispatch(node, "CompiledPart", log,
                       [&] { return program_->Compute(program_, state_, &context); });
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (context.outputs[i].kind == ValueKind::none)
        fail(provider_failure, "{} did not compute '{}'", instance_.factory->name, node.outputs[i]->name);
      outputs[i] = context.outputs[i].shared();
    }
    instance_.hand_over();
  }

 private:
  bool can_write(const Value& target, size_t output, std::span<const Value> inputs) const {
    if (!instance_.can_write(target, output_types_[output], false)) return false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (share_memory(inputs[i], target) &&
          (!updated_inputs_[output][i] || inputs[i].any_tensor().data() != target.any_tensor().data()))
        return false;
    }
    return true;
  }

  Instance& instance_;
  Graph outside_;
  OrtKernelInfo info_;
  std::vector<ElementType> output_types_;
  std::vector<std::vector<bool>> updated_inputs_;  // by output
  std::shared_ptr<Programs> programs_;
  OrtNodeComputeInfo* program_ = nullptr;
  void* state_ = nullptr;
};

}  // namespace

std::vector<std::unique_ptr<ProviderPartition>> compile_parts(Instance& instance, const Model& model,
                                                              std::span<const CompiledSource> sources) {
  std::vector<std::unique_ptr<ProviderPartition>> parts;
  if (sources.empty()) return parts;
  OrtEp* ep = instance.ep.get();
  if (!ep->Compile)
    fail(provider_failure, "{} groups nodes, but cannot compile them", instance.factory->name);
  std::deque<GraphView> views;
  std::vector<const OrtGraph*> graphs;
  std::vector<const OrtNode*> fused_nodes;
  for (const CompiledSource& source : sources) {
    check_may_compile(instance, source.graph);
    GraphView& view = views.emplace_back(model, source.graph);
    if (source.feeds_constants) view.feed_constants();
    auto part = std::make_unique<CompiledPart>(instance, view);
    graphs.push_back(&view);
    fused_nodes.push_back(views.emplace_back(model, part->outside()).nodes.front().get());
    parts.push_back(std::move(part));
  }
  std::vector<OrtNodeComputeInfo*> made(sources.size());
  std::vector<OrtNode*> context_nodes(sources.size());
  instance.call("to compile", [&] {
    return ep->Compile(ep, graphs.data(), fused_nodes.data(), graphs.size(), made.data(),
                       context_nodes.data());
  });
  const std::vector<std::unique_ptr<OrtNode>> contexts(context_nodes.begin(), context_nodes.end());
  const auto programs = std::make_shared<Programs>(instance, std::move(made));
  for (size_t i = 0; i < parts.size(); ++i) {
    if (contexts[i]) parts[i]->saved_form = context_form(sources[i].graph, *contexts[i]);
    static_cast<CompiledPart&>(*parts[i]).adopt(programs, i);
  }
  for (const CompiledSource& source : sources) {
    for (const auto& edge : source.graph.edges) {
      if (!edge->constant || !edge->constant->file) continue;
      const Tensor& tensor = edge->constant->tensor;
      edge->constant->file->release({static_cast<const std::byte*>(tensor.data()), tensor.byte_size()});
    }
  }
  return parts;
}

const char* NodeComputeContext_NodeName(const OrtNodeComputeContext* context) {
  return context->name.c_str();
}

}  // namespace lissom::ort
