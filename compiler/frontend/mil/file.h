/* A MIL file that has been parsed, with the blob files that it refers to. */
#ifndef COMPILER_FRONTEND_MIL_FILE_H
#define COMPILER_FRONTEND_MIL_FILE_H

#include "compiler/frontend/mil/foreign.h"
#include "ir/mil/import.h"

struct foreign_file {
    struct ir_source *source; /* Borrows the input's text. */
    struct mil_program *program;
    struct ir_map blob_index; /* From a path in the text to its struct ir_blob_image. */
    IR_VEC(struct ir_file) mappings;
    struct ir_arena arena;
};

/* False after reporting an error. Close the file either way. */
bool foreign_open(struct foreign_file *file, const struct foreign_input *input,
                  struct ir_diags *diags);
void foreign_close(struct foreign_file *file);

/* Sets `on_host` as the manifest beside the file says, if there is one and it matches the text. */
void foreign_mark_host_functions(struct foreign_file *file);

/* Its data lasts as long as `mappings`. */
struct mil_blob_reader foreign_blob_reader(struct foreign_file *file);

/* Divides the one region of an imported graph into kernels and host blocks. */
void foreign_place_ops(const struct mil_import *import);

#endif
