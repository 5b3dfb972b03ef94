#include "unwind/instruction_x86_64.h"

#include "base/cursor.h"

enum { MAP_PLAIN, MAP_0F, MAP_0F38, MAP_0F3A };
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };

// What follows each opcode.
//   .  nothing          m  ModRM            x  invalid, or a prefix
//   b  a byte           B  ModRM and byte   w  two bytes     e  three bytes
//   z  an operand       Z  ModRM and operand, of at most four bytes
//   d  four bytes       v  a full operand   a  an address    t  ModRM, and more for `test`
// clang-format off
static const char formats[2][257] = {
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx"
    "xxxxxxxxxxxxxxxx" "................" "xxxmxxxxzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "aaaa....bz......" "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.w..bx." "mmmmxxx.mmmmmmmm" "bbbbbbbbddxb...." "x.xx..tt......mm",

    "mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.xxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
    "dddddddddddddddd" "mmmmmmmmmmmmmmmm" "...mBmmm...mBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm"};

// Which general registers each opcode writes.
//   .  none             r  ModRM's reg      m  ModRM's r/m   x  both, and rax
//   R, M  the same for bytes                o, O  the one in the opcode, and rax if exchanged
//   a  rax              d  rax and rdx      s  all that string instructions use
//   c  rax, rbx, rcx and rdx                g  it depends
static const char effects[2][257] = {
    "MmRraa..MmRraa.." "MmRraa..MmRraa.." "MmRraa..MmRraa.." "MmRraa.........."
    "................" "................" "...r.....r.rssss" "................"
    "gg.g..xxMmRrmr.m" "ooooooooad.....a" "aa..ssss..ssssss" "OOOOOOOOoooooooo"
    "Mm....Mmg....a.." "Mmmm...a.......a" "sss.aa......aa.." "......gg......gg",

    "mgrr.g.........." "..............g." "mm..........rr.." ".ddd............"
    "rrrrrrrrrrrrrrrr" "r..............." "................" "........gg....g."
    "................" "MMMMMMMMMMMMMMMM" "ggc.mm..gg.mmmgr" "xxrmrrrrr.mmrrrr"
    "xx...r.goooooooo" ".......r........" "................" "................"};
// clang-format on

struct encoding {
    uint8_t map, opcode, rex, repeat;
    bool short_operand, short_address, segment, vector;
    uint8_t mode, reg, rm, extra; // `extra` is the third operand of a vector encoding.
    bool plain_memory;            // The operand is at register `rm` plus the displacement.
    bool relative;                // It is at the next instruction plus the displacement.
    int32_t displacement;
    int64_t immediate;
};

static uint8_t dwarf_number(unsigned number) {
    static const uint8_t low[8] = {REGISTER_AX, REGISTER_CX, REGISTER_DX, REGISTER_BX,
                                   REGISTER_SP, REGISTER_BP, REGISTER_SI, REGISTER_DI};
    return number < 8 ? low[number] : (uint8_t)number;
}

static int64_t read_signed(struct cursor *code, size_t size) {
    unsigned spare = 64 - 8 * (unsigned)size;
    return size ? (int64_t)(cursor_unsigned(code, size) << spare) >> spare : 0;
}

static uint8_t read_prefixes(struct cursor *code, struct encoding *encoding) {
    for (;;) {
        uint8_t byte = cursor_u8(code);
        if (byte == 0x66)
            encoding->short_operand = true;
        else if (byte == 0x67)
            encoding->short_address = true;
        else if (byte == 0xf2 || byte == 0xf3)
            encoding->repeat = byte;
        else if (byte == 0x64 || byte == 0x65)
            encoding->segment = true;
        else if (byte != 0xf0 && (byte & 0xe7) != 0x26 && byte >> 4 != 4)
            return byte;
        encoding->rex = byte >> 4 == 4 ? byte : 0;
    }
}

// VEX, EVEX and XOP.
static void read_vector_prefix(struct cursor *code, uint8_t first, struct encoding *encoding) {
    uint8_t second = cursor_u8(code), last = first == 0xc5 ? second : cursor_u8(code);
    encoding->vector = true;
    encoding->map = first == 0xc5 ? MAP_0F : second & (first == 0x62 ? 7 : 31);
    encoding->rex = (uint8_t)~second >> 5 & (first == 0xc5 ? REX_R : REX_R | REX_X | REX_B);
    encoding->extra = (uint8_t)~last >> 3 & 15;
    encoding->repeat = (last & 3) == 2 ? 0xf3 : 0;
    if (first == 0x62)
        cursor_u8(code);
}

