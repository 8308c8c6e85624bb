// An execution provider's plug-in, for Lissom or ONNX Runtime. docs/providers.md walks through it.
#include <cctype>
#include <cstdlib>
#include <memory>

#include "capture.h"
#include "contexts.h"

namespace example {
namespace {

constexpr uint32_t vendor_id = 0xe8a1;

/// Before there is a session there are no options, so the earliest failures are asked for in the environment.
std::string early_failure() {
  const char* stage = std::getenv("EXAMPLE_PROVIDER_FAIL");
  return stage ? stage : "";
}

/// Adds an event of its own for each node that the host says it has run.
struct Profiler : OrtEpProfilerImpl {
  Profiler() : OrtEpProfilerImpl{api_version} {
    Release = [](OrtEpProfilerImpl* self) { delete static_cast<Profiler*>(self); };
    StartProfiling = [](OrtEpProfilerImpl*, int64_t) -> OrtStatus* { return nullptr; };
    StartEvent = [](OrtEpProfilerImpl*, uint64_t) -> OrtStatus* { return nullptr; };
    StopEvent = [](OrtEpProfilerImpl* self, uint64_t, const OrtProfilingEvent* event) {
      return reported([&] {
        const std::lock_guard lock(static_cast<Profiler*>(self)->mutex);
        static_cast<Profiler*>(self)->launches.emplace_back(
            get<const char*>(ep_api->ProfilingEvent_GetName, event),
            get<int64_t>(ep_api->ProfilingEvent_GetTimestampUs, event));
      });
    };
    EndProfiling = [](OrtEpProfilerImpl* self, OrtProfilingEventsContainer* container) {
      return reported([&] {
        for (const auto& [name, start] : static_cast<Profiler*>(self)->launches) {
          const char *key = "parent_name", *value = name.c_str();
          auto* event =
              get<OrtProfilingEvent*>(ep_api->CreateProfilingEvent, OrtProfilingEventCategory_KERNEL, -1, -1,
                                      "launch", start, 1, &key, &value, size_t{1});
          ok(ep_api->ProfilingEventsContainer_AddEvents(container, &event, 1));
          ep_api->ReleaseProfilingEvent(event);
        }
      });
    };
  }

