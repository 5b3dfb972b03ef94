// A bytecode VM that is its own profiler. Two scripts run in isolates, and swap threads after
// every time slice.
//
//     cc -O2 -g -pthread vm.c $(pkg-config --cflags --libs hotwick) -o vm
//     ./vm vm.hwk [SLICES]
//     hotwick report vm.hwk --isolate lists --metric alloc-bytes
//     ./vm --serve [HOST:PORT]      runs until it is killed, for DevTools to profile
#include <hotwick/hotwick.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum opcode { PUSH, ADD, MULTIPLY, CONS, JUMP };
enum { SCRIPTS = 2, STEPS_PER_SLICE = 2000000, HEAP_CELLS = 4096 };

struct instruction {
    enum opcode opcode;
    unsigned operand;
};

struct cell {
    unsigned long value;
    struct cell *next;
};

static struct script {
    const char *name;
    struct instruction code[8];
    hwk_isolate isolate;
    unsigned next, depth, cells_used;
    unsigned long stack[8];
    struct cell *list, heap[HEAP_CELLS];
} scripts[SCRIPTS] = {
    {.name = "sums", .code = {{PUSH, 3}, {MULTIPLY, 0}, {PUSH, 1}, {ADD, 0}, {JUMP, 0}}},
    {.name = "lists", .code = {{PUSH, 1}, {ADD, 0}, {CONS, 0}, {JUMP, 0}}},
};

static hwk_tag interpreting, collecting, worker_tags[SCRIPTS];
static hwk_class cell_class;
static pthread_barrier_t end_of_slice;
static int slices = 100;

// Only the head of the list survives, and moves to the start of the heap.
static void collect_garbage(struct script *script) {
    hwk_tag previous = hwk_set_vm_tag(collecting);
    for (struct cell *cell = script->list->next; cell; cell = cell->next)
        hwk_freed(cell);
    script->heap[0] = (struct cell){script->list->value, NULL};
    hwk_moved(script->list, script->heap);
    script->list = script->heap;
    script->cells_used = 1;
    hwk_set_vm_tag(previous);
}

static void cons(struct script *script, unsigned long value) {
    if (script->cells_used == HEAP_CELLS)
        collect_garbage(script);
    struct cell *cell = &script->heap[script->cells_used++];
    hwk_allocated(cell_class, cell, sizeof *cell);
    *cell = (struct cell){value, script->list};
    script->list = cell;
}

static void interpret(struct script *script) {
    hwk_tag previous = hwk_set_vm_tag(interpreting);
    for (int step = 0; step < STEPS_PER_SLICE; step++) {
        struct instruction instruction = script->code[script->next++];
        unsigned long *top = &script->stack[script->depth];
        switch (instruction.opcode) {
        case PUSH:
            script->stack[++script->depth] = instruction.operand;
            break;
        case ADD:
            script->stack[--script->depth] += *top;
            break;
        case MULTIPLY:
            script->stack[--script->depth] *= *top;
            break;
        case CONS:
            cons(script, *top);
            break;
        case JUMP:
            script->next = instruction.operand;
            break;
        }
    }
    hwk_set_vm_tag(previous);
}

static void *work(void *argument) {
    long worker = (hwk_tag *)argument - worker_tags;
    hwk_set_user_tag(worker_tags[worker]);
    for (int slice = 0; slice < slices; slice++) {
        struct script *script = &scripts[(worker + slice) % SCRIPTS];
        hwk_isolate outer = hwk_isolate_enter(script->isolate);
        interpret(script);
        hwk_isolate_exit(outer);
        pthread_barrier_wait(&end_of_slice);
    }
    return NULL;
}

static void check(hwk_status status) {
    if (status != HWK_OK) {
        fprintf(stderr, "vm: %s\n", hwk_last_error());
        exit(1);
    }
}

static void print_summary(hwk_profile *whole, const struct script *script) {
    hwk_profile *part = hwk_profile_of_isolate(whole, script->isolate);
    hwk_profile_info info = {.size = sizeof info};
    hwk_node node = {.size = sizeof node}, hottest = {.function = "nothing"};
    check(hwk_profile_get_info(part, &info));
    for (size_t index = 0; index < info.node_count; index++) {
        check(hwk_profile_get_node(part, index, &node));
        if (node.self_ns > hottest.self_ns)
            hottest = node;
    }
    printf("%s: %.1f ms, most in %s\n", script->name, (double)info.cpu_ns / 1e6, hottest.function);
    hwk_profile_delete(part);
}

static void run_scripts(void) {
    pthread_t workers[SCRIPTS];
    pthread_barrier_init(&end_of_slice, NULL, SCRIPTS);
    for (int i = 0; i < SCRIPTS; i++)
        if (pthread_create(&workers[i], NULL, work, &worker_tags[i]) != 0)
            exit(1);
    for (int i = 0; i < SCRIPTS; i++)
        pthread_join(workers[i], NULL);
}

static void serve(const char *address) {
    hwk_urls urls = {.size = sizeof urls};
    check(hwk_serve(address, &urls));
    if (*hwk_last_warning())
        fprintf(stderr, "vm: %s\n", hwk_last_warning());
    printf("DevTools: %s\nVM service: %s\n", urls.devtools, urls.vm_service);
    fflush(stdout);
    slices = INT_MAX;
    run_scripts();
}

int main(int argc, char **argv) {
    check(hwk_init(NULL));
    interpreting = hwk_tag_create("interpreting");
    collecting = hwk_tag_create("collecting");
    worker_tags[0] = hwk_tag_create("first worker");
    worker_tags[1] = hwk_tag_create("second worker");
    cell_class = hwk_class_create("Cell");
    for (int i = 0; i < SCRIPTS; i++)
        scripts[i].isolate = hwk_isolate_create(scripts[i].name);

    if (argc > 1 && strcmp(argv[1], "--serve") == 0) {
        serve(argv[2]);
        return 0;
    }
    if (argc > 2)
        slices = (int)strtol(argv[2], NULL, 10);
    check(hwk_profile_start("scripts", HWK_KEEP_SAMPLES));
    run_scripts();
    hwk_profile *profile = hwk_profile_stop("scripts");

    for (int i = 0; i < SCRIPTS; i++) {
        print_summary(profile, &scripts[i]);
        hwk_isolate_destroy(scripts[i].isolate);
    }
    check(hwk_profile_save(profile, NULL, argc > 1 ? argv[1] : "vm.hwk"));
    hwk_profile_delete(profile);
    hwk_shutdown();
    return 0;
}
