// libnvrtc and libhiprtc. The emulator compiles a kernel when it is looked up, so the code that
// these give is only the source, behind the vendor's wave size.

#include <cstring>
#include <string>

#include "gpu.h"

#ifdef IS_HIP
#define RTC(name) hiprtc##name
#define GET_CODE hiprtcGetCode
#define GET_CODE_SIZE hiprtcGetCodeSize
constexpr int kWaveSize = 64;
#else
#define RTC(name) nvrtc##name
#define GET_CODE nvrtcGetCUBIN
#define GET_CODE_SIZE nvrtcGetCUBINSize
constexpr int kWaveSize = 32;
#endif

using std::size_t;
using std::string;

extern "C" {

int RTC(Version)(int* major, int* minor) { return *major = 9, *minor = 0, 0; }

#ifndef IS_HIP
int nvrtcGetNumSupportedArchs(int* count) { return *count = 2, 0; }
int nvrtcGetSupportedArchs(int* known) { return known[0] = 75, known[1] = 90, 0; }
#endif

int RTC(CreateProgram)(string** program, const char* source, const char*, int, const char**,
                       const char**) {
  *program = new string(std::to_string(kWaveSize) + '\n' + source);
  return 0;
}

// hipRTC takes the architecture from the calling thread's device.
int RTC(CompileProgram)(string*, int, const char**) {
  return doubles::current_device() == doubles::kNoCurrentDevice;
}
int RTC(GetProgramLogSize)(string*, size_t* size) { return *size = 1, 0; }
int RTC(GetProgramLog)(string*, char* log) { return *log = '\0', 0; }
int GET_CODE_SIZE(string* program, size_t* size) { return *size = program->size(), 0; }
int GET_CODE(string* program, char* code) { return program->copy(code, program->size()), 0; }
int RTC(DestroyProgram)(string** program) { return delete *program, 0; }

}  // extern "C"
