/* Each field is taken out of the object as it is read. One that is left at the end would have
 * changed the answer in some way that we do not offer, so it is refused. */
#include "tools/anelm/serve/request.h"

#include "tools/anelm/serve/messages.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_STOPS 64
#define DEFAULT_COMPLETION_TOKENS 16 /* As OpenAI has it. A chat has no limit. */

struct reader {
    json_t *fields, *taken;
    struct completion_request *out;
    struct refusal *refusal;
};

/* Clients send null for a field that they leave unset. */
static json_t *take(struct reader *r, const char *name)
{
    json_t *value = json_object_get(r->fields, name);
    if (!value || json_array_append(r->taken, value) != 0)
        return NULL;
    json_object_del(r->fields, name);
    return json_is_null(value) ? NULL : value;
}

static bool refuse_type(struct reader *r, const char *name, const char *wanted)
{
    return refuse_field(r->refusal, "invalid_type", name, "must be %s", wanted);
}

static bool take_bool(struct reader *r, const char *name, bool *out)
{
    const json_t *value = take(r, name);
    if (value)
        *out = json_is_true(value);
    return !value || json_is_boolean(value) || refuse_type(r, name, "true or false");
}

static bool take_real(struct reader *r, const char *name, double min, double max, double *out)
{
    const json_t *value = take(r, name);
    if (value)
        *out = json_number_value(value);
    return !value || (json_is_number(value) && *out >= min && *out <= max) ||
           refuse_field(r->refusal, "invalid_value", name, "must be a number from %g to %g", min,
                        max);
}

static bool take_int(struct reader *r, const char *name, int64_t min, int64_t max, int64_t *out)
{
    const json_t *value = take(r, name);
    if (value)
        *out = json_integer_value(value);
    return !value || (json_is_integer(value) && *out >= min && *out <= max) ||
           refuse_field(r->refusal, "invalid_value", name,
                        "must be an integer from %" PRId64 " to %" PRId64, min, max);
}

static bool read_sampling(struct reader *r)
{
    struct anelm_sampling *s = &r->out->generation.sampling;
    bool has_temperature = json_is_number(json_object_get(r->fields, "temperature"));
    bool has_seed = json_is_integer(json_object_get(r->fields, "seed"));
    struct anelm_sampling usual = *s;
    if (!take_real(r, "temperature", 0, 2, &s->temperature) ||
        !take_real(r, "top_p", 0, 1, &s->top_p) || !take_real(r, "min_p", 0, 1, &s->min_p) ||
        !take_int(r, "top_k", -1, INT32_MAX, &s->top_k) ||
        !take_real(r, "presence_penalty", -2, 2, &s->presence_penalty) ||
        !take_real(r, "frequency_penalty", -2, 2, &s->frequency_penalty) ||
        !take_real(r, "repetition_penalty", 0.01, 100, &s->repeat_penalty) ||
        !take_real(r, "repeat_penalty", 0.01, 100, &s->repeat_penalty) ||
        !take_int(r, "seed", INT64_MIN, INT64_MAX, &s->seed))
        return false;
    s->seed = has_seed ? s->seed & INT64_MAX : -1;
    s->top_k = s->top_k < 0 ? 0 : s->top_k;
    bool narrows = s->top_k != usual.top_k || s->top_p != usual.top_p || s->min_p != usual.min_p;
    if (!has_temperature && narrows && s->temperature == 0)
        s->temperature = 1;
    if (s->top_p == 0)
        s->top_p = 1, s->top_k = 1;
    return true;
}

static bool read_stops(struct reader *r)
{
    const json_t *given = take(r, "stop");
    size_t count = json_is_array(given) ? json_array_size(given) : given != NULL;
    const char **stops = ir_arena_array(&r->out->arena, MAX_STOPS, sizeof *stops);
    for (size_t i = 0; stops && i < count; i++) {
        const char *stop =
            json_string_value(json_is_array(given) ? json_array_get(given, i) : given);
        if (!stop || !*stop || i == MAX_STOPS)
            return refuse_type(r, "stop", "a string that is not empty, or a list of up to 64");
        stops[i] = ir_arena_strdup(&r->out->arena, stop);
    }
    r->out->generation.stops = stops;
    r->out->generation.stop_count = count;
    return true;
}

