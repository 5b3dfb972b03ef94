// Creating the ring and handing it to the collector. Safe in the child of a fork.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "runtime/runtime.h"

// The first byte of the path stays zero, which makes the name abstract.
static struct sockaddr_un address = {AF_UNIX, "\0" WIRE_SOCKET_PREFIX};
static uint64_t token;

const char *parse_hex(const char *text, uint64_t *value) {
    for (*value = 0;; text++) {
        if (*text >= '0' && *text <= '9')
            *value = *value << 4 | (uint64_t)(*text - '0');
        else if (*text >= 'a' && *text <= 'f')
            *value = *value << 4 | (uint64_t)(*text - 'a' + 10);
        else
            return text;
    }
}

static bool parse_field(const char **text, char terminator, uint64_t *value) {
    const char *start = *text, *end = parse_hex(start, value);
    *text = end + 1;
    return end != start && *end == terminator;
}

int parse_settings(const char *settings) {
    const char *at = settings;
    uint64_t socket_id, interval_ns, number;
    if (!parse_field(&at, ':', &socket_id) || at - settings != WIRE_SOCKET_DIGITS + 1 ||
        !parse_field(&at, ':', &token) || !parse_field(&at, ':', &interval_ns) ||
        !parse_field(&at, '\0', &number) || interval_ns - 1 > UINT32_MAX || number >= NSIG)
        return -1;
    cpu_copy(address.sun_path + sizeof WIRE_SOCKET_PREFIX, settings, WIRE_SOCKET_DIGITS);
    runtime.interval_ns = (int64_t)interval_ns;
    return (int)number;
}

uint64_t resource_limit(int resource) {
    struct rlimit limit = {0, 0};
    (void)system_call(SYS_prlimit64, 0, resource, NULL, &limit);
    return limit.rlim_cur;
}

// The file size limit applies to shared memory too, and passing it would kill the program. Of a
// limited address space the ring takes only a small part.
static uint64_t allowed_capacity(void) {
    uint64_t file_size = resource_limit(RLIMIT_FSIZE), space = resource_limit(RLIMIT_AS) / 64;
    uint64_t capacity = RING_MAX_CAPACITY;
    while (capacity > RING_MIN_CAPACITY &&
           (RING_HEADER_SIZE + capacity > file_size || capacity > space))
        capacity /= 2;
    return RING_HEADER_SIZE + capacity <= file_size ? capacity : 0;
}

static bool send_hello(long socket, const struct wire_hello *hello, int memory) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof memory)];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof memory),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    cpu_copy(CMSG_DATA(&control.header), &memory, sizeof memory);
    struct iovec body = {(void *)hello, sizeof *hello};
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    return system_call(SYS_sendmsg, socket, &message, MSG_NOSIGNAL) == sizeof *hello;
}

static bool share_ring(long socket, const struct wire_hello *hello) {
    uint64_t capacity = allowed_capacity(), size = RING_HEADER_SIZE + capacity;
    long memory = system_call(SYS_memfd_create, "hotwick", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memory < 0)
        return false;
    long mapping = -1;
    if (capacity && system_call(SYS_ftruncate, memory, size) == 0 &&
        system_call(SYS_fcntl, memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0)
        mapping = system_call(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (mapping >= 0 && send_hello(socket, hello, (int)memory)) {
        (void)system_call(SYS_madvise, mapping, size, MADV_DONTDUMP);
        runtime.ring.capacity = capacity;
        runtime.ring.header = (struct ring_header *)mapping;
    } else if (mapping >= 0) {
        (void)system_call(SYS_munmap, mapping, size);
    }
    (void)system_call(SYS_close, memory);
    return runtime.ring.header;
}

bool connect_to_collector(uint64_t fork_of, uint64_t fork_at) {
    if (runtime.forbidden[SYS_close] || runtime.forbidden[SYS_rt_sigreturn])
        return false;
    int64_t time_ns = read_clock(CLOCK_MONOTONIC);
    runtime.ring_id = (uint64_t)time_ns << 22 ^ (uint64_t)runtime.pid;
    struct wire_hello hello = {WIRE_VERSION, runtime.pid, token,   runtime.ring_id,
                               fork_of,      fork_at,     time_ns, ""};
    (void)system_call(SYS_prctl, PR_GET_NAME, hello.name);

    long socket = system_call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0)
        return false;
    size_t address_size =
        offsetof(struct sockaddr_un, sun_path) + sizeof WIRE_SOCKET_PREFIX + WIRE_SOCKET_DIGITS;
    bool connected =
        system_call(SYS_connect, socket, &address, address_size) == 0 && share_ring(socket, &hello);
    (void)system_call(SYS_close, socket);
    return connected;
}
