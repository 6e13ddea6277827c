/* A fake NVIDIA driver, built as libnvidia-ml.so.1 and libcuda.so.1, or as nvml.dll and nvcuda.dll.
 *
 * FAKE_DRIVER   "580.95.05"            FAKE_CUDA  13000
 * FAKE_GPUS     "name/major/minor;..."  FAKE_MIG   instances on GPU 0, when MIG is on
 * FAKE_FAIL     "function=code,..."; the code -1 hangs and -2 crashes
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int failure(const char *function) {
    char key[80];
    const char *found, *all = getenv("FAKE_FAIL");
    snprintf(key, sizeof key, "%s=", function);
    if (!all || !(found = strstr(all, key))) return 0;
    int code = atoi(found + strlen(key));
    if (code == -1) sleep(120);
    if (code == -2) abort();
    return code;
}
#define MAY_FAIL { int code = failure(__func__); if (code) return code; }

static int gpu(intptr_t index, char *name, int *major, int *minor) {
    const char *rest = getenv("FAKE_GPUS");
    while (rest && index--) rest = strchr(rest, ';') ? strchr(rest, ';') + 1 : NULL;
    return rest && sscanf(rest, "%63[^/]/%d/%d", name, major, minor) == 3;
}

static int count(void) {
    char name[64];
    int major, minor, n = 0;
    while (gpu(n, name, &major, &minor)) n++;
    return n;
}

/* A GPU's handle is its index plus 1, and a MIG instance's is 100 more. */
int nvmlInitWithFlags(unsigned flags) { MAY_FAIL return 0; }
const char *nvmlErrorString(int code) { return "Unknown Error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { strcpy(out, getenv("FAKE_DRIVER")); return 0; }
int nvmlSystemGetCudaDriverVersion(int *out) { MAY_FAIL *out = atoi(getenv("FAKE_CUDA")); return 0; }
int nvmlSystemGetCudaDriverVersion_v2(int *out) { MAY_FAIL *out = atoi(getenv("FAKE_CUDA")); return 0; }
int nvmlDeviceGetCount_v2(unsigned *out) { *out = count(); return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, intptr_t *out) {
    if (index == 1) MAY_FAIL
    *out = index + 1;
    return 0;
}
int nvmlDeviceGetName(intptr_t handle, char *out, unsigned size) { int a, b; MAY_FAIL return !gpu(handle - 1, out, &a, &b); }
int nvmlDeviceGetCudaComputeCapability(intptr_t handle, int *major, int *minor) {
    char name[64];
    MAY_FAIL return !gpu(handle - 1, name, major, minor);
}
int nvmlDeviceGetUUID(intptr_t handle, char *out, unsigned size) {
    sprintf(out, "%s-%08x-feed", handle > 100 ? "MIG" : "GPU", (unsigned)handle);
    return 0;
}
int nvmlDeviceGetMemoryInfo(intptr_t handle, unsigned long long *out) {
    if (handle <= 100) MAY_FAIL
    out[0] = out[1] = (handle > 100 ? 1ULL : 8ULL) << 30;
    return 0;
}
int nvmlDeviceGetMigMode(intptr_t handle, unsigned *now, unsigned *next) {
    if (handle != 1 || !getenv("FAKE_MIG")) return 3;
    *now = *next = 1;
    return 0;
}
int nvmlDeviceGetMaxMigDeviceCount(intptr_t handle, unsigned *out) { *out = 7; return 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(intptr_t handle, unsigned slot, intptr_t *out) {
    *out = 101 + slot;
    return slot < atoi(getenv("FAKE_MIG")) ? 0 : 6;
}

int cuInit(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES"), *mig = getenv("FAKE_MIG");
    MAY_FAIL return count() && (!visible || *visible) && (!mig || atoi(mig)) ? 0 : 100;
}
int cuDriverGetVersion(int *out) { *out = atoi(getenv("FAKE_CUDA")); return 0; }
int cuDeviceGetCount(int *out) { *out = count(); return 0; }
int cuDeviceGet(int *out, int index) { *out = index; return 0; }
int cuDeviceGetName(char *out, int size, int index) { int a, b; return !gpu(index, out, &a, &b); }
int cuDeviceComputeCapability(int *major, int *minor, int index) { char name[64]; return !gpu(index, name, major, minor); }
int cuDevicePrimaryCtxRetain(void **out, int device) { MAY_FAIL return 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuModuleLoadData(void **out, const char *ptx) { MAY_FAIL return strstr(ptx, ".entry") ? 0 : 218; }
int cuModuleGetFunction(void **out, void *module, const char *name) { return 0; }
int cuMemAlloc_v2(void **out, size_t size) { *out = calloc(1, size); return 0; }
int cuLaunchKernel(void *kernel, int gx, int gy, int gz, int threads, int by, int bz, int shared, void *stream,
                   unsigned ***arguments, void *extra) {
    if (failure(__func__)) return 0; /* claims success, and computes nothing */
    for (int n = 0; n < threads; n++) (*arguments[0])[n] = n * n + 1;
    return 0;
}
int cuCtxSynchronize(void) { return 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
