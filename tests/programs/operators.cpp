// build: -std=c++17 -fno-optimize-sibling-calls -fno-builtin
// Makes two blocks with each operator new, and keeps one. Also works as a plugin.
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <new>

namespace {
constexpr std::size_t size = 128;
constexpr std::align_val_t wide = std::align_val_t(64);
volatile std::size_t impossible = SIZE_MAX / 4;
void *volatile block;
int handler_calls;
} // namespace

#define SITE(name, make, destroy) \
    extern "C" __attribute__((noinline)) void name() { \
        block = operator make; \
        operator destroy; \
        block = operator make; \
    }

SITE(plain, new (size), delete (block))
SITE(plain_array, new[](size), delete[](block))
SITE(sized, new (size), delete (block, size))
SITE(sized_array, new[](size), delete[](block, size))
SITE(quiet, new (size, std::nothrow), delete (block, std::nothrow))
SITE(quiet_array, new[](size, std::nothrow), delete[](block, std::nothrow))
SITE(aligned, new (size, wide), delete (block, wide))
SITE(aligned_array, new[](size, wide), delete[](block, size, wide))
SITE(quiet_aligned, new (size, wide, std::nothrow), delete (block, size, wide))
SITE(quiet_aligned_array, new[](size, wide, std::nothrow), delete[](block, wide))

static bool throws() {
    std::set_new_handler([] {
        handler_calls++;
        std::set_new_handler(nullptr);
    });
    try {
        block = operator new[](impossible);
    } catch (const std::bad_alloc &) {
        return true;
    }
    return false;
}

extern "C" void run() {
    if (!throws() || handler_calls != 1 || operator new(impossible, std::nothrow))
        std::abort();
    handler_calls = 0;
    for (auto site : {plain, plain_array, sized, sized_array, quiet, quiet_array, aligned,
                      aligned_array, quiet_aligned, quiet_aligned_array})
        site();
}

int main() {
    run();
}
