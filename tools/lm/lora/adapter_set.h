/* The adapters that a session can switch between. Each has its own buffers on the device, so a
 * switch compiles nothing and copies nothing.
 *
 * Create the set, open a session with lora_adapter_set_params, and attach the set to it. */
#ifndef TOOLS_LM_LORA_ADAPTER_SET_H
#define TOOLS_LM_LORA_ADAPTER_SET_H

#include "tools/lm/anelm.h"
#include "tools/lm/inference/session.h"
#include "tools/lm/lora/adapter.h"

enum { LORA_DEFAULT_MAX_RANK = 16 };

/* The name that selects the base model. */
#define LORA_OFF ANELM_NO_ADAPTER

struct lora_adapter_set;

struct lora_adapter_set_options {
    /* Each is a folder or a hub name, which its last part then names; or NAME=FOLDER. */
    const char *const *adapters;
    size_t adapter_count;
    double scale; /* Multiplies every adapter's own. */
    /* 0 is LORA_DEFAULT_MAX_RANK, doubled until the adapters above fit. With none of those either,
     * the adapter set takes no adapters and adds nothing to the graph. */
    int64_t max_rank;
};

/* Reads and checks the adapters. Keeps `model`. NULL on failure. */
struct lora_adapter_set *lora_adapter_set_create(const struct lm_model *model,
                                                 const struct lora_adapter_set_options *options,
                                                 struct ir_error *err);

/* Before its session closes. Takes NULL. */
void lora_adapter_set_destroy(struct lora_adapter_set *set);

/* Sets the params in a session's options. They live as long as the adapter set. */
void lora_adapter_set_params(const struct lora_adapter_set *set,
                             struct lm_session_options *options);

/* Moves the adapters to the session's device, and selects the first. Keeps `session`. */
bool lora_adapter_set_attach(struct lora_adapter_set *set, struct lm_session *session,
                             struct ir_error *err);

/* Puts a copy of an adapter on the device, after lora_adapter_set_attach. It is not selected. */
bool lora_adapter_set_add(struct lora_adapter_set *set, const char *name,
                          const struct lora_adapter *adapter, struct ir_error *err);

/* Switches to LORA_OFF, to an adapter by name, or to one that is spelt as in the options, which is
 * loaded first. A change rewinds the session to 0, since its cache is then stale. After a failure
 * the session is as it was. */
bool lora_adapter_set_select(struct lora_adapter_set *set, const char *name, struct ir_error *err);

/* Fails, listing the choices, unless an adapter has this name. Looks at no file. */
bool lora_adapter_set_check_name(const struct lora_adapter_set *set, const char *name,
                                 struct ir_error *err);

const char *lora_adapter_set_selected(const struct lora_adapter_set *set);
int64_t lora_adapter_set_max_rank(const struct lora_adapter_set *set);

/* The names that can be selected, LORA_OFF first. NULL past the last. */
const char *lora_adapter_set_name(const struct lora_adapter_set *set, size_t index);

#endif
