// reopen LIBRARY MODEL: opens the library, runs a product of 256 by 256 on two threads and closes the
// library, a hundred times. The heap must not grow after the first.
#include <dlfcn.h>
#include <lissom/ort_c_api.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#define TRY(call) \
  if ((status = api->call)) fputs(api->GetErrorMessage(status), stderr), exit(1)

static void run(const OrtApi* api, const char* model) {
  static float numbers[256 * 256];
  const int64_t shape[] = {256, 256};
  const char *input_name = "x", *output_name = "y";
  OrtStatus* status;
  OrtEnv* environment;
  OrtSessionOptions* options;
  OrtSession* session;
  OrtMemoryInfo* cpu;
  OrtValue *input, *output = NULL;
  TRY(CreateEnv(ORT_LOGGING_LEVEL_WARNING, "", &environment));
  TRY(CreateSessionOptions(&options));
  TRY(SetIntraOpNumThreads(options, 2));
  TRY(CreateSession(environment, model, options, &session));
  TRY(CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
  TRY(CreateTensorWithDataAsOrtValue(cpu, numbers, sizeof numbers, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  TRY(Run(session, NULL, &input_name, (const OrtValue* const*)&input, 1, &output_name, 1, &output));
  api->ReleaseValue(output);
  api->ReleaseValue(input);
  api->ReleaseMemoryInfo(cpu);
  api->ReleaseSession(session);
  api->ReleaseSessionOptions(options);
  api->ReleaseEnv(environment);
}

int main(int count, char** words) {
  size_t settled = 0;
  for (int turn = 0; count == 3 && turn < 100; ++turn) {
    void* library = dlopen(words[1], RTLD_NOW);
    const OrtApiBase* (*entry)(void);
    if (!library) return fputs(dlerror(), stderr), 1;
    *(void**)&entry = dlsym(library, "OrtGetApiBase");
    run(entry()->GetApi(ORT_API_VERSION), words[2]);
    if (dlclose(library) != 0) return 1;
    if (turn == 0) settled = mallinfo2().uordblks;
  }
  return mallinfo2().uordblks > settled + (128 << 10);  // the heap counts the blocks that it caches
}
