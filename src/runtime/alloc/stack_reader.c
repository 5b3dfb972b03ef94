#include "runtime/alloc/stack_reader.h"

#include <pthread.h>
#include <sys/uio.h>

#include "runtime/alloc/scratch.h"
#include "wire/allocations.h"

extern void *libc_stack_end __asm__("__libc_stack_end") __attribute__((weak));

enum {
    MAIN_STACK_GAP = 100 << 20, // The kernel maps nothing else this close to the main stack.
    DESCRIPTOR_WORDS = 256,     // glibc's thread descriptor has more.
    PAGES_PER_PROBE = 8,
    BUFFER_COUNT = 32,
};

struct stack_buffer {
    char *bytes; // WIRE_MAX_FOREIGN_STACK of them, once it has been used.
    atomic_bool taken;
};

static struct stack_buffer buffers[BUFFER_COUNT];

_Atomic uint64_t stack_protections;

// pthread_getattr_np allocates, and holds a lock meanwhile. glibc keeps a thread's descriptor at
// the top of its stack, with the stack's address and size side by side in it.
static void find_bounds(struct stack_bounds *bounds) {
    const uintptr_t *words = (const uintptr_t *)pthread_self();
    uintptr_t descriptor = (uintptr_t)words, thread_data = (uintptr_t)bounds;
    bounds->low = bounds->top = UINTPTR_MAX;
    if (!&libc_stack_end)
        return;
    for (int i = 0; i < DESCRIPTOR_WORDS - 1; i++) {
        uintptr_t low = words[i], end = low + words[i + 1];
        if (low > CPU_PAGE_SIZE && low < thread_data && thread_data < descriptor &&
            words[i + 1] < low && end - descriptor < 4 * (uintptr_t)CPU_PAGE_SIZE) {
            *bounds = (struct stack_bounds){low, thread_data, thread_data, 0};
            return;
        }
    }
    uintptr_t top = (uintptr_t)libc_stack_end + 2 * sizeof(void *);
    *bounds = (struct stack_bounds){top - MAIN_STACK_GAP, top, top, 0};
}

static long read_own_memory(struct iovec local, const struct iovec *remote, size_t count) {
    long tid = system_call(SYS_gettid); // The process's id stops working with its first thread.
    return tid < 0 ? tid : system_call(SYS_process_vm_readv, tid, &local, 1, remote, count);
}

// Where the first page that cannot be read starts, or else `end`. Unable to ask, it trusts them
// all.
static uintptr_t readable_up_to(uintptr_t sp, uintptr_t end) {
    for (uintptr_t page = (sp | (CPU_PAGE_SIZE - 1)) + 1; page < end;) {
        struct iovec pages[PAGES_PER_PROBE];
        char bytes[PAGES_PER_PROBE];
        size_t count = 0;
        for (; count < PAGES_PER_PROBE && page + count * CPU_PAGE_SIZE < end; count++)
            pages[count] = (struct iovec){(void *)(page + count * CPU_PAGE_SIZE), 1};
        long readable = read_own_memory((struct iovec){bytes, count}, pages, count);
        if (readable < 0)
            return readable == -EFAULT ? page : end;
        page += (size_t)readable * CPU_PAGE_SIZE;
        if ((size_t)readable < count)
            return page;
    }
    return end;
}

// A program may carve guarded coroutine stacks out of its own.
static size_t own_stack_size(struct stack_bounds *bounds, uintptr_t sp) {
    uint64_t protections = stack_protections;
    if (!protections || protections != bounds->protections)
        bounds->proven = bounds->top;
    bounds->protections = protections;
    uintptr_t end =
        bounds->top - sp < ALLOCATION_MAX_STACK ? bounds->top : sp + ALLOCATION_MAX_STACK;
    if (sp >= bounds->proven)
        return end - sp;
    uintptr_t reached = readable_up_to(sp, end < bounds->proven ? end : bounds->proven);
    if (reached < bounds->proven)
        return reached - sp;
    bounds->proven = sp & -(uintptr_t)CPU_PAGE_SIZE;
    return end - sp;
}

// Whatever lies above a stack of unknown size may be unmapped at any moment, so the kernel copies.
static struct stack_bytes read_foreign_stack(uintptr_t sp) {
    struct stack_bytes found = {{(const void *)sp, CPU_PAGE_SIZE - sp % CPU_PAGE_SIZE}, NULL};
    for (int i = 0; i < BUFFER_COUNT && !found.buffer; i++)
        if (!atomic_exchange(&buffers[i].taken, true))
            found.buffer = &buffers[i];
    if (!found.buffer)
        return found;
    if (!found.buffer->bytes)
        found.buffer->bytes = scratch_map(WIRE_MAX_FOREIGN_STACK);
    if (!found.buffer->bytes)
        return found;
    struct iovec local = {found.buffer->bytes, WIRE_MAX_FOREIGN_STACK};
    long size = read_own_memory(local, &(struct iovec){(void *)sp, local.iov_len}, 1);
    if (size > 0)
        found.part = (struct blob_part){local.iov_base, (size_t)size};
    return found;
}

struct stack_bytes stack_acquire(struct stack_bounds *bounds, uintptr_t sp) {
    if (!bounds->top)
        find_bounds(bounds);
    if (sp < bounds->low || sp >= bounds->top)
        return read_foreign_stack(sp);
    return (struct stack_bytes){{(const void *)sp, own_stack_size(bounds, sp)}, NULL};
}

void stack_release(struct stack_bytes bytes) {
    if (bytes.buffer)
        bytes.buffer->taken = false;
}
