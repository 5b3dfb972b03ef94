// The demanglers may be linked into any program, but the object of libiberty that classifies
// characters for them lacks that permission. With this table defined here, the linker leaves it
// out.
#include <libiberty/safe-ctype.h>

enum {
    MARK = _sch_isprint | _sch_ispunct,
    DIGIT = _sch_isprint | _sch_isdigit | _sch_isxdigit,
    UPPER = _sch_isprint | _sch_isupper | _sch_isidst,
    LOWER = _sch_isprint | _sch_islower | _sch_isidst,
};

// Mangled names hold no spaces or control characters.
const unsigned short _sch_istable[256] = {
    ['!' ... '/'] = MARK,
    ['0' ... '9'] = DIGIT,
    [':' ... '@'] = MARK,
    ['A' ... 'F'] = UPPER | _sch_isxdigit,
    ['G' ... 'Z'] = UPPER,
    ['[' ... '^'] = MARK,
    ['_'] = MARK | _sch_isidst,
    ['`'] = MARK,
    ['a' ... 'f'] = LOWER | _sch_isxdigit,
    ['g' ... 'z'] = LOWER,
    ['{' ... '~'] = MARK,
};
