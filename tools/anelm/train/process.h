/* What training does to its own process: it catches interrupts, and it restarts. */
#ifndef TOOLS_ANELM_TRAIN_PROCESS_H
#define TOOLS_ANELM_TRAIN_PROCESS_H

#include "ir/support/error.h"

/* Makes a closed pipe and a limit on file sizes into errors of the write that meets them. */
void process_survive_writes(void);

/* From now on Ctrl-C, SIGTERM and a hang-up are only noted. A second Ctrl-C ends the process. */
void process_catch_interrupts(void);

/* The signal that asked the run to stop, or 0. */
int process_interrupt(void);

/* Becomes `anelm train --resume` with the same arguments, which start at "train". Returns true if
 * an interrupt came first, and false on failure. */
bool process_restart(int argc, char **argv, struct ir_error *err);

#endif
