/* Gives a function with flexible inputs static shapes, by changing the types in its tree. */
#ifndef IR_MIL_SHAPES_H
#define IR_MIL_SHAPES_H

#include "ir/mil/tree.h"

/* `dims` has an entry for each axis of the input, or of the tensor that a state holds; it may be
 * the port's `default_dims`. False when memory runs out. */
bool mil_set_input_shape(struct mil_program *program, struct mil_port *input, const int64_t *dims);

/* Works out the unknown sizes of the function's results from the shapes of its inputs. The importer
 * does so as it goes, so this is for those who read the tree's types. False after an error. */
bool mil_infer_shapes(struct mil_program *program, const struct mil_function *function,
                      struct ir_diags *diags);

/* A copy of a tensor's type, or a state's, with other sizes. NULL when memory runs out. */
const struct mil_type *mil_type_with_dims(struct mil_program *program, const struct mil_type *type,
                                          const int64_t *dims);

#endif
