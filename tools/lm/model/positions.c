#include "tools/lm/model/positions.h"

#include <inttypes.h>
#include <math.h>

/* RoPE */

struct rope {
    struct lm_config_reader r; /* Of the object that holds RoPE's settings. */
    int64_t pairs, original_context;
};

static void read_linear(struct rope *rope)
{
    config_define(&rope->r, "ROPE_FACTOR", config_positive(&rope->r, "factor", CONFIG_REQUIRED));
}

static void read_llama3(struct rope *rope)
{
    struct lm_config_reader *r = &rope->r;
    double low = config_positive(r, "low_freq_factor", CONFIG_REQUIRED);
    double high = config_positive(r, "high_freq_factor", CONFIG_REQUIRED);
    if (high <= low)
        config_fail(r, "'high_freq_factor' must be above 'low_freq_factor'");
    read_linear(rope);
    config_define(r, "ROPE_LOW_TURNS", low);
    config_define(r, "ROPE_HIGH_TURNS", high);
}

static double read_stretch(struct rope *rope)
{
    double implied = (double)rope->r.model->context_limit / (double)rope->original_context;
    return config_positive(&rope->r, "factor", implied);
}

static double yarn_amplitude(double factor, double weight)
{
    return factor <= 1 ? 1 : 0.1 * weight * log(factor) + 1;
}

/* A config may give YaRN's factor and leave max_position_embeddings as it was, as Qwen's advise. */
static void read_yarn(struct rope *rope)
{
    struct lm_config_reader *r = &rope->r;
    double factor = read_stretch(rope);
    double above = json_number_value(config_find(r, "mscale"));
    double below = json_number_value(config_find(r, "mscale_all_dim"));
    double amplitude = above != 0 && below != 0
                           ? yarn_amplitude(factor, above) / yarn_amplitude(factor, below)
                           : yarn_amplitude(factor, 1);
    config_define(r, "ROPE_FACTOR", factor);
    config_define(r, "ROPE_AMPLITUDE", config_positive(r, "attention_factor", amplitude));
    config_define(r, "ROPE_HIGH_TURNS", config_positive(r, "beta_fast", 32));
    config_define(r, "ROPE_LOW_TURNS", config_positive(r, "beta_slow", 1));
    config_define(r, "ROPE_TRUNCATE", config_flag(r, "truncate", true));
    double reach = fmin(factor * (double)rope->original_context, CONFIG_MAX_SIZE);
    r->model->context_limit = (int64_t)fmax((double)r->model->context_limit, reach);
}

/* Past the original context every position would turn by long_factor instead, the cached keys'
 * too. So the model ends there. */
static void read_longrope(struct rope *rope)
{
    struct lm_config_reader *r = &rope->r;
    const json_t *factors = config_find(r, "short_factor");
    bool fits = json_array_size(factors) == (size_t)rope->pairs;
    for (size_t i = 0; i < json_array_size(factors); i++)
        fits &= json_number_value(json_array_get(factors, i)) > 0;
    char *list = fits ? json_dumps(factors, JSON_COMPACT) : NULL;
    if (list)
        config_define_string(r, "ROPE_PAIR_FACTORS", list);
    else
        config_fail(r, "'short_factor' must be %" PRId64 " numbers above 0", rope->pairs);
    free(list);

    double factor = read_stretch(rope);
    double amplitude =
        factor <= 1 ? 1 : sqrt(1 + log(factor) / log((double)rope->original_context));
    config_define(r, "ROPE_AMPLITUDE", config_positive(r, "attention_factor", amplitude));
    if (rope->original_context < r->model->context_limit)
        r->model->context_limit = rope->original_context;
}

static const char *type_key(const struct lm_config_reader *r)
{
    return config_find(r, "rope_type") ? "rope_type" : "type";
}

static void read_scaling(struct rope *rope, bool is_phi3)
{
    static const struct {
        const char *type;
        void (*read)(struct rope *rope);
    } scalings[] = {{"linear", read_linear},
                    {"llama3", read_llama3},
                    {"yarn", read_yarn},
                    {"longrope", read_longrope}};
    struct lm_config_reader *r = &rope->r;
    const char *type = config_string(r, type_key(r), "default");
    if (is_phi3 && (strcmp(type, "su") == 0 || strcmp(type, "yarn") == 0))
        type = "longrope";
    config_define_string(r, "ROPE_SCALING", type);
    config_define(r, "ROPE_ORIGINAL_CONTEXT", (double)rope->original_context);
    for (size_t i = 0; i < IR_COUNT_OF(scalings); i++) {
        if (strcmp(type, scalings[i].type) == 0) {
            scalings[i].read(rope);
            return;
        }
    }
    if (strcmp(type, "default") != 0)
        config_refuse(r, type_key(r), "default, linear, llama3, yarn and longrope");
}

