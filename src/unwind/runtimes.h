// Language runtimes whose code keeps conventions of its own. Each function says whether the place
// is in such code, and only then sets the rule.
#pragma once

#include "unwind/cpu.h"

// Go 1.18 and later, by the table that its runtime uses, which stripping leaves in place.
bool go_rule(struct module *module, struct place place, struct rule *rule);

// The builtins of V8. `has_rule` says that the unwind tables cover the place.
bool v8_rule(struct module *module, struct place place, bool has_rule, struct rule *rule);
