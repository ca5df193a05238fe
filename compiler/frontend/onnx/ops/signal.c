/* Fourier transforms, as products with a matrix of sines and cosines, and their windows. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"

#define TURN 6.283185307179586

enum { MAX_LENGTH = 4096 };

struct transform {
    int64_t length;                                     /* Of one period. */
    int64_t inputs, input_parts, outputs, output_parts; /* A complex number has two parts. */
    bool inverse;
};

/* [inputs * input_parts, outputs * output_parts]. A real result from half a spectrum counts each
 * frequency twice, but for those that are their own mirror image. */
static struct ir_op *basis(struct onnx_node *n, const struct transform *t)
{
    if (t->length < 1 || t->length > MAX_LENGTH)
        onnx_refuse(n, "its length is %" PRId64 ", and must be from 1 to %d", t->length,
                    MAX_LENGTH);
    if (t->input_parts != 1 && t->input_parts != 2)
        onnx_refuse(n, "the last axis of its signal must be of 1 or 2");
    int64_t shape[] = {t->inputs * t->input_parts, t->outputs * t->output_parts};
    double *at;
    struct onnx_value *matrix =
        onnx_constant(n, onnx_input(n, 0)->element, (struct onnx_list){2, shape}, &at);
    if (!ir_storage_is_float(matrix->element))
        onnx_refuse(n, "its signal must be of floats");
    for (int64_t row = 0; row < shape[0]; row++) {
        int64_t i = row / t->input_parts;
        double gain = t->inverse ? 1 / (double)t->length : 1;
        gain *= t->output_parts == 1 && i > 0 && 2 * i != t->length ? 2 : 1;
        for (int64_t column = 0; column < shape[1]; column++) {
            double turns = (double)(i * (column / t->output_parts) % t->length) / (double)t->length;
            double quarters = (double)(row % t->input_parts - column % t->output_parts);
            *at++ = gain * cos(TURN * ((t->inverse ? turns : -turns) + quarters / 4));
        }
    }
    return onnx_op_of(n, matrix);
}

static void import_dft(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    const struct ir_type *type = onnx_ranked(n, 0, 2, IR_MAX_RANK);
    int last = type->rank - 2;
    int axis = onnx_axis(
        n, onnx_known_int(n, 2, onnx_int(n, "axis", n->scope->opset < 20 ? 1 : -2)), type->rank);
    if (axis > last)
        onnx_refuse(n, "its axis is that of the real and imaginary parts");
    bool inverse = onnx_int(n, "inverse", 0), onesided = onnx_int(n, "onesided", 0);
    bool to_real = inverse && onesided;
    int64_t given = type->dims[axis],
            length = onnx_known_int(n, 1, to_real ? 2 * (given - 1) : given);
    struct transform t = {length,
                          ir_min(given, to_real ? length / 2 + 1 : length),
                          type->dims[last + 1],
                          onesided && !inverse ? length / 2 + 1 : length,
                          to_real ? 1 : 2,
                          inverse};
    struct ir_op *matrix = basis(n, &t);
    struct ir_op *x =
        ir_swap_axes(b, ir_slice(b, onnx_operand(n, 0), axis, 0, t.inputs), axis, last);
    struct ir_ints shape = ir_shape_of(onnx_checked(n, x)->type);
    shape.at[last] = t.outputs;
    shape.at[last + 1] = t.output_parts;
    x = ir_matmul(b, ir_reshape(b, x, IR_INTS(-1, t.inputs * t.input_parts)), matrix, false, false);
    onnx_return(n, ir_swap_axes(b, ir_reshape(b, x, shape), axis, last));
}

/* A conv whose kernels are the windowed waves, and whose stride is the step between frames. */
static void import_stft(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    const struct ir_type *type = onnx_ranked(n, 0, 2, 3);
    int64_t length =
        onnx_known_int(n, 3, onnx_has(n, 2) ? onnx_count(onnx_input(n, 2)) : type->dims[1]);
    struct transform t = {length,
                          length,
                          type->rank == 3 ? type->dims[2] : 1,
                          onnx_int(n, "onesided", 1) ? length / 2 + 1 : length,
                          2,
                          false};
    struct ir_op *waves = ir_reshape(b, basis(n, &t), IR_INTS(length, t.input_parts, -1));
    waves = ir_swap_axes(b, waves, 0, 2);
    if (onnx_has(n, 2))
        waves = ir_binary(b, IR_MUL, waves, onnx_operand(n, 2));
    struct ir_op *x = ir_reshape(b, onnx_operand(n, 0), IR_INTS(type->dims[0], -1, t.input_parts));
    struct ir_conv_options options = {.strides = IR_INTS(onnx_known_int(n, 1, 0)), .groups = 1};
    x = ir_swap_axes(b, ir_conv(b, ir_swap_axes(b, x, 1, 2), waves, NULL, &options), 1, 2);
    onnx_return(n, ir_reshape(b, x, IR_INTS(type->dims[0], -1, t.outputs, 2)));
}

