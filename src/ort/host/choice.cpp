// From the providers that a program asks for to those that placement offers the model to.
#include <algorithm>
#include <cstdlib>

#include "ort/c_api/hosting.h"
#include "ort/core/compiled/selection.h"
#include "ort/core/config.h"
#include "ort/core/session_options.h"
#include "ort/host/compiled/reading.h"
#include "ort/host/compiled/writing.h"
#include "ort/host/loader/catalog.h"
#include "ort/host/loader/registry.h"
#include "ort/host/plugin_provider.h"
#include "partition/partition.h"
#include "partition/provider_operators.h"

namespace lissom {
namespace ort {
namespace {

/// Under `lissom exec` the program was written for ONNX Runtime, which only warns.
bool is_forgiving(const OrtSessionOptions& options) {
  if (options.may_skip_providers) return *options.may_skip_providers;
  const char* variable = std::getenv("LISSOM_PROVIDER_FALLBACK");
  return variable && *variable && parse_flag(variable, "LISSOM_PROVIDER_FALLBACK");
}

const std::string* option_in(const NamedTexts& options, std::string_view key) {
  const auto found = std::ranges::find(options, key, &NamedTexts::value_type::first);
  return found == options.end() ? nullptr : &found->second;
}

/// GPUs come first, a discrete one before one that is built in, and the CPU last.
int preference(const OrtEpDevice* device, bool prefers_npu) {
  const OrtHardwareDevice& hardware = *device->hardware;
  const char* discrete = hardware.metadata.find("Discrete");
  if (hardware.type == OrtHardwareDeviceType_GPU) return discrete && *discrete == '1' ? 1 : 2;
  return hardware.type == OrtHardwareDeviceType_CPU ? 4 : prefers_npu ? 0 : 3;
}

/// The options device_type ("GPU", "NPU", "GPU.1") and device_id narrow the choice. A plug-in may number its
/// devices itself, as CUDA's does, with a device_id among their options. Others count in order of preference.
const OrtEpDevice* choose_device(const Factory& factory, const NamedTexts& options) {
  const std::string* type = option_in(options, "device_type");
  const std::string* id = option_in(options, "device_id");
  const std::string kind = type ? lower_case(type->substr(0, 3)) : "";
  const KnownProvider* known = find_known_provider(factory.name);
  long number = id ? std::strtol(id->c_str(), nullptr, 10) : 0;
  if (!id && type && type->size() > 4 && (*type)[3] == '.')
    number = std::strtol(type->c_str() + 4, nullptr, 10);
  std::vector<const OrtEpDevice*> fitting;
  for (int rank = 0; rank <= 4; ++rank) {
    for (const OrtEpDevice* device : factory.devices) {
      const bool fits = !has_word("cpu gpu npu", kind) || kind == lower_case(name_of(device->hardware->type));
      if (fits && preference(device, known && known->prefers_npu) == rank) fitting.push_back(device);
    }
  }
  for (long position = 0; position < std::ssize(fitting); ++position) {
    const char* own = fitting[position]->options.find("device_id");
    if ((own ? std::strtol(own, nullptr, 10) : position) == number) return fitting[position];
  }
  if (!id && number == 0 && !fitting.empty()) return fitting[0];
  std::string all;
  for (const OrtEpDevice* device : factory.devices) append_item(all, describe(*device->hardware));
  fail(provider_failure, "{} has no device{}{}{}{}: it has {}", factory.name, type ? " of type " : "",
       type ? *type : "", id ? " with the number " : "", id ? *id : "", all);
}

std::vector<const OrtEpDevice*> devices_for(const ProviderRequest& request) {
  if (!request.devices.empty()) return request.devices;
  return {choose_device(*require_provider(request.name), request.options)};
}

/// Whether the option has served to choose the device. The plug-in then gets that device in its place:
/// TensorRT-RTX would refuse a device_id, and OpenVINO would warn of a device_type.
bool has_chosen(const ProviderRequest& request, const OrtEpDevice& device, std::string_view key,
                std::string_view value) {
  if (!request.devices.empty()) return false;
  return key == "device_id" ||
         (key == "device_type" && lower_case(value).starts_with(lower_case(name_of(device.hardware->type))));
}

bool is_cpu(const ProviderRequest& request) { return canonical_provider_name(request.name) == cpu_provider; }

class ChosenProviders final : public Providers {
 public:
  ChosenProviders(const OrtSessionOptions& options, OrtLogger logger)
      : options_(options), logger_(std::move(logger)) {
    options_.engine = {};
  }

