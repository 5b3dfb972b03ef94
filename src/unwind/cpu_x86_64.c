#include "unwind/cpu.h"

#include <ucontext.h>

const uint8_t preserved_registers[PRESERVED_COUNT] = {REGISTER_BP,  REGISTER_BX,  REGISTER_R12,
                                                      REGISTER_R13, REGISTER_R14, REGISTER_R15};

static const uint8_t *code_at(const struct module *module, uint64_t address, size_t size) {
    size_t available = 0;
    const uint8_t *code = module_code(module, address, &available);
    return available >= size ? code : NULL;
}

// The length of `call r/m64`, which starts with 0xff, or 0 for another instruction.
static size_t indirect_call_length(const uint8_t *code, size_t size) {
    unsigned mode = code[1] >> 6, base = code[1] & 7;
    if (code[0] != 0xff || (code[1] >> 3 & 7) != 2)
        return 0;
    if (mode == 3)
        return 2;
    size_t length = base == 4 ? 3 : 2;
    if (base == 4 && size > 2)
        base = code[2] & 7;
    return length + (mode == 1 ? 1 : 0) + (mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

bool follows_call(const struct module *module, uint64_t address) {
    enum { DIRECT_CALL = 0xe8, DIRECT_LENGTH = 5, LONGEST_CALL = 7 };
    for (size_t length = 2; length <= LONGEST_CALL; length++) {
        const uint8_t *code = code_at(module, address - length, length);
        if (code && ((length == DIRECT_LENGTH && *code == DIRECT_CALL) ||
                     indirect_call_length(code, length) == length))
            return true;
    }
    return false;
}

bool is_signal_return(const struct module *module, uint64_t address) {
    static const uint8_t sequence[] = {0x48, 0xc7, 0xc0, 15, 0, 0, 0, // mov $15, %rax
                                       0x0f, 0x05};                   // syscall
    for (size_t before = 0; before <= 7; before += 7) {
        const uint8_t *code = code_at(module, address - before, sizeof sequence);
        if (code && memcmp(code, sequence, sizeof sequence) == 0)
            return true;
    }
    return false;
}

bool restore_signal_context(struct registers *registers, const struct stack_memory *memory) {
    static const uint8_t slots[REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    uint64_t saved = registers->values[REGISTER_SP] + offsetof(ucontext_t, uc_mcontext.gregs);
    for (int i = 0; i < REGISTER_COUNT; i++)
        if (!stack_read(memory, saved + slots[i] * sizeof(greg_t), &registers->values[i]))
            return false;
    registers->known = ALL_REGISTERS;
    return true;
}
