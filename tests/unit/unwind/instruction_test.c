#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "support/test.h"
#include "unwind/instruction_x86_64.h"

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static void agrees_with_objdump_on_libc(void **state) {
    (void)state;
    Dl_info libc;
    assert_true(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc));
    AUTO_FREE char *command = xasprintf("objdump -d --insn-width=15 '%s'", libc.dli_fname);
    FILE *listing = popen(command, "r");
    assert_non_null(listing);
    size_t count = 0;
    for (char line[512]; fgets(line, sizeof line, listing);) {
        char *at = strstr(line, ":\t"), *text = at ? strchr(at + 2, '\t') : NULL;
        if (!text)
            continue;
        uint8_t code[LONGEST_INSTRUCTION] = {0};
        size_t length = 0;
        for (at += 2; at < text && *at != ' '; at += 3)
            code[length++] = (uint8_t)strtoul(at, NULL, 16);
        if (code[0] == 0x9b) // objdump joins fwait with the next instruction.
            continue;
        struct instruction found;
        if (!instruction_decode(code, sizeof code, 0, &found) || found.length != length)
            fail_msg("wrong length: %s", line);
        bool writes_sp = ends_with(text, ",%rsp\n") && !strstr(text, "cmp");
        bool moves_to_sp = (found.operation == OP_MOVE || found.operation == OP_LOAD) &&
                           found.destination == REGISTER_SP;
        if (writes_sp != (moves_to_sp || found.written >> REGISTER_SP & 1))
            fail_msg("wrong effect on the stack pointer: %s", line);
        count++;
    }
    assert_int_equal(pclose(listing), 0);
    assert_true(count > 100000);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_objdump_on_libc)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
