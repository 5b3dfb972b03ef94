#include "symbols/perf_map.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/intern.h"
#include "symbols/module_private.h"

enum {
    BLOCK_SIZE = 64 * 1024, // Longer lines are ignored.
    START_TIME_FIELD = 22,
    // Entries are listed by bucket. Each level's buckets are this many bits wider than the last's.
    LEVEL_BITS = 8,
    LEVELS = 4,
    FIRST_LEVEL_BITS = 10,
};

struct jit_entry {
    uint64_t start, size;
    uint32_t name;
};

struct bucket_link {
    uint32_t entry, older;
};

struct perf_map {
    char *path;
    int held; // Kept open only if the path would be out of reach after the process's end.
    ino_t inode;
    uid_t owner;
    off_t read_size;
    bool in_long_line;
    struct intern_table names;
    ARRAY(struct jit_entry) entries;
    ARRAY(struct bucket_link) links;
    struct id_map newest_link;
};

static bool read_process_file(pid_t pid, const char *name, char *text, size_t size) {
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, name);
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, text, size - 1);
    text[length < 0 ? 0 : length] = '\0';
    return length > 0;
}

// The last number on a line of /proc/PID/status.
static long status_value(const char *status, const char *key, long fallback) {
    const char *line = strstr(status, key);
    const char *end = line ? strchrnul(line + 1, '\n') : NULL;
    const char *tab = line ? memrchr(line, '\t', (size_t)(end - line)) : NULL;
    return tab ? strtol(tab, NULL, 10) : fallback;
}

// Process ids come round again, and nobody deletes these files.
static bool predates_process(pid_t pid, const struct stat *file) {
    char text[1024];
    const char *field =
        read_process_file(pid, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    for (int i = 2; field && i < START_TIME_FIELD; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return false;
    int64_t since_boot_ns = strtoll(field, NULL, 10) * (NS_PER_S / sysconf(_SC_CLK_TCK));
    int64_t started_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) + since_boot_ns;
    return file->st_mtim.tv_sec + 1 < started_ns / NS_PER_S;
}

struct perf_map *perf_map_open(pid_t pid) {
    char status[4096];
    read_process_file(pid, "status", status, sizeof status);
    AUTO_FREE char *path = xasprintf("/tmp/perf-%ld.map", status_value(status, "\nNSpid:", pid));
    bool own_root = process_has_own_root(pid);
    AUTO_FREE char *reachable = own_root ? xasprintf("/proc/%d/root%s", pid, path) : xstrdup(path);
    struct stat file;
    AUTO_CLOSE int descriptor = open_regular_file(reachable, O_NOFOLLOW, &file);
    if (descriptor < 0 || predates_process(pid, &file))
        return NULL;
    // Anyone can write to /tmp.
    if (file.st_uid && file.st_uid != geteuid() &&
        file.st_uid != status_value(status, "\nUid:", -1))
        return NULL;
    struct perf_map *map = xcalloc(1, sizeof *map);
    map->path = xstrdup(path);
    map->held = own_root ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : -1;
    map->inode = file.st_ino;
    map->owner = file.st_uid;
    return map;
}

void perf_map_destroy(struct perf_map *map) {
    if (!map)
        return;
    if (map->held >= 0)
        close(map->held);
    intern_table_deinit(&map->names);
    array_deinit(&map->entries);
    array_deinit(&map->links);
    id_map_deinit(&map->newest_link);
    free(map->path);
    free(map);
}

const char *perf_map_path(const struct perf_map *map) {
    return map->path;
}

static unsigned level_bits(unsigned level) {
    return FIRST_LEVEL_BITS + level * LEVEL_BITS;
}

static uint64_t bucket_of(uint64_t address, unsigned level) {
    return (address >> level_bits(level)) * LEVELS + level;
}

// An entry goes to the first level where it fits one bucket's width, so it is in two at most.
static void add_entry(struct perf_map *map, struct jit_entry entry) {
    unsigned level = 0;
    while (level < LEVELS && entry.size >> level_bits(level))
        level++;
    uint64_t last = entry.start + entry.size - 1;
    if (level == LEVELS || !entry.size || last < entry.start)
        return;
    for (uint64_t bucket = bucket_of(entry.start, level); bucket <= bucket_of(last, level);
         bucket += LEVELS) {
        array_push(&map->links, (struct bucket_link){(uint32_t)map->entries.count,
                                                     id_map_get(&map->newest_link, bucket)});
        id_map_put(&map->newest_link, bucket, (uint32_t)map->links.count);
    }
    array_push(&map->entries, entry);
}

static void parse_line(struct perf_map *map, const char *line) {
    char *after_start, *after_size;
    uint64_t start = strtoull(line, &after_start, 16);
    uint64_t size = strtoull(after_start, &after_size, 16);
    const char *name = after_size + strspn(after_size, " \t");
    if (after_size != after_start && name != after_size && *name)
        add_entry(map, (struct jit_entry){start, size, intern_string(&map->names, name)});
}

// Returns the number of bytes that need not be read again.
static size_t parse_block(struct perf_map *map, char *block, size_t size) {
    char *line = block;
    for (char *end; (end = memchr(line, '\n', size - (size_t)(line - block))); line = end + 1) {
        *end = '\0';
        if (!map->in_long_line)
            parse_line(map, line);
        map->in_long_line = false;
    }
    if (line > block || size < BLOCK_SIZE)
        return (size_t)(line - block);
    map->in_long_line = true;
    return size;
}

void perf_map_update(struct perf_map *map) {
    struct stat status;
    AUTO_CLOSE int opened = map->held < 0 ? open_regular_file(map->path, O_NOFOLLOW, &status) : -1;
    int file = map->held < 0 ? opened : map->held;
    if (file < 0 || fstat(file, &status) || status.st_uid != map->owner)
        return;
    if (status.st_ino != map->inode || status.st_size < map->read_size) { // Written afresh.
        map->inode = status.st_ino;
        map->read_size = 0;
        map->in_long_line = false;
    }
    AUTO_FREE char *block = xmalloc(BLOCK_SIZE);
    while (map->read_size < status.st_size) {
        ssize_t size = pread(file, block, BLOCK_SIZE, map->read_size);
        size_t used = size > 0 ? parse_block(map, block, (size_t)size) : 0;
        if (!used)
            break;
        map->read_size += (off_t)used;
    }
}

// One more than the index of the latest entry for the address that has not the given name, or 0.
static uint32_t latest_entry(const struct perf_map *map, uint64_t address, uint32_t unlike_name) {
    uint32_t latest = 0;
    for (unsigned level = 0; level < LEVELS; level++) {
        uint32_t position = id_map_get(&map->newest_link, bucket_of(address, level));
        for (; position; position = map->links.items[position - 1].older) {
            uint32_t index = map->links.items[position - 1].entry;
            const struct jit_entry *entry = &map->entries.items[index];
            if (index < latest)
                break;
            if (address - entry->start < entry->size && entry->name != unlike_name)
                latest = index + 1;
        }
    }
    return latest;
}

const char *perf_map_find(const struct perf_map *map, uint64_t address) {
    uint32_t latest = latest_entry(map, address, 0);
    return latest ? interned_text(&map->names, map->entries.items[latest - 1].name) : NULL;
}

bool perf_map_is_reused(const struct perf_map *map, uint64_t address) {
    uint32_t latest = latest_entry(map, address, 0);
    return latest && latest_entry(map, address, map->entries.items[latest - 1].name);
}
