/* For each family, the way from config.json to the params of its source. A setting that is left
 * out has the value that transformers gives it. */
#include "tools/lm/model/config.h"

#include "ir/format/json.h"

#include <inttypes.h>

static void read_activation(struct lm_config_reader *r, const char *key, const char *fallback)
{
    static const struct {
        const char *theirs, *ours;
    } names[] = {
        {"silu", "silu"},           {"swish", "silu"},
        {"relu", "relu"},           {"gelu", "gelu"},
        {"gelu_python", "gelu"},    {"gelu_new", "gelu_tanh"},
        {"gelu_fast", "gelu_tanh"}, {"gelu_pytorch_tanh", "gelu_tanh"},
    };
    const char *name = config_string(r, key, fallback);
    for (size_t i = 0; i < IR_COUNT_OF(names); i++) {
        if (strcmp(name, names[i].theirs) == 0) {
            config_define_string(r, "ACTIVATION", names[i].ours);
            return;
        }
    }
    config_refuse(r, key, "silu, relu, gelu, gelu_new, gelu_fast and gelu_pytorch_tanh");
}

static void require_multiple(struct lm_config_reader *r, const char *key, int64_t size,
                             const char *unit_key, int64_t unit)
{
    if (size % unit)
        config_fail(r, "%s (%" PRId64 ") must be a multiple of %s (%" PRId64 ")", key, size,
                    unit_key, unit);
}

/* GPT-2's sizes also go by the names that other families use. */
static int64_t gpt2_size(struct lm_config_reader *r, const char *key, const char *common_key,
                         int64_t fallback)
{
    return config_size(r, common_key, config_size(r, key, fallback));
}

static void read_gpt2(struct lm_config_reader *r)
{
    struct lm_model *m = r->model;
    m->vocabulary = config_size(r, "vocab_size", 50257);
    m->dim = gpt2_size(r, "n_embd", "hidden_size", 768);
    m->hidden = config_size(r, "n_inner", 4 * m->dim);
    m->layers = gpt2_size(r, "n_layer", "num_hidden_layers", 12);
    m->heads = m->kv_heads = gpt2_size(r, "n_head", "num_attention_heads", 12);
    m->head_size = m->dim / m->heads;
    m->context_limit = gpt2_size(r, "n_positions", "max_position_embeddings", 1024);
    m->tied = config_flag(r, "tie_word_embeddings", true);
    require_multiple(r, "n_embd", m->dim, "n_head", m->heads);

    read_activation(r, "activation_function", "gelu_new");
    config_define(r, "POSITIONS", (double)m->context_limit);
    config_define(r, "EPSILON", config_positive(r, "layer_norm_epsilon", 1e-5));
    config_define(r, "SCALE_BY_SIZE", config_flag(r, "scale_attn_weights", true));
    config_define(r, "SCALE_BY_LAYER", config_flag(r, "scale_attn_by_inverse_layer_idx", false));

    config_add_projection(r, "attn.c_attn", m->dim, 3 * m->dim);
    config_add_projection(r, "attn.c_proj", m->dim, m->dim);
    config_add_projection(r, "mlp.c_fc", m->dim, m->hidden);
    config_add_projection(r, "mlp.c_proj", m->hidden, m->dim);
}

static void refuse_partial_rotation(struct lm_config_reader *r)
{
    if (config_positive(r, "partial_rotary_factor", 1) != 1)
        config_refuse(r, "partial_rotary_factor", NULL);
}

static void read_rope_scaling(struct lm_config_reader *r)
{
    const char *type_key = config_find(r, "rope_type") ? "rope_type" : "type";
    const char *type = config_string(r, type_key, "default");
    config_define_string(r, "ROPE_SCALING", type);
    if (strcmp(type, "linear") == 0) {
        config_define(r, "ROPE_FACTOR", config_positive(r, "factor", CONFIG_REQUIRED));
    } else if (strcmp(type, "llama3") == 0) {
        double low = config_positive(r, "low_freq_factor", CONFIG_REQUIRED);
        double high = config_positive(r, "high_freq_factor", CONFIG_REQUIRED);
        if (high <= low)
            config_fail(r, "'high_freq_factor' must be above 'low_freq_factor'");
        config_define(r, "ROPE_FACTOR", config_positive(r, "factor", CONFIG_REQUIRED));
        config_define(r, "ROPE_LOW_TURNS", low);
        config_define(r, "ROPE_HIGH_TURNS", high);
        config_define(
            r, "ROPE_ORIGINAL_CONTEXT",
            (double)config_size(r, "original_max_position_embeddings", r->model->context_limit));
    } else if (strcmp(type, "default") != 0) {
        config_refuse(r, type_key, "default, linear and llama3");
    }
}

