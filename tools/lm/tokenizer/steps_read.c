/* The steps that each normalizer and pre-tokenizer comes to. */
#include "tools/lm/tokenizer/steps.h"

#include "tools/lm/tokenizer/component.h"

#include <utf8proc.h>

/* GPT-2's, which the type ByteLevel implies. */
#define BYTE_LEVEL_REGEX \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* What \w takes in Rust's regexes, which the type Whitespace uses. The symbols are circled letters.
 */
#define WORD                                                                 \
    "\\p{L}\\p{M}\\p{Nd}\\p{Nl}\\p{Pc}\\x{200c}\\x{200d}\\x{24b6}-\\x{24e9}" \
    "\\x{1f130}-\\x{1f149}\\x{1f150}-\\x{1f169}\\x{1f170}-\\x{1f189}"

enum { MAX_STEPS = 256 }; /* Each split takes a frame of the stack. */

struct reader {
    struct steps *steps;
    struct ir_arena *arena;
};

/* Takes over the step's pattern, and copies its text. A pattern that is needed and NULL has failed
 * to compile, and `err` says why. */
static bool add(struct reader *reader, struct step step, struct ir_error *err)
{
    if ((step.kind == STEP_SPLIT || step.kind == STEP_REPLACE) && !step.pattern)
        return false;
    step.text = ir_arena_strdup(reader->arena, step.text ? step.text : "");
    if (!step.text || !ir_vec_push(reader->steps, step)) {
        pattern_destroy(step.pattern);
        return ir_fail_memory(err);
    }
    return reader->steps->count <= MAX_STEPS ||
           ir_fail(err, "there are more than %d steps", MAX_STEPS);
}

static bool add_split(struct reader *reader, struct pattern *pattern, int behavior,
                      struct ir_error *err)
{
    return add(reader, (struct step){.kind = STEP_SPLIT, .options = behavior, .pattern = pattern},
               err);
}

static struct pattern *read_pattern(const json_t *json, struct ir_error *err)
{
    const json_t *pattern = json_object_get(json, "pattern");
    const char *regex = json_string_value(json_object_get(pattern, "Regex"));
    const char *string = json_string_value(json_object_get(pattern, "String"));
    if (regex)
        return pattern_from_regex(regex, err);
    if (string)
        return pattern_from_string(string, err);
    ir_error_set(err, "'pattern' must hold a 'String' or a 'Regex'");
    return NULL;
}

static bool read_behavior(const json_t *json, int *out, struct ir_error *err)
{
    static const char *const names[] = {"Removed",        "Isolated",   "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous", NULL};
    return ir_json_choice(json, "behavior", names, out, err);
}

/* Normalizers */