// Returns the opcode's letter in `formats`.
static char read_opcode(struct cursor *code, struct encoding *encoding) {
    enum { MAP_XOP_BYTE = 8, MAP_XOP_WORD = 10 };
    uint8_t byte = read_prefixes(code, encoding);
    if (byte == 0xc4 || byte == 0xc5 || byte == 0x62 ||
        (byte == 0x8f && cursor_left(code) && (*code->at & 31) >= MAP_XOP_BYTE)) {
        read_vector_prefix(code, byte, encoding);
        byte = cursor_u8(code);
        if (encoding->map == MAP_PLAIN)
            return 'x';
    } else if (byte == 0x0f) {
        byte = cursor_u8(code);
        encoding->map = byte == 0x38 ? MAP_0F38 : byte == 0x3a ? MAP_0F3A : MAP_0F;
        if (encoding->map != MAP_0F)
            byte = cursor_u8(code);
    }
    encoding->opcode = byte;
    if (encoding->map <= MAP_0F)
        return formats[encoding->map][byte];
    if (encoding->map == MAP_XOP_WORD)
        return 'Z';
    return encoding->map == MAP_0F3A || encoding->map == MAP_XOP_BYTE ? 'B' : 'm';
}

static void read_modrm(struct cursor *code, struct encoding *encoding) {
    uint8_t byte = cursor_u8(code), base = byte & 7;
    bool indexed = false;
    encoding->mode = byte >> 6;
    encoding->reg = (byte >> 3 & 7) | (encoding->rex & REX_R ? 8 : 0);
    encoding->relative = encoding->mode == 0 && base == 5;
    if (encoding->mode != 3 && base == 4) {
        byte = cursor_u8(code);
        base = byte & 7;
        indexed = (byte >> 3 & 7) != 4 || encoding->rex & REX_X;
    }
    bool baseless = encoding->mode == 0 && base == 5;
    encoding->rm = base | (encoding->rex & REX_B ? 8 : 0);
    encoding->plain_memory = encoding->mode != 3 && !indexed && !baseless && !encoding->segment &&
                             !encoding->short_address;
    size_t size = encoding->mode == 2 || baseless ? 4 : encoding->mode == 1;
    encoding->displacement = (int32_t)read_signed(code, size);
}

static size_t immediate_size(char format, const struct encoding *encoding) {
    size_t operand = encoding->short_operand && !(encoding->rex & REX_W) ? 2 : 4;
    // clang-format off
    switch (format) {
    case 'b': case 'B': return 1;
    case 'w':           return 2;
    case 'e':           return 3;
    case 'd':           return 4;
    case 'z': case 'Z': return operand;
    case 'v':           return encoding->rex & REX_W ? 8 : operand;
    case 'a':           return encoding->short_address ? 4 : 8;
    case 't':           return (encoding->reg & 7) > 1 ? 0 : encoding->opcode & 1 ? operand : 1;
    default:            return 0;
    }
    // clang-format on
}

#define BIT(name) (1u << REGISTER_##name)

static unsigned register_bit(const struct encoding *encoding, unsigned number, bool is_byte) {
    return 1u << dwarf_number(is_byte && !encoding->rex ? number & 3 : number);
}

static unsigned rm_bit(const struct encoding *encoding, bool is_byte) {
    return encoding->mode == 3 ? register_bit(encoding, encoding->rm, is_byte) : 0;
}

static unsigned opcode_register(const struct encoding *encoding) {
    return (encoding->opcode & 7) | (encoding->rex & REX_B ? 8 : 0);
}

