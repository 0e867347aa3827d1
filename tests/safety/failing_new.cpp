// Preloaded, this makes a chosen one of fastml's C++ allocations fail.
#include <dlfcn.h>

#include <atomic>
#include <cstring>
#include <new>

extern "C" {
std::atomic<long> allocations_left{-1};  // the one that finds zero here fails
}

static void count(void* caller) {
    Dl_info library;
    if (allocations_left < 0 || !dladdr(caller, &library) || !std::strstr(library.dli_fname, "fastml/_native")) return;
    if (allocations_left-- == 0) throw std::bad_alloc();
}

void* operator new(std::size_t size) {
    static auto next = reinterpret_cast<void* (*)(std::size_t)>(dlsym(RTLD_NEXT, "_Znwm"));
    count(__builtin_return_address(0));
    return next(size);
}

void* operator new(std::size_t size, std::align_val_t alignment) {
    static auto next = reinterpret_cast<void* (*)(std::size_t, std::align_val_t)>(dlsym(RTLD_NEXT, "_ZnwmSt11align_val_t"));
    count(__builtin_return_address(0));
    return next(size, alignment);
}
