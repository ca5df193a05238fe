/* For each family, the way from config.json to the params of its source. A setting that is left
 * out has the value that transformers gives it. */
#include "tools/lm/model/positions.h"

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

    config_read_layer_types(r, 0, NULL);
    config_add_projection(r, "attn.c_attn", m->dim, 3 * m->dim);
    config_add_projection(r, "attn.c_proj", m->dim, m->dim);
    config_add_projection(r, "mlp.c_fc", m->dim, m->hidden);
    config_add_projection(r, "mlp.c_proj", m->hidden, m->dim);
}

/* What transformers takes for the settings that a family's config leaves out. */
struct rotary_defaults {
    int64_t context_limit;
    int64_t kv_heads, head_size; /* 0 is a key head for each head, and an even share of channels. */
    int64_t padding_id;
    double epsilon;
    bool tied;
};

static void read_rotary_sizes(struct lm_config_reader *r, struct rotary_defaults defaults)
{
    struct lm_model *m = r->model;
    m->is_rotary = true;
    m->vocabulary = config_size(r, "vocab_size", CONFIG_REQUIRED);
    m->dim = config_size(r, "hidden_size", CONFIG_REQUIRED);
    m->hidden = config_size(r, "intermediate_size", CONFIG_REQUIRED);
    m->layers = config_size(r, "num_hidden_layers", CONFIG_REQUIRED);
    m->heads = config_size(r, "num_attention_heads", CONFIG_REQUIRED);
    bool has_default = defaults.kv_heads && !config_has(r, "num_key_value_heads");
    m->kv_heads = config_size(r, "num_key_value_heads", has_default ? defaults.kv_heads : m->heads);
    m->head_size =
        config_size(r, "head_dim", defaults.head_size ? defaults.head_size : m->dim / m->heads);
    m->context_limit = config_size(r, "max_position_embeddings", defaults.context_limit);
    m->tied = config_flag(r, "tie_word_embeddings", defaults.tied);
    const json_t *padding = config_find(r, "pad_token_id");
    if (ir_json_is_index(padding, (size_t)m->vocabulary))
        m->padding_id = json_integer_value(padding);
    else if (!config_has(r, "pad_token_id"))
        m->padding_id = defaults.padding_id;
    require_multiple(r, "num_attention_heads", m->heads, "num_key_value_heads", m->kv_heads);
    if (m->head_size % 2)
        config_fail(r, "rotary positions need an even head_dim, but it is %" PRId64, m->head_size);
    config_define(r, "EPSILON", config_positive(r, "rms_norm_eps", defaults.epsilon));
}

static void add_llama_projections(struct lm_config_reader *r)
{
    const struct lm_model *m = r->model;
    config_add_projection(r, "self_attn.q_proj", m->dim, m->heads * m->head_size);
    config_add_sibling(r, "self_attn.k_proj", m->kv_heads * m->head_size);
    config_add_sibling(r, "self_attn.v_proj", m->kv_heads * m->head_size);
    config_add_projection(r, "self_attn.o_proj", m->heads * m->head_size, m->dim);
    config_add_projection(r, "mlp.gate_proj", m->dim, m->hidden);
    config_add_sibling(r, "mlp.up_proj", m->hidden);
    config_add_projection(r, "mlp.down_proj", m->hidden, m->dim);
}

static void read_like_llama(struct lm_config_reader *r, struct rotary_defaults defaults,
                            double rope_base)
{
    read_rotary_sizes(r, defaults);
    read_activation(r, "hidden_act", "silu");
    config_read_rope(r, (struct rope_dialect){.base = rope_base});
    add_llama_projections(r);
}

static void read_biases(struct lm_config_reader *r)
{
    config_define(r, "ATTENTION_BIAS", config_flag(r, "attention_bias", false));
    config_define(r, "MLP_BIAS", config_flag(r, "mlp_bias", false));
}

static void read_llama(struct lm_config_reader *r)
{
    read_like_llama(r, (struct rotary_defaults){2048, .padding_id = -1, .epsilon = 1e-6}, 1e4);
    read_biases(r);
    config_read_layer_types(r, 0, NULL);
}

static bool always(struct lm_config_reader *r, int64_t layer)
{
    (void)r, (void)layer;
    return true;
}

/* Where every layer slides, or none does, whatever layer_types says. */
static void read_one_window(struct lm_config_reader *r, int64_t fallback)
{
    if (config_find(r, "layer_types"))
        config_refuse(r, "layer_types", "one sliding_window for all of this family's layers");
    config_read_layer_types(r, config_window(r, fallback), always);
}

static void read_mistral(struct lm_config_reader *r)
{
    read_like_llama(r, (struct rotary_defaults){131072, 8, .padding_id = -1, .epsilon = 1e-6}, 1e4);
    read_one_window(r, 4096);
}

static bool qwen_slides(struct lm_config_reader *r, int64_t layer)
{
    const json_t *first = config_find(r, "max_window_layers");
    return (double)layer >= (first ? json_number_value(first) : 28);
}

