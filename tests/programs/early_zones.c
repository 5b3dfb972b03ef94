// A library whose constructor has a zone, and runs for a while before those of preloaded libraries.
#include <unistd.h>

#include "../../include/hotwick/zones.h"

__attribute__((constructor)) static void at_load(void) {
    HWK_ZONE("constructor");
    usleep(30000);
}