  std::mutex mutex;
  std::vector<std::pair<std::string, int64_t>> launches;
};

/// One for each session.
struct Provider : ProviderBase {
  Provider(std::string own_name, const OrtKernelRegistry* kernels, const OrtSessionOptions* options)
      : ProviderBase{{context_api_version}}, name(std::move(own_name)), registry(kernels), contexts(options) {
    auto* entries = get<OrtKeyValuePairs*>(ort->GetSessionOptionsConfigEntries, options);
    const auto option = [&](const std::string& key) -> std::string {
      std::string entry = "ep." + name + "." + key;
      for (char& letter : entry) letter = static_cast<char>(std::tolower(letter));
      const char* value = ort->GetKeyValue(entries, entry.c_str());
      return value ? value : "";
    };
    settings.failure = option("fail");
    settings.drift = std::strtof(option("drift").c_str(), nullptr);
    compiles = option("mode") == "compile";
    declined = option("decline");
    latency = std::chrono::microseconds(std::strtol(option("latency_us").c_str(), nullptr, 10));
    captures = option("capture");
    ort->ReleaseKeyValuePairs(entries);
    fail_if(settings.failure, "start");

    GetName = [](const OrtEp* self) { return of(self).name.c_str(); };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
      return reported([&] { of(self).claim(graph, support); });
    };
    GetPreferredDataLayout = [](OrtEp*, OrtEpDataLayout* out) {
      return reported([&] { *out = OrtEpDataLayout_NHWC; });
    };
    GetKernelRegistry = [](OrtEp* self, const OrtKernelRegistry** out) {
      return reported([&] { *out = of(self).compiles ? nullptr : of(self).registry; });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
                 OrtNodeComputeInfo** out, OrtNode** saved) {
      return reported([&] {
        for (size_t i = 0; i < count; ++i) {
          std::unique_ptr<Program> program = of(self).compile(graphs[i], fused[i]);
          if (of(self).contexts.are_written) saved[i] = of(self).contexts.save(*program, graphs[i], fused[i]);
          out[i] = program.release();
        }
      });
    };
    GetCompiledModelCompatibilityInfo = [](OrtEp*, const OrtGraph*) { return context_format; };
    GetWeightlessSupport = [](const OrtEp*, OrtWeightlessSupport* out) {
      return reported([&] { *out = OrtWeightlessSupport_ALL; });
    };
    GetEpContextDataCallbackSupport = [](const OrtEp*, uint32_t* out) {
      return reported([&] {
        *out = OrtEpContextDataCallbackSupportFlags_READ | OrtEpContextDataCallbackSupportFlags_WRITE;
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** programs, size_t count) {
      for (size_t i = 0; i < count; ++i) delete static_cast<Program*>(programs[i]);
    };
    CreateAllocator = [](OrtEp* self, const OrtMemoryInfo* info, OrtAllocator** out) {
      return reported([&] { *out = new Allocator(info, of(self).settings.failure == "allocate"); });
    };
    CreateSyncStreamForDevice = [](OrtEp* self, const OrtMemoryDevice*, OrtSyncStreamImpl** out) {
      return reported([&] { *out = new Stream(of(self).latency, of(self).settings.failure); });
    };
    CreateProfiler = [](OrtEp*, OrtEpProfilerImpl** out) { return reported([&] { *out = new Profiler; }); };
    OnRunStart = [](OrtEp* self, const OrtRunOptions* run) {
      return reported([&] {
        fail_if(failure_in(run), "run start");
        if (!of(self).captures.empty() && of(self).settings.failure != "capture")
          static_cast<Provider*>(self)->graphs.start_run(run);
      });
    };
    OnRunEnd = [](OrtEp*, const OrtRunOptions* run, bool) {
      return reported([&] {
        const bool was_capturing = capturing != nullptr;
        Capture::end_run();
        if (was_capturing) fail_if(failure_in(run), "captured run");
        fail_if(failure_in(run), "run end");
      });
    };
    Sync = [](OrtEp*) { return reported(&Queue::wait_for_all); };
    IsGraphCaptureEnabled = [](const OrtEp* self) { return !of(self).captures.empty(); };
    GetGraphCaptureNodeAssignmentPolicy = [](const OrtEp* self) {
      return of(self).captures == "strict" ? OrtGraphCaptureNodeAssignmentPolicy_ALL_NODES_ON_EP
                                           : OrtGraphCaptureNodeAssignmentPolicy_ALLOW_CPU_FOR_SHAPES;
    };
    IsGraphCaptured = [](const OrtEp* self, int id) { return of(self).graphs.has(id); };
    ReplayGraph = [](OrtEp* self, int id) { return reported([&] { of(self).graphs.replay(id); }); };
    ReleaseCapturedGraph = [](OrtEp* self, int id) {
      return reported([&] { static_cast<Provider*>(self)->graphs.release(id); });
    };
    SetDynamicOptions = [](OrtEp* self, const char* const* keys, const char* const* values, size_t count) {
      return reported([&] {
        for (size_t i = 0; i < count; ++i) {
          if (keys[i] == std::string("fail")) static_cast<Provider*>(self)->settings.failure = values[i];
        }
      });
    };
  }

  static const Provider& of(const OrtEp* self) { return *static_cast<const Provider*>(self); }

  static std::string failure_in(const OrtRunOptions* run) {
    const char* stage = ort->GetRunConfigEntry(run, "example.fail");
    return stage ? stage : "";
  }

  /// What a kernel's definition cannot say.
  bool supports(const OrtNode* node) const {
    const std::string type = type_of(node);
    const auto only = [&](const char* key, OrtOpAttrType kind, int64_t wanted) {
      return std::ranges::all_of(attribute<int64_t>(node, key, kind),
                                 [&](int64_t value) { return value == wanted; });
    };
    if (type == declined) return false;
    if (type == "Transpose") return !attribute<int64_t>(node, "perm", ORT_OP_ATTR_INTS).empty();
    if (type == "LayerNormalization") return only("axis", ORT_OP_ATTR_INT, -1);
    if (type == "TensorScatter")
      return only("axis", ORT_OP_ATTR_INT, -2) &&
             attribute<char>(node, "mode", ORT_OP_ATTR_STRING).at(0) == 'l';
    if (type == "ReduceMax")
      return only("keepdims", ORT_OP_ATTR_INT, 0) && only("noop_with_empty_axes", ORT_OP_ATTR_INT, 0) &&
             get<size_t>(ort->Node_GetNumInputs, node) == 1;
    return type != "Conv" || (only("pads", ORT_OP_ATTR_INTS, 0) && only("strides", ORT_OP_ATTR_INTS, 1) &&
                              only("dilations", ORT_OP_ATTR_INTS, 1) && only("group", ORT_OP_ATTR_INT, 1));
  }

  static bool is_compilable(const OrtNode* node) {
    const OrtValueInfo* result = list(node, ort->Node_GetNumOutputs, ort->Node_GetOutputs)[0];
    const auto* tensor = get<const OrtTensorTypeAndShapeInfo*>(
        ort->CastTypeInfoToTensorInfo, get<const OrtTypeInfo*>(ort->GetValueInfoTypeInfo, result));
    return std::string(" Add Conv LayerNormalization MatMul Mul Relu TensorScatter Transpose ")
                   .find(' ' + type_of(node) + ' ') != std::string::npos &&
           get<ONNXTensorElementDataType>(ort->GetTensorElementType, tensor) ==
               ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  }

  /// A group that is one EPContext node was compiled by an earlier session.
  std::unique_ptr<Program> compile(const OrtGraph* graph, const OrtNode* fused) const {
    auto program = std::make_unique<Program>(graph, fused, settings);
    const OrtNode* first = list(graph, ort->Graph_GetNumNodes, ort->Graph_GetNodes)[0];
    if (is_own_context(first)) {
      contexts.load(*program, graph, first);
    } else {
      fail_if(settings.failure, "compile");
    }
    return program;
  }

  /// All that it can compile is offered as one group, which Lissom cuts where a cycle would form.
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support) const {
    fail_if(settings.failure, "capability");
    const OrtNodeFusionOptions fusion = {api_version, !contexts.is_weightless};
    std::vector<const OrtNode*> group;
    for (const OrtNode* node : list(graph, ort->Graph_GetNumNodes, ort->Graph_GetNodes)) {
      if (!supports(node)) continue;
      if (is_own_context(node)) ok(ep_api->EpGraphSupportInfo_AddNodesToFuse(support, &node, 1, &fusion));
      if (compiles && is_compilable(node)) group.push_back(node);
      if (!compiles && get<const OrtKernelDef*>(ep_api->EpGraphSupportInfo_LookUpKernel, support, node))
        ok(ep_api->EpGraphSupportInfo_AddSingleNode(support, node));
    }
    if (!group.empty())
      ok(ep_api->EpGraphSupportInfo_AddNodesToFuse(support, group.data(), group.size(), &fusion));
  }

