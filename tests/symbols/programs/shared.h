static inline __attribute__((always_inline)) unsigned scramble(unsigned value) {
    return value * 2654435761U ^ value >> 7;
}

static inline __attribute__((always_inline)) unsigned mix(unsigned sum, unsigned value) {
    return scramble(sum + value) + 11;
}

unsigned other_unit(unsigned count);