  bool resolve(Node& node, const Graph& graph) const override { return resolve_for_providers(node, graph); }

  std::shared_ptr<const Offload> partition(Model& model, const Options& options) const override {
    check_context_files(model, options_);
    const std::vector<ProviderRequest>& requests = options_.providers;
    const auto cpu = std::ranges::find_if(requests, is_cpu);
    std::vector<ProviderCandidate> candidates;
    for (auto request = requests.begin(); request != cpu; ++request) {
      const auto is_same = [&](const ProviderRequest& other) {
        return canonical_provider_name(other.name) == canonical_provider_name(request->name);
      };
      if (std::none_of(requests.begin(), request, is_same))
        candidates.emplace_back([&, request] { return start(*request, model); });
    }
    PartitionRules rules = {.may_skip_providers = cpu != requests.end() || is_forgiving(options_),
                            .forbids_cpu = options_.forbids_cpu,
                            .keeps_small_partitions = options_.keeps_small_partitions};
    plan_saving(model, options_.context, rules);
    return partition_among(model, candidates, rules, options);
  }

  void for_each_started(FunctionRef<void(const PluginProvider&)> visit) const {
    const std::lock_guard lock(mutex_);
    for (const auto& started : started_) {
      if (const auto provider = started.lock()) visit(*provider);
    }
  }

 private:
  /// A plug-in finds its options among the session's entries, as "ep.<its name in lower case>.<key>".
  std::shared_ptr<Provider> start(const ProviderRequest& request, const Model& model) const {
    const std::vector<const OrtEpDevice*> devices = devices_for(request);
    const OrtEpDevice& first = *devices[0];
    const KnownProvider* known = find_known_provider(first.name);
    OrtSessionOptions options = options_;
    const auto entry = [&](std::string_view key) {
      return format_text("ep.{}.{}", lower_case(first.name), key);
    };
    const auto set = [&](std::string_view key, const char* value) {
      options.config.set(entry(key).c_str(), value);
      if (known == find_known_provider("cuda"))
        options.config.set(format_text("ep.cuda.{}", key).c_str(), value);
    };
    for (size_t i = 0; i < first.options.keys.size(); ++i)
      set(first.options.keys[i], first.options.values[i]);
    for (const auto& [key, value] : request.options) {
      if (!has_chosen(request, first, key, value)) set(key, value.c_str());
    }
    if (known && first.hardware->type == OrtHardwareDeviceType_CPU) {
      const auto [key, value, rival] = known->on_cpu;
      if (key && !options.config.find(entry(key).c_str()) && !options.config.find(entry(rival).c_str()))
        set(key, value);
    }
    std::shared_ptr<PluginProvider> provider;
    try {
      provider = std::make_shared<PluginProvider>(devices, request.options, options, logger_);
    } catch (const Error& error) {
      if (!known || !*known->needs || error.code() == ErrorCode::not_implemented) throw;
      fail(error.code(), "{} ({})", error.what(), known->needs);
    }
    // Not earlier: QNN's factory asks the provider that it made last, even one that has been released.
    check_compatibility(model, devices, options_.context, logger_);
    const std::lock_guard lock(mutex_);
    std::erase_if(started_, [](const auto& started) { return started.expired(); });
    started_.push_back(provider);
    return provider;
  }