  std::string name;
  const OrtKernelRegistry* registry;
  Contexts contexts;
  bool compiles = false;
  std::string declined;
  std::chrono::microseconds latency{};
  std::string captures;  // "strict" allows no node on the CPU
  Capture graphs;
};

/// One for each registration.
struct Factory : OrtEpFactory {
  explicit Factory(std::string own_name) : OrtEpFactory{api_version}, name(std::move(own_name)) {
    registry = new_registry(name);
    info = get<OrtMemoryInfo*>(ort->CreateMemoryInfo_V2, "Example", OrtMemoryInfoDeviceType_GPU, vendor_id, 0,
                               OrtDeviceMemoryType_DEFAULT, size_t{0}, OrtDeviceAllocator);
    hardware = get<OrtHardwareDevice*>(ep_api->CreateHardwareDevice, OrtHardwareDeviceType_GPU, vendor_id, 1U,
                                       "Example", nullptr);

    GetName = [](const OrtEpFactory* self) { return of(self).name.c_str(); };
    GetVendor = [](const OrtEpFactory*) { return "Example"; };
    GetVendorId = [](const OrtEpFactory*) { return vendor_id; };
    GetVersion = [](const OrtEpFactory*) { return "1.0.0"; };
    ValidateCompiledModelCompatibilityInfo = [](OrtEpFactory*, const OrtHardwareDevice* const*, size_t,
                                                const char* info, OrtCompiledModelCompatibility* out) {
      return reported([&] { *out = compatibility_of(info); });
    };
    // A real plug-in picks among the hardware that it is offered. This one brings its own.
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const*, size_t, OrtEpDevice** out,
                             size_t, size_t* count) {
      return reported([&] {
        fail_if(early_failure(), "devices");
        *count = early_failure() == "driver" ? 0 : 1;
        if (*count == 0) return;
        *out = get<OrtEpDevice*>(ep_api->CreateEpDevice, self, of(self).hardware, nullptr, nullptr);
        ok(ep_api->EpDevice_AddAllocatorInfo(*out, of(self).info));
      });
    };
    GetHardwareDeviceIncompatibilityDetails = [](OrtEpFactory*, const OrtHardwareDevice*,
                                                 OrtDeviceEpIncompatibilityDetails* details) {
      return ep_api->DeviceEpIncompatibilityDetails_SetDetails(
          details, OrtDeviceEpIncompatibility_DRIVER_INCOMPATIBLE, 0, "it needs version 2");
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                  const OrtSessionOptions* options, const OrtLogger*, OrtEp** out) {
      return reported([&] { *out = new Provider(of(self).name, of(self).registry, options); });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) { delete static_cast<Provider*>(provider); };
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo* memory, const OrtKeyValuePairs*,
                         OrtAllocator** out) {
      return reported([&] { *out = new Allocator(memory, false); });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) {
      delete static_cast<Allocator*>(allocator);
    };
    CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** out) {
      return reported([&] { *out = new Transfer(ep_api->MemoryInfo_GetMemoryDevice(of(self).info)); });
    };
    IsStreamAware = [](const OrtEpFactory*) { return true; };
    CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                   OrtSyncStreamImpl** out) {
      return reported([&] { *out = new Stream({}, ""); });
    };
  }

  Factory(const Factory&) = delete;
  Factory& operator=(const Factory&) = delete;
  ~Factory() {
    ep_api->ReleaseKernelRegistry(registry);
    ep_api->ReleaseHardwareDevice(hardware);
    ort->ReleaseMemoryInfo(info);
  }

  static const Factory& of(const OrtEpFactory* self) { return *static_cast<const Factory*>(self); }

  std::string name;
  OrtKernelRegistry* registry;
  OrtMemoryInfo* info;
  OrtHardwareDevice* hardware;
};

}  // namespace
}  // namespace example

