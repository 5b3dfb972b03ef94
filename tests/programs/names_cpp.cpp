// build: -g
// Works in a method of a class template, called through an operator.
#include "common.h"

namespace geometry {
template <typename Number> struct grid {
    __attribute__((noinline)) void relax(int64_t cpu_us) const {
        crunch(cpu_us);
    }
    void operator()(int64_t cpu_us) const {
        relax(cpu_us);
    }
};
} // namespace geometry

int main(int argc, char **) {
    geometry::grid<double>()(argc * 200000L);
    return 0;
}
