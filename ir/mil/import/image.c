/* Ops that resample an image, or move its pixels. */
#include "ir/mil/import/importer.h"

#include <math.h>

static struct ir_op *read_image(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    mil_need_rank(im, x, 2, IR_MAX_RANK);
    return x;
}

/* Once the sizes are known, the factors play no part. */
struct ir_op *mil_import_upsample(struct mil_importer *im)
{
    struct ir_op *x = read_image(im);
    union ir_attrs attrs = ir_default_attrs(IR_RESIZE);
    attrs.resize.sizes.count = 2;
    for (int i = 0; i < 2; i++) { /* In f32, as coremltools multiplies. */
        float factor = (float)mil_real(im, i ? "scale_factor_width" : "scale_factor_height", 1);
        attrs.resize.sizes.at[i] =
            mil_whole(im, floorf(factor * (float)x->type->dims[x->type->rank - 2 + i]));
    }
    if (im->statement->opcode == MIL_UPSAMPLE_NEAREST) {
        attrs.resize.coordinates = IR_ASYMMETRIC;
        attrs.resize.rounding = IR_ROUND_DOWN;
    } else {
        bool aligned = mil_int(im, "align_corners", 1),
             centred = mil_int(im, "half_pixel_centers", !aligned);
        if (aligned && centred)
            mil_reject(im, MIL_UNSUPPORTED, "it has both align_corners and half_pixel_centers");
        attrs.resize.mode = IR_BILINEAR;
        attrs.resize.coordinates = aligned   ? IR_ALIGN_CORNERS
                                   : centred ? IR_HALF_PIXEL
                                             : IR_ASYMMETRIC;
    }
    return ir_build(&im->b, IR_RESIZE, &x, 1, &attrs);
}

static struct ir_ints read_sizes(struct mil_importer *im, const int64_t *from)
{
    if (im->statement->opcode != MIL_RESIZE)
        return IR_INTS(mil_int(im, "target_size_height", 1), mil_int(im, "target_size_width", 1));
    struct ir_ints shape = mil_ints(im, "shape"), sizes = IR_INTS(from[0], from[1]);
    int64_t count = mil_int(im, "resized_dims", 0);
    if (count < 0 || count > 2 || count > shape.count)
        mil_reject(im, MIL_UNSUPPORTED, "it resizes more than the last two axes");
    for (int i = 1; i <= count; i++)
        sizes.at[2 - i] = shape.at[shape.count - i] ? shape.at[shape.count - i] : from[2 - i];
    return sizes;
}

/* Nearest takes the pixel under the centre of each new one, as TensorFlow's half_pixel_centers. */
struct ir_op *mil_import_resize(struct mil_importer *im)
{
    enum { DEFAULT, STRICT_ALIGN, ALIGN, OFFSET, UNALIGN };
    static const char *const modes[] = {"LINEAR", "NEAREST_NEIGHBOR", NULL};
    static const char *const samplings[] = {"DEFAULT",         "STRICT_ALIGN_CORNERS",
                                            "ALIGN_CORNERS",   "OFFSET_CORNERS",
                                            "UNALIGN_CORNERS", NULL};
    static const int coordinates[] = {IR_ASYMMETRIC, IR_ALIGN_CORNERS, IR_ALIGN_CORNERS,
                                      IR_ASYMMETRIC, IR_HALF_PIXEL};
    struct ir_op *x = read_image(im);
    const int64_t *from = x->type->dims + x->type->rank - 2;
    union ir_attrs attrs = ir_default_attrs(IR_RESIZE);
    attrs.resize.sizes = read_sizes(im, from);
    int sampling = mil_choice(im, "sampling_mode", samplings);
    if (im->statement->opcode == MIL_RESIZE_NEAREST_NEIGHBOR ||
        mil_choice(im, "interpolation_mode", modes)) {
        if (sampling != DEFAULT)
            mil_reject(im, MIL_UNSUPPORTED, "it takes the nearest pixel with \"%s\"",
                       samplings[sampling]);
        return ir_build(&im->b, IR_RESIZE, &x, 1, &attrs);
    }
    attrs.resize.mode = IR_BILINEAR;
    attrs.resize.coordinates = coordinates[sampling];
    for (int i = 0; i < 2; i++) {
        double *scale = i ? &attrs.resize.scale_w : &attrs.resize.scale_h;
        double *offset = i ? &attrs.resize.offset_w : &attrs.resize.offset_h;
        double span = (double)from[i] - 1, to = (double)attrs.resize.sizes.at[i];
        if (sampling == OFFSET && to > 0) {
            *scale = to / fmax(1, span);
            *offset = 0.5 / *scale;
        } else if (sampling == ALIGN && to == 1) {
            *offset = span / 2;
        }
    }
    return ir_build(&im->b, IR_RESIZE, &x, 1, &attrs);
}

