/* NVIDIA's driver on a machine with two GPUs, which CUDA numbers against the order of the bus. */
#include <stdio.h>

static int contexts[] = {0, 1};
static int* current;

int cuInit(unsigned flags) { return (int)flags; }
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int number) { return *device = number, 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) { return (void)attribute, (void)device, *value = 0; }
int cuDeviceGetPCIBusId(char* text, int room, int device) {
  return snprintf(text, (size_t)room, "0000:%02X:00.0", 0x2B - device) < 0;
}
int cuDevicePrimaryCtxRetain(int** context, int device) { return *context = &contexts[device], 0; }
int cuCtxSetCurrent(int* context) { return current = context, 0; }
int cuCtxGetDevice(int* device) { return current ? (*device = *current, 0) : 201; }