static void read_qwen(struct lm_config_reader *r, int64_t head_size)
{
    read_like_llama(r, (struct rotary_defaults){32768, 0, head_size, -1, 1e-6, false}, 1e4);
    bool slides = config_flag(r, "use_sliding_window", false);
    config_read_layer_types(r, slides ? config_window(r, 4096) : 0, qwen_slides);
}

static void read_qwen2(struct lm_config_reader *r)
{
    read_qwen(r, 0);
}

static void read_qwen3(struct lm_config_reader *r)
{
    read_qwen(r, 128);
    config_define(r, "ATTENTION_BIAS", config_flag(r, "attention_bias", false));
}

/* Despite its name, no_rope_layers has a 1 for each layer that rotates. */
static bool smollm3_rotates(struct lm_config_reader *r, int64_t layer)
{
    const json_t *list = config_find(r, "no_rope_layers");
    const json_t *item = json_array_get(list, (size_t)layer);
    if (!list)
        return (layer + 1) % config_size(r, "no_rope_layer_interval", 4) != 0;
    if (!json_is_integer(item) && !json_is_boolean(item))
        config_fail(r, "'no_rope_layers' must have a 0 or a 1 for each layer");
    return json_is_true(item) || json_integer_value(item) != 0;
}

static bool smollm3_slides(struct lm_config_reader *r, int64_t layer)
{
    return config_flag(r, "use_sliding_window", false) && !smollm3_rotates(r, layer);
}

static void read_smollm3(struct lm_config_reader *r)
{
    read_like_llama(r, (struct rotary_defaults){32768, 4, 0, 128004, 1e-6, true}, 2e6);
    read_biases(r);
    config_define_by_layer(r, "ROTATING_LAYERS", smollm3_rotates);
    config_read_layer_types(r, config_window(r, 0), smollm3_slides);
}

static void read_phi3(struct lm_config_reader *r)
{
    const struct lm_model *m = r->model;
    read_rotary_sizes(r, (struct rotary_defaults){4096, .padding_id = 32000, .epsilon = 1e-5});
    read_activation(r, "hidden_act", "silu");
    config_read_rope(r, (struct rope_dialect){.base = 1e4, .is_phi3 = true});
    read_one_window(r, 0);
    config_add_projection(r, "self_attn.qkv_proj", m->dim,
                          (m->heads + 2 * m->kv_heads) * m->head_size);
    config_add_projection(r, "self_attn.o_proj", m->heads * m->head_size, m->dim);
    config_add_projection(r, "mlp.gate_up_proj", m->dim, 2 * m->hidden);
    config_add_projection(r, "mlp.down_proj", m->hidden, m->dim);
}

static bool gemma3_slides(struct lm_config_reader *r, int64_t layer)
{
    return (layer + 1) % config_size(r, "sliding_window_pattern", 6) != 0;
}

static void read_gemma3(struct lm_config_reader *r)
{
    static const char *const refused[] = {"attn_logit_softcapping", "final_logit_softcapping",
                                          "use_bidirectional_attention"};
    for (size_t i = 0; i < IR_COUNT_OF(refused); i++) {
        if (config_find(r, refused[i]) && !json_is_false(config_find(r, refused[i])))
            config_refuse(r, refused[i], NULL);
    }
    read_rotary_sizes(r, (struct rotary_defaults){131072, 4, 256, 0, 1e-6, true});
    read_activation(r, "hidden_activation", "gelu_pytorch_tanh");
    config_define(r, "ATTENTION_BIAS", config_flag(r, "attention_bias", false));
    config_define(r, "QUERY_DIVISOR", config_positive(r, "query_pre_attn_scalar", 256));
    config_read_rope(r, (struct rope_dialect){.base = 1e6, .sliding_base = 1e4});
    int64_t window = config_window(r, 4096);
    if (!window)
        config_fail(r, "'sliding_window' cannot be null");
    config_read_layer_types(r, window, gemma3_slides);
    add_llama_projections(r);
}

#define ROTARY_NAMES "model", "model.layers", "model.embed_tokens.weight", false

static const struct lm_family families[] = {
    {"gemma3_text", "Gemma3ForCausalLM", ROTARY_NAMES, read_gemma3},
    {"gpt2", "GPT2LMHeadModel", "transformer", "transformer.h", "transformer.wte.weight", true,
     read_gpt2},
    {"llama", "LlamaForCausalLM", ROTARY_NAMES, read_llama},
    {"mistral", "MistralForCausalLM", ROTARY_NAMES, read_mistral},
    {"phi3", "Phi3ForCausalLM", ROTARY_NAMES, read_phi3},
    {"qwen2", "Qwen2ForCausalLM", ROTARY_NAMES, read_qwen2},
    {"qwen3", "Qwen3ForCausalLM", ROTARY_NAMES, read_qwen3},
    {"smollm3", "SmolLM3ForCausalLM", ROTARY_NAMES, read_smollm3},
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