/* A reader of a member that is an object, or is absent. */
static struct lm_config_reader enter(const struct lm_config_reader *r, const json_t *member)
{
    struct lm_config_reader inner = {member, r->model, r->err, r->failed};
    if (member && !json_is_object(member))
        config_fail(&inner, "must be an object");
    return inner;
}

static void leave(struct lm_config_reader *r, const struct lm_config_reader *inner, const char *key)
{
    if (inner->failed && !r->failed)
        ir_error_prefix(r->err, "%s", key);
    r->failed |= inner->failed;
}

static void read_sliding_rope(struct lm_config_reader *r, double fallback)
{
    double base = config_positive(r, "rope_local_base_freq", fallback);
    struct lm_config_reader inner =
        enter(r, json_object_get(config_find(r, "rope_parameters"), "sliding_attention"));
    if (strcmp(config_string(&inner, type_key(&inner), "default"), "default") != 0)
        config_refuse(&inner, type_key(&inner), "default");
    config_define(&inner, "SLIDING_ROPE_BASE", config_positive(&inner, "rope_theta", base));
    leave(r, &inner, "rope_parameters: sliding_attention");
}

static double read_rotating_share(struct lm_config_reader *r, double fallback, bool may_be_partial)
{
    double share = config_positive(r, "partial_rotary_factor", fallback);
    if (share > 1 || (share < 1 && !may_be_partial))
        config_refuse(r, "partial_rotary_factor", NULL);
    return fmin(share, 1);
}

/* Before version 5, transformers wrote rope_theta and rope_scaling; now all is in one object. */
void config_read_rope(struct lm_config_reader *r, struct rope_dialect dialect)
{
    static const char original[] = "original_max_position_embeddings";
    if (config_flag(r, "rope_interleaved", false))
        config_refuse(r, "rope_interleaved", NULL);
    if (dialect.sliding_base > 0)
        read_sliding_rope(r, dialect.sliding_base);
    double share = read_rotating_share(r, 1, dialect.is_phi3);
    double base = config_positive(r, "rope_theta", dialect.base);
    int64_t outer_original = config_size(r, original, dialect.is_phi3 ? 4096 : -1);

    bool is_old = config_find(r, "rope_scaling") != NULL;
    const char *key = is_old ? "rope_scaling" : "rope_parameters";
    const json_t *settings = config_find(r, key),
                 *full = json_object_get(settings, "full_attention");
    struct rope rope = {.r = enter(r, dialect.sliding_base > 0 && !is_old ? full : settings)};
    if (config_find(&rope.r, "full_attention"))
        config_refuse(&rope.r, "full_attention", "one set of parameters for all layers");
    share = read_rotating_share(&rope.r, share, dialect.is_phi3);
    int64_t channels = (int64_t)((double)r->model->head_size * share);
    if (!channels || channels % 2)
        config_fail(&rope.r, "%" PRId64 " channels of a head cannot rotate in pairs", channels);
    rope.pairs = channels / 2;
    rope.original_context = outer_original > 0
                                ? outer_original
                                : config_size(&rope.r, original, r->model->context_limit);
    config_define(&rope.r, "ROPE_PAIRS", (double)rope.pairs);
    config_define(&rope.r, "ROPE_BASE", config_positive(&rope.r, "rope_theta", base));
    read_scaling(&rope, dialect.is_phi3);
    leave(r, &rope.r, key);
}

/* Windows */

int64_t config_window(struct lm_config_reader *r, int64_t fallback)
{
    if (!config_has(r, "sliding_window"))
        return fallback;
    return config_find(r, "sliding_window") ? config_size(r, "sliding_window", CONFIG_REQUIRED) : 0;
}

static bool is_listed_as_sliding(struct lm_config_reader *r, int64_t layer)
{
    const json_t *item = json_array_get(config_find(r, "layer_types"), (size_t)layer);
    const char *type = json_string_value(item);
    if (!type)
        config_fail(r, "'layer_types' must have a string for each layer");
    else if (strcmp(type, "sliding_attention") == 0)
        return true;
    else if (strcmp(type, "full_attention") != 0)
        config_fail(r,
                    "layer_types \"%s\" is not implemented; anelm takes full_attention and "
                    "sliding_attention",
                    type);
    return false;
}

void config_read_layer_types(struct lm_config_reader *r, int64_t window, config_layer_test *slides)
{
    const json_t *types = config_find(r, "layer_types");
    if (window) {
        config_define(r, "WINDOW", (double)window);
        config_define_by_layer(r, "SLIDING_LAYERS", types ? is_listed_as_sliding : slides);
    }
    for (size_t i = 0; !window && i < json_array_size(types); i++) {
        if (is_listed_as_sliding(r, (int64_t)i))
            config_fail(r,
                        "layer_types has \"sliding_attention\", but no sliding window is in use");
    }
}
