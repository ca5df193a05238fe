/* What the standard's attention shares with ONNX Runtime's. Heads are [B, H, S, D]. */
#ifndef COMPILER_FRONTEND_ONNX_OPS_ATTENTION_H
#define COMPILER_FRONTEND_ONNX_OPS_ATTENTION_H

#include "compiler/frontend/onnx/importer.h"

struct onnx_attention {
    struct ir_op *q, *k, *v;
    struct ir_op *bias; /* Added to the scores, or NULL. */
    int64_t past;
    double scale, cap;
    bool causal;       /* In the sense of sdpa, and then not part of the bias. */
    bool may_hide_all; /* Some query may see no key, and then gives zeros. */
    bool gives_scores; /* As the fourth output. */
};

/* From [B, S, H * D]. An input may have its heads already; `heads` names an attribute. */
struct ir_op *onnx_split_heads(struct onnx_node *n, struct ir_op *x, int64_t heads);
struct ir_op *onnx_input_heads(struct onnx_node *n, int index, const char *heads);

/* Back to the form of the first input. */
struct ir_op *onnx_join_heads(struct onnx_node *n, struct ir_op *x);

/* Keys or values, after those of the input `past` if it is there. */
struct ir_op *onnx_after_past(struct onnx_node *n, int past, struct ir_op *x);

void onnx_allow_only(struct onnx_node *n, struct onnx_attention *a, struct ir_op *allowed);
struct ir_op *onnx_attend(struct onnx_node *n, const struct onnx_attention *a);

struct onnx_rotation {
    int tables;              /* The input with the cosines, which that with the sines follows. */
    struct ir_op *positions; /* Their rows, as [B, S]; NULL if they have a row for each token. */
    int64_t turned;          /* How many channels of each head. */
    bool interleaved;
};

struct ir_op *onnx_rotate(struct onnx_node *n, struct ir_op *x, const struct onnx_rotation *r);

#endif