static unsigned written_by_group(const struct encoding *encoding) {
    unsigned member = encoding->reg & 7, rm = rm_bit(encoding, !(encoding->opcode & 1));
    // clang-format off
    switch (encoding->map << 8 | encoding->opcode) {
    case 0x80 ... 0x83: return member == 7 ? 0 : rm;
    case 0xf6: case 0xf7: return member < 2 ? 0 : member < 4 ? rm : BIT(AX) | BIT(DX);
    case 0xfe: case 0xff: return member < 2 ? rm : 0;
    case 0x101: return BIT(AX) | BIT(CX) | BIT(DX);
    case 0x105: return BIT(AX) | BIT(CX) | BIT(R11);
    case 0x11e: return member == 1 ? rm_bit(encoding, false) : 0;
    case 0x178: case 0x179: return encoding->repeat ? 1u << dwarf_number(encoding->reg) : 0;
    case 0x17e: return encoding->repeat ? 0 : rm_bit(encoding, false);
    case 0x1ae: return encoding->repeat ? rm_bit(encoding, false) : 0;
    case 0x1c7: return rm_bit(encoding, false) | BIT(AX) | BIT(DX);
    default: return BIT(SP) | BIT(BP); // `enter`, and pushes and pops of segment registers.
    }
    // clang-format on
}

static char effect_of(const struct encoding *encoding) {
    uint8_t opcode = encoding->opcode;
    if (encoding->map == MAP_0F38)
        return opcode >= 0xf0 ? 'v' : '.';
    if (encoding->map == MAP_0F3A && opcode >= 0x14 && opcode <= 0x17)
        return 'm';
    if (encoding->map == MAP_0F3A)
        return opcode == 0xf0 ? 'r' : opcode >> 2 == 0x18 ? 's' : '.';
    if (encoding->vector && (opcode >> 4 == 4 || opcode >> 4 == 9)) // Mask registers.
        return opcode == 0x93 ? 'r' : '.';
    return encoding->map <= MAP_0F ? effects[encoding->map][opcode] : '.';
}

static unsigned written_registers(const struct encoding *encoding) {
    char effect = effect_of(encoding);
    unsigned reg = register_bit(encoding, encoding->reg, effect == 'R');
    // clang-format off
    switch (effect) {
    case 'r': case 'R': return reg;
    case 'm': case 'M': return rm_bit(encoding, effect == 'M');
    case 'x': return reg | rm_bit(encoding, false) | BIT(AX);
    case 'o': case 'O': return register_bit(encoding, opcode_register(encoding), effect == 'O') |
                               (encoding->opcode >> 4 == 9 ? BIT(AX) : 0);
    case 'a': return BIT(AX);
    case 'd': return BIT(AX) | BIT(DX);
    case 's': return BIT(AX) | BIT(CX) | BIT(SI) | BIT(DI);
    case 'c': return BIT(AX) | BIT(BX) | BIT(CX) | BIT(DX);
    case 'g': return written_by_group(encoding);
    case 'v': // Bit manipulation, of which two forms write their third operand.
        if (encoding->vector && encoding->opcode == 0xf3)
            return 1u << dwarf_number(encoding->extra);
        return reg | (encoding->vector && encoding->opcode == 0xf6 ? 1u << dwarf_number(encoding->extra) : 0);
    default: return 0;
    }
    // clang-format on
}

static struct instruction transfer(enum operation operation, uint8_t destination, uint8_t source,
                                   int64_t offset) {
    return (struct instruction){.operation = operation,
                                .source = source,
                                .destination = destination,
                                .offset = (int32_t)offset};
}

static struct instruction flow(enum operation operation, uint64_t target) {
    return (struct instruction){.operation = operation, .target = target};
}

static struct instruction other(const struct encoding *encoding) {
    return (struct instruction){.written = (uint16_t)written_registers(encoding)};
}

static struct instruction classify_wide(const struct encoding *encoding) {
    uint8_t reg = dwarf_number(encoding->reg), rm = dwarf_number(encoding->rm);
    uint8_t opcode = encoding->opcode, member = encoding->reg & 7;
    if (encoding->mode == 3 && (opcode == 0x89 || opcode == 0x8b))
        return opcode == 0x89 ? transfer(OP_MOVE, rm, reg, 0) : transfer(OP_MOVE, reg, rm, 0);
    if (encoding->mode == 3 && (opcode == 0x81 || opcode == 0x83) && (member == 0 || member == 5))
        return transfer(OP_MOVE, rm, rm, member ? -encoding->immediate : encoding->immediate);
    if (encoding->plain_memory && opcode == 0x89)
        return transfer(OP_STORE, rm, reg, encoding->displacement);
    if (encoding->plain_memory && (opcode == 0x8b || opcode == 0x8d))
        return transfer(opcode == 0x8b ? OP_LOAD : OP_MOVE, reg, rm, encoding->displacement);
    return other(encoding);
}