  OrtSessionOptions options_;
  OrtLogger logger_;
  mutable std::mutex mutex_;
  mutable std::vector<std::weak_ptr<PluginProvider>> started_;
};

/// The devices that a policy or the caller's own function picks among all that there are.
std::vector<const OrtEpDevice*> selected_devices(const OrtSessionOptions& options) {
  const std::span<const OrtEpDevice* const> all = provider_devices();
  if (options.selector) {
    std::vector<const OrtEpDevice*> offered(all.begin(), all.end()), chosen(8);
    const OrtKeyValuePairs none;
    size_t count = 0;
    call_plugin("the selection delegate", "to choose", [&] {
      return options.selector(offered.data(), offered.size(), &none, &none, chosen.data(), chosen.size(),
                              &count, options.selector_state);
    });
    chosen.resize(std::min(count, chosen.size()));
    pointers(chosen.data(), chosen.size(), "the chosen devices");
    return chosen;
  }
  const bool wants_gpu = options.policy == OrtExecutionProviderDevicePolicy_PREFER_GPU ||
                         options.policy == OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE;
  const OrtEpDevice* best = *std::ranges::min_element(
      all, {}, [&](const OrtEpDevice* device) { return preference(device, !wants_gpu); });
  const bool fits =
      best->hardware->type == (wants_gpu ? OrtHardwareDeviceType_GPU : OrtHardwareDeviceType_NPU);
  return {fits ? best : &cpu_device(), &cpu_device()};
}

std::vector<ProviderRequest> requests_of(const OrtSessionOptions& options) {
  std::vector<ProviderRequest> requests = options.providers;
  if (requests.empty() &&
      (options.selector || options.policy > OrtExecutionProviderDevicePolicy_PREFER_CPU)) {
    for (const OrtEpDevice* device : selected_devices(options))
      requests.push_back({device->name, {}, {device}});
  }
  return requests;
}

}  // namespace

void request_provider(OrtSessionOptions& options, ProviderRequest request) {
  if (!is_cpu(request) && !is_forgiving(with_entries_applied(options))) devices_for(request);  // throws early
  options.providers.push_back(std::move(request));
}

PreferredProvider preferred_provider(const OrtSessionOptions& options) {
  const std::vector<ProviderRequest> requests = requests_of(options);
  if (requests.empty() || is_cpu(requests[0])) return {"cpu", {cpu_provider, {}, {&cpu_device()}}};
  const std::vector<const OrtEpDevice*> devices = devices_for(requests[0]);
  PreferredProvider preferred = {"", {devices[0]->name, requests[0].options, devices}};
  std::erase_if(preferred.request.options, [&](const auto& option) {
    return has_chosen(requests[0], *devices[0], option.first, option.second);
  });
  for (const OrtEpDevice* device : devices) {
    if (!preferred.device_kinds.empty()) preferred.device_kinds += ' ';
    preferred.device_kinds += lower_case(name_of(device->hardware->type));
  }
  return preferred;
}

std::shared_ptr<const Providers> providers_for(const OrtSessionOptions& given, const OrtLogger& logger) {
  OrtSessionOptions options = given;
  options.providers = requests_of(given);
  const bool only_cpu = options.providers.empty() || is_cpu(options.providers[0]);
  const bool lists_nodes = options.forbids_cpu || options.records_assignment;
  if (only_cpu && !lists_nodes) return nullptr;
  return std::make_shared<ChosenProviders>(options, logger);
}

const OrtEpDevice* started_device(const Providers& providers, std::string_view provider) {
  const OrtEpDevice* found = nullptr;
  dynamic_cast<const ChosenProviders&>(providers).for_each_started([&](const PluginProvider& started) {
    if (started.name() == provider) found = &started.ep_device();
  });
  return found;
}

}  // namespace ort

void set_dynamic_options(const Providers& providers, const NamedTexts& options) {
  dynamic_cast<const ort::ChosenProviders&>(providers).for_each_started(
      [&](const ort::PluginProvider& provider) { provider.set_dynamic_options(options); });
}

void synchronize(const Providers& providers) {
  dynamic_cast<const ort::ChosenProviders&>(providers).for_each_started(
      [](const ort::PluginProvider& provider) { provider.synchronize(); });
}

std::shared_ptr<const Device> provider_memory(const ProviderRequest& request) {
  const OrtEpDevice& device = *ort::devices_for(request)[0];
  check(device.memory && !device.memory->on_host(), "{} works in the CPU's memory, and has none of its own",
        device.name);
  return ort::DeviceMemory::shared(ort::Factory::of(device), *device.memory);
}

}  // namespace lissom
