// A stack that could be read may no longer be.
#include <sys/mman.h>

#include "runtime/alloc/hooks.h"

WRAP(int, mprotect, (void *address, size_t size, int protection)) {
    int result = NEXT(mprotect)(address, size, protection);
    if (!(protection & PROT_READ))
        stack_protections++;
    return result;
}
