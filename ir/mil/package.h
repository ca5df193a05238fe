/* MIL's other stored form: Core ML's .mlpackage, a folder that holds a program as protobuf, its
 * description, and a blob file. */
#ifndef IR_MIL_PACKAGE_H
#define IR_MIL_PACKAGE_H

#include "ir/format/blob.h"
#include "ir/mil/lower.h"

/* What a package says that its tensor program does not: metadata, the descriptions of inputs and
 * outputs, which inputs are images, and a classifier's labels. It is opaque, and may be copied. */
struct mil_description {
    const void *bytes;
    size_t size_bytes;
};

/* A zeroed package is safe to finalize. */
struct mil_package {
    /* The default function comes first. Inputs have their `default_dims` and `image`. A classifier
     * returns its scores as a tensor, in the place of the label and the dictionary. The tree's
     * arena holds the sources of its locations, and all else that is here. */
    struct mil_program *program;
    const char *model_path; /* Of the protobuf file, whose folder is "@model_path/". */
    struct mil_description description;
    size_t label_count; /* 0 unless it is a classifier. */
};

/* Whether a path is a folder that is named, or laid out, as a package. */
bool mil_is_package(const char *path);

/* Reads no blob. As in parsed text, a name with no definition is left for the checker to find. */
bool mil_package_read(struct mil_package *out, const char *path, struct ir_error *err);
void mil_package_fini(struct mil_package *package);

/* As mil_lower, but for a graph with no ports, all of which becomes the one function "main". Its
 * inputs and outputs are in the graph's order, and have the graph's names where MIL allows them. */
struct mil_program *mil_package_lower(const struct ir_graph *graph,
                                      const struct mil_lower_options *options);

/* Reports what Core ML is known not to load, in a program that is valid. False after an error. */
bool mil_package_check(const struct mil_program *program, struct ir_diags *diags);

struct mil_package_contents {
    /* Every function is written, and the first is the default. Shapes must be static. */
    const struct mil_program *program;
    /* Appends the elements of a BLOBFILE value to the writer. Values that have one path and one
     * offset are stored once. */
    bool (*write_blob)(void *user, const struct mil_value *value, struct ir_blob_writer *writer,
                       struct ir_error *err);
    void *user;
    struct mil_description description; /* Optional: of the package that this was made from. */
    const char *generator;              /* Optional, for the metadata. */
};

/* Writes a package of the oldest specification that has the functions' opset, or replaces one. It
 * calls mil_package_check first. After a failure the old package is whole. */
bool mil_package_write(const char *path, const struct mil_package_contents *contents,
                       struct ir_error *err);

#endif