extern "C" {

/// The provider takes the name that it is registered under, if there is one.
ORT_EXPORT OrtStatus* CreateEpFactories(const char* registered_name, const OrtApiBase* base, const OrtLogger*,
                                        OrtEpFactory** factories, size_t /*room*/, size_t* count) {
  example::ort = base->GetApi(example::context_api_version);
  if (!example::ort) return base->GetApi(1)->CreateStatus(ORT_FAIL, "the host is older than API 31");
  example::ep_api = example::ort->GetEpApi();
  return example::reported([&] {
    example::fail_if(example::early_failure(), "load");
    factories[0] = new example::Factory(*registered_name ? registered_name : "ExampleExecutionProvider");
    *count = 1;
  });
}

ORT_EXPORT OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<example::Factory*>(factory);
  return nullptr;
}

/// For tests, which check that the host frees all that it allocates.
ORT_EXPORT size_t ExampleBufferCount() { return example::memory().buffer_count(); }
/// For tests, which check that the host neither allocates nor copies more than it must.
ORT_EXPORT size_t ExampleAllocationCount() { return example::memory().allocation_count; }
ORT_EXPORT size_t ExampleCopiedBytes() { return example::memory().copied_bytes; }
/// For tests, which check that the host waits for work that is not its own. A null stream stands for another
/// library's.
ORT_EXPORT void ExampleFillLater(const void* handle, float value, void* stream) {
  static auto* foreign = new example::Stream({}, "");
  example::submit(stream ? stream : foreign,
                  [buffer = example::memory().at(handle), value] { buffer->assign(buffer->size(), value); });
}
}