/* A grid from -1 to 1 for the given alignment, from one in the statement's own terms. */
static struct ir_op *normalize_grid(struct mil_importer *im, const struct ir_op *x,
                                    struct ir_op *grid, bool aligned)
{
    enum { SIGNED, UNSIGNED, PIXELS };
    static const char *const modes[] = {"normalized_minus_one_to_one", "normalized_zero_to_one",
                                        "unnormalized", NULL};
    struct ir_builder *b = &im->b;
    int mode = mil_choice(im, "coordinates_mode", modes);
    bool was_aligned = mil_int(im, "align_corners", 0);
    if (mode == SIGNED && aligned == was_aligned)
        return grid;
    float factors[2], terms[2];
    for (int i = 0; i < 2; i++) {
        double size = (double)x->type->dims[3 - i], span = fmax(1, size - aligned);
        double factor =
            (mode == PIXELS ? 2 : (size - was_aligned) * (mode == UNSIGNED ? 2 : 1)) / span;
        factors[i] = (float)factor;
        terms[i] = (float)(-factor * (mode == PIXELS     ? (size - 1) / 2
                                      : mode == UNSIGNED ? 0.5
                                                         : 0));
    }
    const struct ir_type pair = {IR_F32, 1, {2}};
    grid = ir_cast(b, grid, IR_F32);
    grid = ir_binary(b, IR_MUL, grid, ir_constant(b, &pair, factors));
    return ir_binary(b, IR_ADD, grid, ir_constant(b, &pair, terms));
}

/* The IR reflects about whatever the corners are aligned to, so the padding may choose that. */
static struct ir_op *sample(struct mil_importer *im, struct ir_op *x, struct ir_op *grid)
{
    enum { CONSTANT, BORDER, REFLECTION, SYMMETRIC };
    static const char *const paddings[] = {"constant", "border", "reflection", "symmetric", NULL};
    static const char *const modes[] = {"bilinear", "nearest", NULL};
    struct ir_builder *b = &im->b;
    mil_need_rank(im, x, 4, 4);
    int padding = mil_choice(im, "padding_mode", paddings);
    bool pixels = mil_string(im->statement, "coordinates_mode") &&
                  strcmp(mil_string(im->statement, "coordinates_mode"), "unnormalized") == 0;
    union ir_attrs attrs = {
        .grid_sample = {.mode = mil_choice(im, "sampling_mode", modes) ? IR_NEAREST : IR_BILINEAR,
                        .padding = padding == CONSTANT ? IR_GRID_ZEROS
                                   : padding == BORDER ? IR_GRID_BORDER
                                                       : IR_GRID_REFLECTION,
                        .align_corners = padding > BORDER
                                             ? padding == REFLECTION
                                             : !pixels && mil_int(im, "align_corners", 0)}};
    grid = normalize_grid(im, x, grid, attrs.grid_sample.align_corners);
    struct ir_op *y = ir_build(b, IR_GRID_SAMPLE, (struct ir_op *[]){x, grid}, 2, &attrs);
    double outside = padding == CONSTANT ? mil_real(im, "padding_value", 0) : 0;
    if (outside == 0)
        return y;
    struct ir_ints plane = ir_shape_of(x->type);
    plane.at[1] = 1;
    struct ir_op *covered =
        ir_build(b, IR_GRID_SAMPLE,
                 (struct ir_op *[]){ir_filled(b, x->type->dtype, plane, 1), grid}, 2, &attrs);
    return ir_binary(b, IR_ADD, y, ir_affine(b, covered, -outside, outside));
}

struct ir_op *mil_import_resample(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x"), *grid = mil_tensor(im, "coordinates");
    return sample(im, x, grid->type->dtype == IR_I32 ? ir_cast(&im->b, grid, IR_F32) : grid);
}

