// The generated code that is live in this process.
#pragma once

// Sends all of it again, for a reader that has just started. Call it after self_recording_create,
// and hold no lock that a fork handler takes.
void code_replay(void);
