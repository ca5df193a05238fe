/* A MIL file or a package that has been read, with the blob files that it refers to. */
#ifndef COMPILER_FRONTEND_MIL_FILE_H
#define COMPILER_FRONTEND_MIL_FILE_H

#include "compiler/frontend/mil/foreign.h"
#include "ir/mil/import.h"
#include "ir/mil/package.h"

struct foreign_file {
    struct mil_program *program; /* Its locations borrow the input's text. */
    struct mil_package package;  /* Which owns the program, if it is from one. */
    const char *path;            /* Of the text or the protobuf, in the folder "@model_path/". */
    struct ir_map blob_index;    /* From a path in the text to its struct ir_blob_image. */
    IR_VEC(struct ir_file) mappings;
    int lock; /* Keeps a package from being replaced. */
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

/* The function of that name; without one `main`, the only one, or a package's default. NULL after
 * reporting an error. */
struct mil_function *foreign_choose_function(const struct foreign_file *file, const char *name,
                                             struct ir_diags *diags);

/* For a review: where --shape is given, makes every shape of the chosen function static. */
bool foreign_apply_shapes(struct foreign_file *file, const struct frontend_options *options);

/* Gives each flexible input the shape that the flags or its default say. */
bool foreign_fix_inputs(struct foreign_file *file, struct mil_function *function,
                        const struct frontend_options *options);

/* Notes the images and labels that have become tensors, and warns of an input too narrow for its
 * use. */
void foreign_remark_on_signature(const struct foreign_file *file,
                                 const struct mil_function *function, const struct ir_graph *graph,
                                 struct ir_diags *diags);

#endif
