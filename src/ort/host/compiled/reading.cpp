#include "ort/host/compiled/reading.h"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "format/external_data.h"
#include "ort/core/compiled/compatibility.h"
#include "ort/core/compiled/compilation.h"
#include "passes/resolve.h"

namespace lissom::ort {
namespace {

/// The others among a provider's nodes find their programs in the context of the main one.
bool names_file(const Node& context) {
  return context.integer("embed_mode") == 0 && context.has("ep_cache_context") &&
         !context.text("ep_cache_context").empty();
}

/// A plug-in that does not know the caller's function would use a file in its place.
void require_function(const Instance& instance, uint32_t wanted, const char* verb) {
  const OrtEp* ep = instance.ep.get();
  uint32_t known = OrtEpContextDataCallbackSupportFlags_NONE;
  if (const auto ask = member_since(31, ep, &OrtEp::GetEpContextDataCallbackSupport))
    instance.call("to say how it keeps its context", [&] { return ask(ep, &known); });
  if (!(known & wanted)) {
    fail(provider_failure, "{} cannot {} its context with the function that was given",
         instance.factory->name, verb);
  }
}

/// A plug-in from before this question may have options of its own for the mode.
void require_weightless(const Instance& instance) {
  const OrtEp* ep = instance.ep.get();
  if (ep->ort_version_supported < 29) return;
  OrtWeightlessSupport has = OrtWeightlessSupport_NONE;
  if (ep->GetWeightlessSupport)
    instance.call("to name its weightless mode", [&] { return ep->GetWeightlessSupport(ep, &has); });
  if (has >= std::max(instance.contexts.weightless_mode, OrtWeightlessSupport_EXTERNAL_ONLY)) return;
  fail(provider_failure, "{} cannot leave {} out of what it compiles for this device", instance.factory->name,
       has == OrtWeightlessSupport_NONE ? "the weights" : "weights that are not in external data");
}

}  // namespace

OrtCompiledModelCompatibility compatibility_with(std::span<const OrtEpDevice* const> devices,
                                                 const std::string& info) {
  check(!devices.empty(), "no device is given");
  std::vector<const OrtHardwareDevice*> hardware;
  for (const OrtEpDevice* device : devices) {
    check(device->name == devices[0]->name, "the devices belong to both {} and {}", devices[0]->name,
          device->name);
    hardware.push_back(device->hardware);
  }
  OrtCompiledModelCompatibility verdict = OrtCompiledModelCompatibility_EP_NOT_APPLICABLE;
  if (devices[0] == &cpu_device()) return verdict;
  const std::shared_ptr<Factory> factory = Factory::of(*devices[0]);
  if (const auto judge =
          member_since(23, factory->plugin, &OrtEpFactory::ValidateCompiledModelCompatibilityInfo)) {
    factory->call("to judge a compiled model", [&] {
      return judge(factory->plugin, hardware.data(), hardware.size(), info.c_str(), &verdict);
    });
  }
  return verdict;
}

void check_context_files(const Model& model, const OrtSessionOptions& options) {
  // Plug-ins look for the files of a model that was given as bytes beside "ep.context_file_path".
  const ExternalData folder = ExternalData::beside(model.path.empty() ? options.context.path : model.path);
  for (const Node* node : context_nodes(model.graph)) {
    if (names_file(*node) && !options.context.functions.read)
      folder.locate(node->text("ep_cache_context"), "context file");
  }
}

void check_compatibility(const Model& model, std::span<const OrtEpDevice* const> devices,
                         const ContextOptions& options, const OrtLogger& logger) {
  const std::string& provider = devices[0]->name;
  const std::string wanted = compatibility_key(provider);
  for (const auto& [key, info] : model.metadata.custom) {
    if (key != wanted) continue;
    const OrtCompiledModelCompatibility verdict = compatibility_with(devices, info);
    if (verdict == OrtCompiledModelCompatibility_EP_UNSUPPORTED)
      fail(ErrorCode::fail, "{} cannot run what was compiled for '{}': compile the model again", provider,
           info);
    if (verdict != OrtCompiledModelCompatibility_EP_SUPPORTED_PREFER_RECOMPILATION) continue;
    const std::string advice =
        format_text("{} would run the model faster if it were compiled again", provider);
    if (options.refuses_suboptimal)
      fail(ErrorCode::fail, "{}, and session.fail_on_suboptimal_compiled_model is set", advice);
    logger.log(ORT_LOGGING_LEVEL_WARNING, advice.c_str());
  }
}

void check_may_compile(const Instance& instance, const Graph& group) {
  const ContextOptions& options = instance.contexts;
  const std::vector<const Node*> contexts = context_nodes(group);
  if (options.functions.read &&
      std::ranges::any_of(contexts, [](const Node* node) { return names_file(*node); }))
    require_function(instance, OrtEpContextDataCallbackSupportFlags_READ, "read");
  if (std::ranges::all_of(group.nodes, [](const auto& node) { return is_context(*node); })) return;
  if (options.forbids_compiling) {
    fail(requires_compilation, "{} would have to compile the model, and session.disable_model_compile is set",
         instance.factory->name);
  }
  if (options.functions.write && options.is_written && !options.is_embedded)
    require_function(instance, OrtEpContextDataCallbackSupportFlags_WRITE, "write");
  if (options.is_weightless || options.weightless_mode != OrtWeightlessSupport_NONE)
    require_weightless(instance);
}

void SessionOptionsGetWeightlessSourceModelBuffer(const OrtSessionOptions* options, const void** bytes,
                                                  size_t* size) {
  *bytes = options->context.source_model.data();
  *size = options->context.source_model.size();
}

void SessionOptionsGetEpContextConfig(const OrtSessionOptions* options, OrtEpContextConfig** out) {
  *out = new OrtEpContextConfig(options->context.functions);
}

void ReleaseEpContextConfig(OrtEpContextConfig* config) { delete config; }

void EpContextConfigGetEpContextDataReadFunc(const OrtEpContextConfig* config, OrtReadNamedBufferFunc* read,
                                             void** state) {
  *read = config->read;
  *state = config->read_state.get();
}

void EpContextConfigGetEpContextDataWriteFunc(const OrtEpContextConfig* config,
                                              OrtWriteNamedBufferFunc* write, void** state) {
  *write = config->write;
  *state = config->write_state.get();
}

}  // namespace lissom::ort
