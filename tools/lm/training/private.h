/* What the trainer's files share. */
#ifndef TOOLS_LM_TRAINING_PRIVATE_H
#define TOOLS_LM_TRAINING_PRIVATE_H

#include "compiler/anec.h"
#include "tools/lm/training/optimizer.h"

/* A tensor that is trained. */
struct trained {
    struct parameter parameter;
    bool in_graph;             /* An embedding table is not, unless the head is tied to it. */
    struct anert_buffer *port; /* Held, if the graph takes it as an input. */
};

#define GRADIENT_PREFIX "grad."

/* A call of look_up in the family's `embed`. */
struct lookup {
    const char *input; /* "rows.IDS.TABLE", of [tokens, dim]. */
    const char *table;
    bool by_position; /* Else by token. */
    struct ir_array rows;
    struct parameter *parameter; /* NULL if the table is frozen. */
};

struct graph_size {
    int64_t length;
    bool is_connected; /* Its gradients reach the tensors. */
};

/* What has been accumulated since the last step. */
struct tally {
    struct trainer_loss loss;
    uint64_t dispatches, compiles;
    struct trainer_seconds seconds;
};

struct trainer {
    const struct lm_model *model;
    struct trainer_options options;
    struct trainer_state state;
    struct ir_pool *pool;
    IR_VEC(struct trained *) tensors;
    struct ir_map by_name;
    IR_VEC(struct lookup) lookups;

    struct anert_device *device;
    struct anert_model *graph;
    IR_VEC(struct graph_size) sizes;         /* The graph's, from the shortest. */
    int64_t length;                          /* Of the one that is selected. */
    IR_VEC(struct anert_weight) compiled_in; /* The trained tensors that are not inputs. */
    bool stale;                              /* The programs hold their earlier values. */
    bool reloads;                            /* The last swap compiled nothing. */

    struct tally tally;
    float *rows;      /* [sequence_length, dim] */
    float *per_token; /* [sequence_length] */
    struct ir_arena arena;
};

/* For `return`: turns the runtime's status and cause into ours. */
static inline bool trainer_check(enum anert_status status, const struct anert_error *cause,
                                 struct ir_error *err)
{
    return status == ANERT_OK || ir_fail(err, "%s", cause->message);
}

/* tensors.c: finds what is trained, and gives it its first values. */
bool trainer_create_tensors(struct trainer *trainer, struct ir_error *err);

/* graph.c */
bool trainer_visit_sources(const struct trainer *trainer, anec_source_visitor *visit, void *user,
                           struct ir_error *err);
bool trainer_refresh_weights(struct trainer *trainer, struct ir_error *err);

/* Selects the shortest of the graph's sizes that takes so many tokens. */
bool trainer_select_length(struct trainer *trainer, int64_t tokens, struct ir_error *err);

/* embedding.c */

/* Notes an input of the graph that is a look-up's. Passes over the others. */
bool trainer_note_lookup(struct trainer *trainer, const struct anec_source *source,
                         struct ir_error *err);

/* Finds each look-up's table, among the trained tensors or else in the checkpoint. */
bool trainer_find_tables(struct trainer *trainer, struct ir_error *err);

/* Gives the graph the rows for `count` ids, and zeros for the positions after them. */
bool trainer_write_rows(struct trainer *trainer, const int32_t *ids, int64_t count,
                        struct ir_error *err);

/* After a run on those ids, adds the rows' gradients to their tables'. */
bool trainer_add_row_gradients(struct trainer *trainer, const int32_t *ids, int64_t count,
                               struct ir_error *err);

#endif