/* Samples at the matrix times (x, y, 1), for a grid of x and y that run from -1 to 1. */
struct ir_op *mil_import_warp(struct mil_importer *im)
{
    static const char *const modes[] = {"normalized_minus_one_to_one", NULL};
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x"),
                 *matrix = ir_cast(b, mil_tensor(im, "transform_matrix"), IR_F32);
    int64_t sizes[] = {mil_int(im, "output_width", 1), mil_int(im, "output_height", 1)};
    mil_need_rank(im, x, 4, 4);
    mil_choice(im, "coordinates_mode", modes);
    if (!mil_int(im, "align_corners", 1))
        mil_reject(im, MIL_INVALID, "'affine' needs align_corners");
    matrix = ir_reshape(b, matrix, IR_INTS(-1, 1, 1, 2, 3));
    struct ir_op *grid = ir_slice(b, matrix, 4, 2, 1);
    for (int i = 0; i < 2; i++) {
        struct ir_op *line = ir_cast(b, ir_iota(b, 1 - sizes[i], sizes[i], 2), IR_F32);
        line = ir_along_axis(b, ir_with_number(b, IR_DIV, line, fmax(1, (double)sizes[i] - 1)),
                             2 - i, 5);
        grid = ir_binary(b, IR_ADD, grid, ir_binary(b, IR_MUL, line, ir_slice(b, matrix, 4, i, 1)));
    }
    grid = ir_reshape(b, grid, IR_INTS(-1, sizes[1], sizes[0], 2));
    return sample(im, x,
                  ir_broadcast_to(b, grid, IR_INTS(x->type->dims[0], sizes[1], sizes[0], 2)));
}

static struct ir_op *trim(struct ir_builder *b, struct ir_op *x, int axis, const int64_t *pair)
{
    if (!ir_compose_axis(b, x, &axis))
        return b->graph->poison;
    return ir_slice(b, x, axis, pair[0], x->type->dims[axis] - pair[0] - pair[1]);
}

struct ir_op *mil_import_crop(struct mil_importer *im)
{
    struct ir_op *x = read_image(im);
    struct ir_ints rows = mil_ints_of(im, "crop_height", 2, 0),
                   columns = mil_ints_of(im, "crop_width", 2, 0);
    return trim(&im->b, trim(&im->b, x, -2, rows.at), -1, columns.at);
}

/* A batch is numbered [row in the block, column in the block, image]. */
struct ir_op *mil_import_space_to_batch(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    mil_need_rank(im, x, 4, 4);
    struct ir_ints block = mil_ints_of(im, "block_shape", 2, 1);
    x = mil_built(im,
                  ir_build(b, IR_PAD, &x, 1,
                           &(union ir_attrs){.pad = {.pad = mil_ints_of(im, "paddings", 4, 0)}}));
    const int64_t *dims = x->type->dims;
    if (block.at[0] < 1 || block.at[1] < 1)
        mil_reject(im, MIL_INVALID, "'space_to_batch' has an empty block");
    int64_t height = dims[2] / block.at[0], width = dims[3] / block.at[1];
    x = ir_reshape(b, x, IR_INTS(dims[0] * dims[1], height, block.at[0], width, block.at[1]));
    return ir_reshape(b, ir_transpose(b, x, IR_INTS(2, 4, 0, 1, 3)),
                      IR_INTS(-1, dims[1], height, width));
}

struct ir_op *mil_import_batch_to_space(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    mil_need_rank(im, x, 4, 4);
    struct ir_ints block = mil_ints_of(im, "block_shape", 2, 1),
                   crops = mil_ints_of(im, "crops", 4, 0);
    const int64_t *dims = x->type->dims;
    x = ir_reshape(b, x, IR_INTS(block.at[0], block.at[1], -1, dims[2], dims[3]));
    x = ir_transpose(b, x, IR_INTS(2, 3, 0, 4, 1));
    x = ir_reshape(b, x, IR_INTS(-1, dims[1], dims[2] * block.at[0], dims[3] * block.at[1]));
    return trim(b, trim(b, x, 2, crops.at), 3, crops.at + 2);
}

struct ir_op *mil_import_shuffle(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    if (im->statement->opcode == MIL_PIXEL_SHUFFLE)
        return ir_depth_to_space(&im->b, x, mil_int(im, "upscale_factor", 1),
                                 IR_BLOCK_CHANNEL_FIRST);
    return ir_depth_to_space(&im->b, x, mil_int(im, "block_size", 1), IR_BLOCK_OFFSET_FIRST);
}

struct ir_op *mil_import_unshuffle(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    if (im->statement->opcode == MIL_PIXEL_UNSHUFFLE)
        return ir_space_to_depth(&im->b, x, mil_int(im, "downscale_factor", 1),
                                 IR_BLOCK_CHANNEL_FIRST);
    return ir_space_to_depth(&im->b, x, mil_int(im, "block_size", 1), IR_BLOCK_OFFSET_FIRST);
}