static bool read_normal_form(void *reader, const json_t *json, struct ir_error *err)
{
    const char *form = component_name(json);
    int options = UTF8PROC_STABLE | (strchr(form, 'C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                  (strchr(form, 'K') ? UTF8PROC_COMPAT : 0);
    return add(reader, (struct step){.kind = STEP_UNICODE, .options = options}, err);
}

static bool read_lowercase(void *reader, const json_t *json, struct ir_error *err)
{
    (void)json;
    return add(reader, (struct step){.kind = STEP_LOWERCASE}, err);
}

static bool read_strip(void *reader, const json_t *json, struct ir_error *err)
{
    return (!component_flag(json, "strip_left", false) ||
            add(reader, (struct step){.kind = STEP_STRIP_LEFT}, err)) &&
           (!component_flag(json, "strip_right", false) ||
            add(reader, (struct step){.kind = STEP_STRIP_RIGHT}, err));
}

static bool read_prepend(void *reader, const json_t *json, struct ir_error *err)
{
    struct step step = {.kind = STEP_PREPEND};
    return ir_json_string(json, "prepend", &step.text, err) && add(reader, step, err);
}

static bool read_replace(void *reader, const json_t *json, struct ir_error *err)
{
    struct step step = {.kind = STEP_REPLACE};
    if (!ir_json_string(json, "content", &step.text, err))
        return false;
    step.pattern = read_pattern(json, err);
    return add(reader, step, err);
}

bool steps_read_normalizer(struct steps *steps, const json_t *json, struct ir_arena *arena,
                           struct ir_error *err)
{
    static const struct component_type types[] = {
        {"NFC", read_normal_form},  {"NFD", read_normal_form},     {"NFKC", read_normal_form},
        {"NFKD", read_normal_form}, {"Lowercase", read_lowercase}, {"Strip", read_strip},
        {"Prepend", read_prepend},  {"Replace", read_replace},     {0},
    };
    return component_read(json, "normalizers", types, &(struct reader){steps, arena}, err);
}

/* Pre-tokenizers */

static bool read_byte_level(void *reader, const json_t *json, struct ir_error *err)
{
    return (!component_flag(json, "add_prefix_space", true) ||
            add(reader, (struct step){.kind = STEP_ENSURE_PREFIX, .text = " "}, err)) &&
           (!component_flag(json, "use_regex", true) ||
            add_split(reader, pattern_from_regex(BYTE_LEVEL_REGEX, err), SPLIT_ISOLATED, err)) &&
           add(reader, (struct step){.kind = STEP_SPELL_BYTES}, err);
}

static bool read_metaspace(void *reader, const json_t *json, struct ir_error *err)
{
    const char *mark;
    int scheme;
    if (!ir_json_string(json, "replacement", &mark, err) ||
        !component_prepend_scheme(json, &scheme, err))
        return false;
    struct step spaces = {
        .kind = STEP_REPLACE, .text = mark, .pattern = pattern_from_string(" ", err)};
    struct step prefix = {.kind = scheme == PREPEND_FIRST ? STEP_ENSURE_FIRST : STEP_ENSURE_PREFIX,
                          .text = mark};
    return add(reader, spaces, err) && (scheme == PREPEND_NEVER || add(reader, prefix, err)) &&
           (!component_flag(json, "split", true) ||
            add_split(reader, pattern_from_string(mark, err), SPLIT_WITH_NEXT, err));
}

static bool read_split(void *reader, const json_t *json, struct ir_error *err)
{
    struct step step = {.kind = STEP_SPLIT, .invert = component_flag(json, "invert", false)};
    if (!read_behavior(json, &step.options, err))
        return false;
    step.pattern = read_pattern(json, err);
    return add(reader, step, err);
}

static bool read_digits(void *reader, const json_t *json, struct ir_error *err)
{
    const char *regex = component_flag(json, "individual_digits", false) ? "\\p{N}" : "\\p{N}+";
    return add_split(reader, pattern_from_regex(regex, err), SPLIT_ISOLATED, err);
}

static bool read_punctuation(void *reader, const json_t *json, struct ir_error *err)
{
    int behavior = SPLIT_ISOLATED;
    return (!json_object_get(json, "behavior") || read_behavior(json, &behavior, err)) &&
           add_split(reader, pattern_from_regex("[\\p{P}$+<=>^`|~]", err), behavior, err);
}

static bool read_whitespace_split(void *reader, const json_t *json, struct ir_error *err)
{
    (void)json;
    return add_split(reader, pattern_from_regex("\\s+", err), SPLIT_REMOVED, err);
}

static bool read_whitespace(void *reader, const json_t *json, struct ir_error *err)
{
    return read_whitespace_split(reader, json, err) &&
           add_split(reader, pattern_from_regex("[" WORD "]+", err), SPLIT_ISOLATED, err);
}

bool steps_read_pre_tokenizer(struct steps *steps, const json_t *json, struct ir_arena *arena,
                              struct ir_error *err)
{
    static const struct component_type types[] = {
        {"ByteLevel", read_byte_level},
        {"Metaspace", read_metaspace},
        {"Split", read_split},
        {"Digits", read_digits},
        {"Punctuation", read_punctuation},
        {"Whitespace", read_whitespace},
        {"WhitespaceSplit", read_whitespace_split},
        {0},
    };
    return component_read(json, "pretokenizers", types, &(struct reader){steps, arena}, err);
}