/* Before version 5, transformers wrote rope_theta and rope_scaling; now all is in one object. */
static void read_rope(struct lm_config_reader *r)
{
    refuse_partial_rotation(r);
    if (config_flag(r, "rope_interleaved", false))
        config_refuse(r, "rope_interleaved", NULL);
    double base = config_positive(r, "rope_theta", 10000);
    const char *key = config_find(r, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    struct lm_config_reader inner = {config_find(r, key), r->model, r->err, r->failed};
    if (inner.object && !json_is_object(inner.object))
        config_fail(&inner, "must be an object");
    if (config_find(&inner, "full_attention"))
        config_refuse(&inner, "full_attention", "one set of parameters for all layers");
    config_define(&inner, "ROPE_BASE", config_positive(&inner, "rope_theta", base));
    refuse_partial_rotation(&inner);
    read_rope_scaling(&inner);
    if (inner.failed && !r->failed)
        ir_error_prefix(r->err, "%s", key);
    r->failed = inner.failed;
}

/* `head_size` is the family's default, or 0 where the heads share out the channels. */
static void read_rotary(struct lm_config_reader *r, int64_t context_limit, int64_t head_size)
{
    struct lm_model *m = r->model;
    m->vocabulary = config_size(r, "vocab_size", CONFIG_REQUIRED);
    m->dim = config_size(r, "hidden_size", CONFIG_REQUIRED);
    m->hidden = config_size(r, "intermediate_size", CONFIG_REQUIRED);
    m->layers = config_size(r, "num_hidden_layers", CONFIG_REQUIRED);
    m->heads = config_size(r, "num_attention_heads", CONFIG_REQUIRED);
    m->kv_heads = config_size(r, "num_key_value_heads", m->heads);
    m->head_size = config_size(r, "head_dim", head_size ? head_size : m->dim / m->heads);
    m->context_limit = config_size(r, "max_position_embeddings", context_limit);
    m->tied = config_flag(r, "tie_word_embeddings", false);
    const json_t *padding = config_find(r, "pad_token_id");
    if (ir_json_is_index(padding, (size_t)m->vocabulary))
        m->padding_id = json_integer_value(padding);
    require_multiple(r, "num_attention_heads", m->heads, "num_key_value_heads", m->kv_heads);
    if (m->head_size % 2)
        config_fail(r, "rotary positions need an even head_dim, but it is %" PRId64, m->head_size);

    read_activation(r, "hidden_act", "silu");
    config_define(r, "EPSILON", config_positive(r, "rms_norm_eps", 1e-6));
    read_rope(r);

    config_add_projection(r, "self_attn.q_proj", m->dim, m->heads * m->head_size);
    config_add_projection(r, "self_attn.k_proj", m->dim, m->kv_heads * m->head_size);
    config_add_projection(r, "self_attn.v_proj", m->dim, m->kv_heads * m->head_size);
    config_add_projection(r, "self_attn.o_proj", m->heads * m->head_size, m->dim);
    config_add_projection(r, "mlp.gate_proj", m->dim, m->hidden);
    config_add_projection(r, "mlp.up_proj", m->dim, m->hidden);
    config_add_projection(r, "mlp.down_proj", m->hidden, m->dim);
}

static void read_llama(struct lm_config_reader *r)
{
    read_rotary(r, 2048, 0);
    config_define(r, "ATTENTION_BIAS", config_flag(r, "attention_bias", false));
    config_define(r, "MLP_BIAS", config_flag(r, "mlp_bias", false));
}

static void refuse_sliding_window(struct lm_config_reader *r)
{
    const json_t *first_sliding = config_find(r, "max_window_layers");
    if (config_flag(r, "use_sliding_window", false) &&
        json_number_value(first_sliding) < (double)r->model->layers)
        config_refuse(r, "use_sliding_window", NULL);
}

static void read_qwen2(struct lm_config_reader *r)
{
    read_rotary(r, 32768, 0);
    refuse_sliding_window(r);
}

static void read_qwen3(struct lm_config_reader *r)
{
    read_rotary(r, 32768, 128);
    refuse_sliding_window(r);
    config_define(r, "ATTENTION_BIAS", config_flag(r, "attention_bias", false));
}

#define ROTARY_NAMES "model", "model.layers", "model.embed_tokens.weight", NULL, false

static const struct lm_family families[] = {
    {"gpt2", "GPT2LMHeadModel", "transformer", "transformer.h", "transformer.wte.weight",
     "transformer.wpe.weight", true, read_gpt2},
    {"llama", "LlamaForCausalLM", ROTARY_NAMES, read_llama},
    {"qwen2", "Qwen2ForCausalLM", ROTARY_NAMES, read_qwen2},
    {"qwen3", "Qwen3ForCausalLM", ROTARY_NAMES, read_qwen3},
};

void config_read_family(struct lm_config_reader *r)
{
    const char *type = config_string(r, "model_type", NULL);
    if (!type) {
        config_fail(r, "'model_type' is missing");
        return;
    }
    struct ir_text known = {0};
    for (size_t i = 0; i < IR_COUNT_OF(families); i++) {
        if (strcmp(type, families[i].name) == 0)
            r->model->family = &families[i];
        ir_text_printf(&known, "%s%s", i ? ", " : "", families[i].name);
    }
    if (r->model->family)
        r->model->family->read_config(r);
    else
        config_refuse(r, "model_type", ir_text_string(&known));
    ir_text_fini(&known);
}
