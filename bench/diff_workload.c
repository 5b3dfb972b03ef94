// A batch job that does fixed work: 30 functions bound by arithmetic, branches, caches, memory or
// the allocator, in jobs of uneven size. `checksum` takes about a fifth of the time.
//
// usage: diff_workload JOBS [PERCENT]    PERCENT is the extra work of `checksum`.
#include <hotwick/zones.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STEP static __attribute__((noinline)) uint64_t

enum { TEXT = 1 << 16, NEAR = 1 << 15, FAR = 1 << 23, SIDE = 32, KEYS = 2048 };

static unsigned char text[TEXT];
static uint32_t near[NEAR], far[FAR], keys[KEYS], crc_table[256];
static double reals[TEXT], matrices[3][SIDE][SIDE];
static uint64_t seed = 1;

static inline uint32_t next_random(void) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(seed >> 33);
}

// A step that runs its last argument n times.
#define LOOP(name, ...) \
    STEP name(size_t n) { \
        uint64_t x = seed | 1; \
        double real = 1; \
        for (size_t i = 0; i < n; i++) { \
            __VA_ARGS__; \
        } \
        return x + (uint64_t)real; \
    }

LOOP(checksum, x = crc_table[(x ^ text[i % TEXT]) & 255] ^ x >> 8)
LOOP(hash_names, x = (x ^ text[i % TEXT]) * 1099511628211u)
LOOP(shuffle_bits, x ^= x << 13, x ^= x >> 7, x ^= x << 17)
LOOP(reduce_modulo, x = (x * 31 + i) % (keys[i % KEYS] | 1))
LOOP(count_bits, x += (uint64_t)__builtin_popcount(near[i % NEAR]))
LOOP(count_words, if (text[i % TEXT] < 'h') x += i; else if (text[i % TEXT] > 't') x /= 3)
LOOP(fold_case, text[i % TEXT] ^= (unsigned char)(x >> 63 & x >> 62 & i >> 40), x += text[i % TEXT])
LOOP(fill_histogram, keys[text[i % TEXT]]++)
LOOP(integrate, real = real * 0.999 + reals[i % TEXT])
LOOP(normalise, real += 1 / sqrt(reals[i % TEXT] + 1))
LOOP(oscillate, real += sin(reals[i % TEXT] * 6))
LOOP(decay, real += exp(-reals[i % TEXT]))
LOOP(blur, reals[i % (TEXT - 2) + 1] = (reals[i % (TEXT - 2)] + reals[i % (TEXT - 2) + 2]) / 2)
LOOP(walk_near, x = near[x % NEAR])
LOOP(walk_far, x = far[x % FAR])
LOOP(gather_far, x += far[next_random() % FAR])
LOOP(scan_far, x += far[(seed / 2 + i * 16) % FAR])
LOOP(find_byte, x += memchr(text + next_random() % 256, '!', 4096) != NULL)
LOOP(copy_blocks, static char copy[16384];
     memcpy(copy, far + next_random() % (FAR / 2), sizeof copy - i % 2); x += (uint64_t)copy[i])
LOOP(format_numbers, char line[32]; x += (uint64_t)snprintf(line, sizeof line, "%zu", i *x))
LOOP(parse_numbers, real += strtod(i % 2 ? "3.14159e2" : "27182.818", NULL))
LOOP(search_keys, size_t at = 0; uint32_t key = next_random() % NEAR;
     for (size_t step = NEAR / 2; step; step /= 2) at += near[at + step] < key ? step : 0; x += at)
LOOP(greatest_divisor, uint32_t a = next_random(), b = next_random();
     for (uint32_t rest; b; a = b, b = rest) rest = a % b; x += a)

STEP multiply(size_t n) {
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < SIDE; j++)
            for (size_t k = 0; k < SIDE; k++)
                matrices[2][i % SIDE][k] += matrices[0][i % SIDE][j] * matrices[1][j][k];
    return (uint64_t)matrices[2][0][0];
}

static int compare_keys(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

STEP sort_keys(size_t n) {
    for (size_t i = 0; i < n; i++)
        keys[i] = next_random();
    qsort(keys, n, sizeof *keys, compare_keys);
    return keys[0];
}

struct node {
    struct node *children[2];
    uint32_t key;
};

// NOLINTNEXTLINE(misc-no-recursion): the trees are random, and so shallow.
STEP free_tree(struct node *node) {
    if (!node)
        return 0;
    uint64_t sum = node->key + free_tree(node->children[0]) + free_tree(node->children[1]);
    free(node);
    return sum;
}

STEP build_tree(size_t n) {
    struct node *root = NULL;
    for (size_t i = 0; i < n; i++) {
        struct node **place = &root;
        uint32_t key = next_random();
        while (*place)
            place = &(*place)->children[key > (*place)->key];
        *place = calloc(1, sizeof **place);
        (*place)->key = key;
    }
    return free_tree(root);
}

// A step that allocates n blocks of up to `most` bytes, and keeps the last few.
#define CHURN(name, most) \
    LOOP(name, static char *kept[64]; size_t size = 1 + next_random() % (most); \
         free(kept[i % 64]); kept[i % 64] = memset(malloc(size), (int)i, size); \
         x += (uint64_t)kept[i % 64][0])

CHURN(make_labels, 64)
CHURN(make_records, 1024)
CHURN(make_buffers, 16384)

static void prepare(void) {
    for (uint32_t i = 0; i < FAR; i++)
        far[i] = (i * 1664525 + 1013904223) % FAR;
    for (uint32_t i = 0; i < TEXT; i++) {
        near[i % NEAR] = (i * 1664525 + 1013904223) % NEAR;
        text[i] = (unsigned char)('a' + next_random() % 26);
        reals[i] = next_random() / 2147483648.0;
        matrices[i % 2][i / 2 % SIDE][i / 64 % SIDE] = reals[i];
        crc_table[i % 256] = keys[i % KEYS] = next_random();
    }
}

static uint64_t run_job(size_t size, size_t extra_percent) {
    HWK_ZONE("job");
    uint64_t sum = 0;
    {
        HWK_ZONE("parse");
        sum += count_words(400 * size) + fold_case(600 * size) + find_byte(10 * size);
        sum += parse_numbers(6 * size) + hash_names(1500 * size) + make_labels(20 * size);
    }
    {
        HWK_ZONE("verify");
        sum += checksum(43 * size * (100 + extra_percent));
    }
    {
        HWK_ZONE("index");
        sum += build_tree(12 * size) + sort_keys(10 * size) + search_keys(30 * size);
        sum += walk_near(400 * size) + walk_far(20 * size) + gather_far(100 * size);
        sum += scan_far(200 * size) + fill_histogram(300 * size) + make_records(10 * size);
    }
    {
        HWK_ZONE("simulate");
        sum += integrate(800 * size) + normalise(300 * size) + oscillate(40 * size);
        sum += decay(40 * size) + blur(200 * size) + multiply(3 * size);
        sum += shuffle_bits(700 * size) + reduce_modulo(150 * size) + greatest_divisor(4 * size);
    }
    HWK_ZONE("write");
    return sum + count_bits(100 * size) + format_numbers(8 * size) + copy_blocks(size / 2) +
           make_buffers(size);
}

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    size_t extra_percent = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
    prepare();
    uint64_t sum = 0;
    for (unsigned long jobs = strtoul(argv[1], NULL, 10); jobs; jobs--)
        sum += run_job(20 + next_random() % 160, extra_percent);
    printf("%llx\n", (unsigned long long)sum);
    return 0;
}