static struct instruction classify_indirect(const struct encoding *encoding, uint64_t next) {
    uint64_t pointer = encoding->relative ? next + (uint64_t)(int64_t)encoding->displacement : 0;
    switch (encoding->reg & 7) {
    case 2:
        return flow(encoding->relative ? OP_CALL_POINTER : OP_CALL_COMPUTED, pointer);
    case 4:
        return flow(encoding->relative ? OP_JUMP_POINTER : OP_JUMP_COMPUTED, pointer);
    case 6:
        return (struct instruction){.operation = OP_PUSH, .source = NO_REGISTER, .target = pointer};
    case 0:
    case 1:
        return other(encoding);
    default:
        return flow(OP_STOP, 0);
    }
}

static struct instruction classify(const struct encoding *encoding, uint64_t next) {
    if (encoding->vector)
        return other(encoding);
    uint64_t target = next + (uint64_t)encoding->immediate;
    uint8_t in_opcode = dwarf_number(opcode_register(encoding));
    // clang-format off
    switch (encoding->map << 8 | encoding->opcode) {
    case 0x50 ... 0x57: return transfer(OP_PUSH, NO_REGISTER, in_opcode, 0);
    case 0x58 ... 0x5f: return transfer(OP_POP, in_opcode, NO_REGISTER, 0);
    case 0x68: case 0x6a: case 0x9c: return transfer(OP_PUSH, NO_REGISTER, NO_REGISTER, 0);
    case 0x8f: case 0x9d: return transfer(OP_POP, NO_REGISTER, NO_REGISTER, 0);
    case 0x70 ... 0x7f: case 0xe0 ... 0xe3: case 0x180 ... 0x18f: return flow(OP_BRANCH, target);
    case 0x90: return encoding->rex & REX_B ? other(encoding) : flow(OP_PADDING, 0);
    case 0x11f: return flow(OP_PADDING, 0);
    case 0xc2: case 0xc3: return flow(OP_RETURN, 0);
    case 0xc9: return flow(OP_LEAVE, 0);
    case 0xca ... 0xcc: case 0xcf: case 0xf4: case 0x10b: case 0x1b9: return flow(OP_STOP, 0);
    case 0xe8: return flow(OP_CALL, target);
    case 0xe9: case 0xeb: return flow(OP_JUMP, target);
    case 0xff: return classify_indirect(encoding, next);
    default: break;
    }
    // clang-format on
    return encoding->map == MAP_PLAIN && encoding->rex & REX_W ? classify_wide(encoding)
                                                               : other(encoding);
}

bool instruction_decode(const uint8_t *code, size_t size, uint64_t address,
                        struct instruction *instruction) {
    struct cursor rest = cursor_over(code, size < LONGEST_INSTRUCTION ? size : LONGEST_INSTRUCTION);
    struct encoding encoding = {0};
    char format = read_opcode(&rest, &encoding);
    if (format == 'm' || format == 'B' || format == 'Z' || format == 't')
        read_modrm(&rest, &encoding);
    encoding.immediate = read_signed(&rest, immediate_size(format, &encoding));
    if (rest.failed || format == 'x')
        return false;
    uint8_t length = (uint8_t)(rest.at - code);
    *instruction = classify(&encoding, address + length);
    instruction->length = length;
    return true;
}

bool instruction_at(const struct module *module, uint64_t address,
                    struct instruction *instruction) {
    size_t available = 0;
    const uint8_t *code = module_code(module, address, &available);
    return code && instruction_decode(code, available, address, instruction);
}

bool call_before(const struct module *module, uint64_t address, struct instruction *call) {
    static const uint8_t lengths[] = {5, 6, 2, 3, 4, 7}; // Without prefixes; the likeliest first.
    for (size_t i = 0; i < sizeof lengths; i++) {
        size_t available = 0;
        const uint8_t *code = module_code(module, address - lengths[i], &available);
        if (code && (*code == 0xe8 || *code == 0xff) &&
            instruction_decode(code, available, address - lengths[i], call) &&
            call->length == lengths[i] && is_call(call) &&
            (call->operation != OP_CALL || module_code(module, call->target, &available)))
            return true;
    }
    return false;
}
