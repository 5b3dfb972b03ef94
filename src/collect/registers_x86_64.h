// The orders in which the kernel lists registers.
#pragma once

#include <stdint.h>

#include "wire/registers.h"

#define PERF_REGISTER_MASK UINT64_C(0xff01ff) // All but the flags and the segment registers.

static const uint8_t perf_register_order[REGISTER_COUNT] = {
    REGISTER_AX,  REGISTER_BX,  REGISTER_CX,  REGISTER_DX,  REGISTER_SI, REGISTER_DI,
    REGISTER_BP,  REGISTER_SP,  REGISTER_PC,  REGISTER_R8,  REGISTER_R9, REGISTER_R10,
    REGISTER_R11, REGISTER_R12, REGISTER_R13, REGISTER_R14, REGISTER_R15};

// In /proc/PID/syscall, between the call's number and the stack pointer.
static const uint8_t system_call_argument_order[6] = {REGISTER_DI,  REGISTER_SI, REGISTER_DX,
                                                      REGISTER_R10, REGISTER_R8, REGISTER_R9};
