/* What ptxgen uses of NVRTC. A test holds it against nvrtc.h. */
#ifndef PTXGEN_RUNTIME_CUDA_NVRTC_CALLS_H
#define PTXGEN_RUNTIME_CUDA_NVRTC_CALLS_H

#define NVRTC_CALLS(X)                                                                             \
    X(nvrtcResult, nvrtcCreateProgram,                                                             \
      (nvrtcProgram *, const char *, const char *, int, const char *const *, const char *const *)) \
    X(nvrtcResult, nvrtcCompileProgram, (nvrtcProgram, int, const char *const *))                  \
    X(nvrtcResult, nvrtcGetProgramLogSize, (nvrtcProgram, size_t *))                               \
    X(nvrtcResult, nvrtcGetProgramLog, (nvrtcProgram, char *))                                     \
    X(nvrtcResult, nvrtcGetPTXSize, (nvrtcProgram, size_t *))                                      \
    X(nvrtcResult, nvrtcGetPTX, (nvrtcProgram, char *))                                            \
    X(nvrtcResult, nvrtcDestroyProgram, (nvrtcProgram *))                                          \
    X(const char *, nvrtcGetErrorString, (nvrtcResult))

#endif
