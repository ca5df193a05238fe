/* Runs one job on the model, and writes OpenAI's form of the answer: one object, or events. */
#ifndef TOOLS_ANELM_SERVE_ANSWER_H
#define TOOLS_ANELM_SERVE_ANSWER_H

#include "tools/anelm/serve/queue.h"

#include <stdatomic.h>

struct answerer {
    struct anelm_model *model;
    struct queue *queue;
    const atomic_bool *stopping;
    uint64_t answered; /* Numbers the answers. */
};

/* Finishes the job, and says on stderr how it went. */
void answer_job(struct answerer *answerer, struct job *job);

#endif
