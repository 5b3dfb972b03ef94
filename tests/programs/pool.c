// build: -fno-builtin -fno-optimize-sibling-calls
// Reports the objects of a pool, whose first has the address of the pool's own block.
#include <hotwick/hotwick.h>
#include <stdlib.h>

enum { COUNT = 1000, SIZE = 32 };

__attribute__((noinline)) char *make_pool(void) {
    return malloc(2 * COUNT * SIZE);
}

__attribute__((noinline)) void make_object(hwk_class of_class, char *object) {
    hwk_allocated(of_class, object, SIZE);
}

int main(void) {
    hwk_class node = hwk_class_create("Node");
    char *pool = make_pool(), *upper_half = pool + COUNT * SIZE;
    for (int i = 0; i < COUNT; i++)
        make_object(node, pool + i * SIZE);
    for (int i = 1; i < COUNT; i++)
        hwk_moved(pool + i * SIZE, upper_half + i * SIZE);
    for (int i = 1; i <= 100; i++) {
        hwk_freed(upper_half + i * SIZE);
        hwk_freed(pool + (i + 100) * SIZE); // Nothing is there any more.
    }
    free(pool);
    return !node;
}