static bool read_logprobs(struct reader *r)
{
    struct anelm_request *generation = &r->out->generation;
    int64_t top = -1;
    if (!take_int(r, r->out->is_chat ? "top_logprobs" : "logprobs", 0, ANELM_MAX_TOP_LOGPROBS,
                  &top))
        return false;
    generation->top_logprobs = top < 0 ? 0 : (int)top;
    generation->logprobs = !r->out->is_chat && top >= 0;
    return take_bool(r, "logprobs", &generation->logprobs) &&
           (top <= 0 || generation->logprobs ||
            refuse_field(r->refusal, "invalid_value", "top_logprobs",
                         "needs 'logprobs' to be true"));
}

static bool read_streaming(struct reader *r)
{
    const json_t *options = take(r, "stream_options");
    r->out->streams_usage = json_is_true(json_object_get(options, "include_usage"));
    return take_bool(r, "stream", &r->out->streams) &&
           (!options || json_is_object(options) || refuse_type(r, "stream_options", "an object"));
}

static const char *keep_json(struct reader *r, const json_t *value)
{
    size_t size_bytes = value ? json_dumpb(value, NULL, 0, JSON_COMPACT) : 0;
    char *text = value ? ir_arena_alloc(&r->out->arena, size_bytes + 1) : NULL;
    if (text)
        json_dumpb(value, text, size_bytes, JSON_COMPACT);
    return text;
}

static bool read_conversation(struct reader *r)
{
    json_t *messages = take(r, "messages");
    const json_t *tools = take(r, "tools"), *variables = take(r, "chat_template_kwargs");
    const char *choice = json_string_value(json_object_get(r->fields, "tool_choice"));
    if (!messages_adapt(messages, r->refusal))
        return false;
    if (tools && !json_is_array(tools))
        return refuse_type(r, "tools", "a list");
    if (variables && !json_is_object(variables))
        return refuse_type(r, "chat_template_kwargs", "an object");
    bool hides_tools = choice && strcmp(choice, "none") == 0 && take(r, "tool_choice");
    struct anelm_prompt *prompt = &r->out->generation.prompt;
    prompt->messages_json = keep_json(r, messages);
    prompt->tools_json = hides_tools || !json_array_size(tools) ? NULL : keep_json(r, tools);
    prompt->variables_json = keep_json(r, variables);
    return take_int(r, "max_completion_tokens", 0, INT64_MAX, &r->out->generation.max_tokens);
}

static bool read_prompt(struct reader *r)
{
    struct anelm_prompt *out = &r->out->generation.prompt;
    const json_t *prompt = take(r, "prompt");
    if (json_array_size(prompt) == 1 && !json_is_integer(json_array_get(prompt, 0)))
        prompt = json_array_get(prompt, 0);
    if (json_is_string(prompt)) {
        out->text = ir_arena_strdup(&r->out->arena, json_string_value(prompt));
        return true;
    }
    size_t count = json_array_size(prompt);
    int32_t *tokens = ir_arena_array(&r->out->arena, count + 1, sizeof *tokens);
    for (; tokens && out->token_count < count; out->token_count++) {
        const json_t *id = json_array_get(prompt, out->token_count);
        if (!json_is_integer(id) || json_integer_value(id) < 0 ||
            json_integer_value(id) > INT32_MAX)
            break;
        tokens[out->token_count] = (int32_t)json_integer_value(id);
    }
    out->tokens = tokens;
    return (count > 0 && out->token_count == count) ||
           refuse_type(r, "prompt", "one string, or one list of token ids");
}

