/* NumPy's .npy files. */
#ifndef IR_FORMAT_NPY_H
#define IR_FORMAT_NPY_H

#include "ir/eval/tensor.h"

/* Reads versions 1 to 3: floats, integers and bools, in either byte order and either axis order.
 * The tensor is f16 for float16, f32 for wider floats, i32 for integers, or bool, and is stored as
 * that. The caller releases it. */
bool ir_npy_read(const char *path, struct ir_tensor *out, struct ir_error *err);

/* Reads a tensor of a known type. Another shape is an error that shows both, and so is a number
 * that an i32 or a bool cannot hold. An f16 tensor is stored as f32 unless the file is float16. */
bool ir_npy_read_as(const char *path, const struct ir_type *type, struct ir_tensor *out,
                    struct ir_error *err);

/* Writes the elements as the tensor's type says, whatever their storage. */
bool ir_npy_write(const char *path, const struct ir_tensor *tensor, struct ir_error *err);

#endif
