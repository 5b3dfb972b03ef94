#include "cli/symbol_flags.h"

#include <fcntl.h>

void symbol_flags_deinit(struct symbol_flags *flags) {
    array_deinit(&flags->folders);
}

static bool add_folder(struct symbol_flags *flags, const char *path, struct error *error) {
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return error_set_errno(error, "--symbols %s", path);
    array_push(&flags->folders, path);
    flags->options.folders = flags->folders.items;
    flags->options.folder_count = flags->folders.count;
    return true;
}

bool symbol_flags_take(struct symbol_flags *flags, int option, const char *value,
                       struct error *error) {
    if (option != OPTION_DEBUGINFOD)
        return option == OPTION_SYMBOLS && add_folder(flags, value, error);
    const char *servers = getenv("DEBUGINFOD_URLS");
    flags->options.debuginfod = true;
    return (servers && *servers) ||
           error_set(error, "--debuginfod needs a server in DEBUGINFOD_URLS");
}
