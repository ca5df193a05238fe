/* Writes a tree as MIL text, in the dialect of the program's version. Check `out->failed`. */
#ifndef IR_MIL_TEXT_PRINT_H
#define IR_MIL_TEXT_PRINT_H

#include "ir/mil/tree.h"

void mil_print(struct ir_text *out, const struct mil_program *program);

/* The same in pieces: `drain` is called whenever `out` has grown large, and may empty it. */
void mil_print_in_pieces(struct ir_text *out, const struct mil_program *program,
                         void (*drain)(void *user, struct ir_text *out), void *user);

/* A whole program that holds one function, renamed `main`. Unless `blob_path` is NULL, it stands
 * for the path of every BLOBFILE. */
void mil_print_alone(struct ir_text *out, const struct mil_program *program,
                     const struct mil_function *function, const char *blob_path);

#endif