/* A field that is left may stay if it cannot bear on the answer, or has a value that does not. */
static bool is_harmless(const char *name, const json_t *value)
{
    /* clang-format off */
    static const struct {
        const char *name, *neutral; /* As JSON; NULL for any value. */
    } fields[] = {
        {"user", NULL}, {"metadata", NULL}, {"store", NULL}, {"service_tier", NULL},
        {"safety_identifier", NULL}, {"prompt_cache_key", NULL}, {"prompt_cache_retention", NULL},
        {"parallel_tool_calls", NULL}, {"prediction", NULL},
        {"n", "1"}, {"best_of", "1"}, {"echo", "false"}, {"suffix", "\"\""}, {"logit_bias", "{}"},
        {"tool_choice", "\"auto\""}, {"functions", "[]"}, {"modalities", "[\"text\"]"},
        {"response_format", "{\"type\": \"text\"}"},
    };
    /* clang-format on */
    for (size_t i = 0; i < IR_COUNT_OF(fields) && !json_is_null(value); i++) {
        if (strcmp(name, fields[i].name) != 0)
            continue;
        json_t *neutral =
            fields[i].neutral ? json_loads(fields[i].neutral, JSON_DECODE_ANY, NULL) : NULL;
        bool harmless = !fields[i].neutral || json_equal(value, neutral);
        json_decref(neutral);
        return harmless;
    }
    return json_is_null(value);
}

static bool check_rest(struct reader *r)
{
    const char *name;
    json_t *value;
    json_object_foreach(r->fields, name, value) if (!is_harmless(name, value)) return refuse_field(
        r->refusal, "unsupported_parameter", name,
        "is not supported with this value, and could change the answer");
    return true;
}

const struct served_model *catalog_find(const struct catalog *catalog, const char *id,
                                        struct refusal *refusal)
{
    for (size_t i = 0; i < catalog->count; i++)
        if (strcmp(catalog->models[i].id, id) == 0)
            return &catalog->models[i];
    struct ir_text ids = {0};
    for (size_t i = 0; i < catalog->count; i++)
        ir_text_printf(&ids, "%s'%s'", i ? ", " : "", catalog->models[i].id);
    refuse(refusal, 404, "model_not_found", "there is no model '%.200s'; this server has %s", id,
           ir_text_string(&ids));
    strcpy(refusal->param, "model");
    ir_text_fini(&ids);
    return NULL;
}

static bool read_fields(struct reader *r, const struct catalog *catalog)
{
    struct completion_request *out = r->out;
    const json_t *id = take(r, "model");
    if (id && !json_is_string(id))
        return refuse_type(r, "model", "a string");
    out->model = id ? catalog_find(catalog, json_string_value(id), r->refusal) : catalog->models;
    if (!out->model)
        return false;
    out->generation.adapter = out->model->adapter;
    out->generation.sampling = catalog->sampling;
    if (!out->is_chat)
        out->generation.max_tokens = DEFAULT_COMPLETION_TOKENS;
    return take_int(r, "max_tokens", 0, INT64_MAX, &out->generation.max_tokens) &&
           (out->is_chat ? read_conversation(r) : read_prompt(r)) && read_sampling(r) &&
           read_stops(r) && read_logprobs(r) && read_streaming(r) &&
           take_bool(r, "ignore_eos", &out->generation.ignore_eos) && check_rest(r) &&
           (!out->arena.failed || refuse(r->refusal, 500, NULL, "out of memory"));
}

bool request_read(struct completion_request *out, bool is_chat, const struct catalog *catalog,
                  const char *body, size_t size_bytes, struct refusal *refusal)
{
    *out = (struct completion_request){is_chat, .generation = anelm_default_request()};
    json_error_t error;
    struct reader r = {json_loadb(body, size_bytes, JSON_REJECT_DUPLICATES, &error), json_array(),
                       out, refusal};
    bool ok = false;
    if (!r.fields)
        refuse(refusal, 400, "invalid_json", "the body is not JSON: line %d, column %d: %s",
               error.line, error.column, error.text);
    else if (!json_is_object(r.fields))
        refuse(refusal, 400, "invalid_json", "the body must be a JSON object");
    else
        ok = read_fields(&r, catalog);
    json_decref(r.fields);
    json_decref(r.taken);
    return ok;
}

void request_fini(struct completion_request *request)
{
    ir_arena_fini(&request->arena);
}