enum window { HANN, HAMMING, BLACKMAN };

static void import_window(struct onnx_node *n)
{
    double terms[][3] = {
        [HANN] = {0.5, 0.5, 0},
        [HAMMING] = {onnx_real(n, "alpha", 25.0 / 46), onnx_real(n, "beta", 21.0 / 46), 0},
        [BLACKMAN] = {0.42, 0.5, 0.08}};
    const double *a = terms[n->op->variant];
    int64_t size = onnx_known_int(n, 0, 0);
    enum ir_storage element = onnx_element(n, "output_datatype", IR_STORE_F32);
    if (!ir_storage_is_float(element))
        onnx_refuse(n, "a window of %s is not supported", onnx_element_name(element));
    double *at, period = (double)size - !onnx_int(n, "periodic", 1);
    onnx_return_value(n, 0, onnx_constant(n, element, (struct onnx_list){1, &size}, &at));
    for (int64_t i = 0; i < size; i++) {
        double angle = TURN * (double)i / period;
        at[i] = a[0] - a[1] * cos(angle) + a[2] * cos(2 * angle);
    }
}

static double mel_of(double hertz)
{
    return 2595 * log10(1 + hertz / 700);
}

/* Triangles whose corners are whole bins, at even steps in mels. The last stops a step short. */
static void import_mel_weights(struct onnx_node *n)
{
    int64_t length = ir_min(onnx_known_int(n, 1, 0), IR_MAX_DIM),
            shape[] = {length / 2 + 1, onnx_known_int(n, 0, 0)};
    double rate = onnx_known_real(n, 2, 0), low = mel_of(onnx_known_real(n, 3, 0));
    double step = (mel_of(onnx_known_real(n, 4, 0)) - low) / ((double)shape[1] + 2), *at;
    struct onnx_value *weights = onnx_constant(n, IR_STORE_F32, (struct onnx_list){2, shape}, &at);
    for (int64_t band = 0; band < shape[1] && shape[0] > 0; band++) {
        double corners[3];
        for (int i = 0; i < 3; i++) {
            double hertz = 700 * (pow(10, (low + step * (double)(band + i)) / 2595) - 1);
            corners[i] = floor((double)(length + 1) * hertz / rate);
        }
        if (!(corners[0] >= 0 && corners[0] <= corners[1] && corners[1] <= corners[2] &&
              corners[2] <= (double)shape[0] && corners[1] < (double)shape[0]))
            onnx_refuse(n, "its edges must be in order, from 0 to half the sample rate");
        for (int64_t bin = (int64_t)corners[0]; bin < (int64_t)fmax(corners[2], corners[1] + 1);
             bin++) {
            double foot = corners[(double)bin < corners[1] ? 0 : 2];
            at[bin * shape[1] + band] =
                (double)bin == corners[1] ? 1 : ((double)bin - foot) / (corners[1] - foot);
        }
    }
    enum ir_storage element = onnx_element(n, "output_datatype", IR_STORE_F32);
    onnx_return_value(n, 0, onnx_value_of(n, onnx_op_of(n, weights), element));
}

#define WINDOW "output_datatype periodic"
#define LENGTHS "Lengths up to 4096."

const struct onnx_op onnx_signal_ops[] = {
    {"BlackmanWindow", import_window, .inputs = {1, 1}, WINDOW, BLACKMAN, .known = "size"},
    {"DFT", import_dft, .inputs = {1, 3}, "axis inverse onesided", .known = "dft_length axis",
     LENGTHS},
    {"HammingWindow", import_window, .inputs = {1, 1}, WINDOW " alpha beta", HAMMING,
     .known = "size"},
    {"HannWindow", import_window, .inputs = {1, 1}, WINDOW, HANN, .known = "size"},
    {"MelWeightMatrix", import_mel_weights, .inputs = {5, 5}, "output_datatype",
     .known = "num_mel_bins dft_length sample_rate lower_edge_hertz upper_edge_hertz"},
    {"STFT", import_stft, .inputs = {2, 4}, "onesided", .known = "frame_step frame_length",
     LENGTHS},
    {0},
};
