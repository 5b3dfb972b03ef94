// The subcommands. Each gets the arguments from its own name on, and returns the exit status.
#pragma once

enum {
    STATUS_BAD_INPUT = 2,     // Bad usage or input, for all but `record`.
    STATUS_OWN_FAILURE = 125, // The same for `record`, whose other statuses are the program's.
};

// Where `record` writes unless told otherwise.
#define DEFAULT_RECORDING "profile.hwk"

int record_command(int argc, char **argv);
int report_command(int argc, char **argv);
int export_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
