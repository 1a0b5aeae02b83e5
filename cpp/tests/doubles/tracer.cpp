// libroctx64, which prints each range as it opens and closes.

#include <cstdio>

extern "C" int roctxRangePushA(const char* name) { return std::printf("push %s\n", name) < 0; }
extern "C" int roctxRangePop() { return std::puts("pop") < 0; }
