// Apart from state.c, which is also in the libraries that sample no threads.
#include "runtime/handler/state.h"

struct sampled_thread sampled_threads[MAX_THREADS];
