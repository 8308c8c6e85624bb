/* Runs a model that takes float[1,4] x, and prints the floats of its output y. See docs/c-and-cpp.md. */
#include <lissom/ort_c_api.h>
#include <stdio.h>
#include <stdlib.h>

static const OrtApi* ort;

static void check(OrtStatus* status) {
  if (!status) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  ort->ReleaseStatus(status);
  exit(1);
}

#ifdef _WIN32
#define main wmain /* paths are wide there; link with -municode */
#endif

int main(int argc, ORTCHAR_T** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: run MODEL\n");
    return 2;
  }
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* env;
  OrtSession* session;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
  check(ort->CreateSession(env, argv[1], NULL, &session));

  float numbers[] = {1, 2, 3, 4};
  const int64_t shape[] = {1, 4};
  OrtMemoryInfo* cpu;
  OrtValue* x;
  check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
  check(ort->CreateTensorWithDataAsOrtValue(cpu, numbers, sizeof numbers, shape, 2,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));

  const char* input_names[] = {"x"};
  const char* output_names[] = {"y"};
  const OrtValue* inputs[] = {x};
  OrtValue* y = NULL;
  check(ort->Run(session, NULL, input_names, inputs, 1, output_names, 1, &y));

  const void* results;
  size_t bytes;
  check(ort->GetTensorData(y, &results));
  check(ort->GetTensorSizeInBytes(y, &bytes));
  for (size_t i = 0; i < bytes / sizeof(float); ++i) printf("%g\n", ((const float*)results)[i]);

  ort->ReleaseValue(y);
  ort->ReleaseValue(x);
  ort->ReleaseMemoryInfo(cpu);
  ort->ReleaseSession(session);
  ort->ReleaseEnv(env);
  return 0;
}
