// What a seccomp filter would do to a system call. A null filter means strict mode.
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

// False if the kernel will refuse it.
bool filter_is_valid(const struct sock_fprog *filter);

// Whether it might answer with a signal, or with a false success. One that merely fails does no
// harm.
bool filter_forbids(const struct sock_fprog *filter, uint32_t call);

// Whether it forbids a call that the runtime might make.
bool filter_hinders_us(const struct sock_fprog *filter);
void give_up_forbidden_calls(const struct sock_fprog *filter);
