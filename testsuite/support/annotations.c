/* Reads the VALUES and EXPECT comments of a GIR test. */
#include "testsuite/support/annotations.h"

#include "ir/eval/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const keywords[] = {"// VALUES ", "// EXPECT ", "// EXPECT-SIM "};

static bool read_numbers(struct annotation *annotation, char *at, struct ir_error *err)
{
    if (strncmp(at, "normal ", 7) == 0) {
        annotation->deviation = strtod(at + 7, NULL);
        return annotation->deviation > 0 || ir_fail(err, "expected a deviation in '%s'", at);
    }
    for (char *end; *(at += strspn(at, " ,\r")); at = end) {
        double number = strtod(at, &end);
        if (end == at)
            return ir_fail(err, "expected a number at '%s'", at);
        for (long count = *end == '*' ? strtol(end + 1, &end, 10) : 1; count > 0; count--)
            if (!ir_vec_push(&annotation->numbers, number))
                return ir_fail_memory(err);
    }
    return annotation->numbers.count || ir_fail(err, "'%s' has no numbers", annotation->name);
}

static bool read_line(struct annotations *out, char *line, struct ir_error *err)
{
    for (size_t kind = 0; kind < IR_COUNT_OF(keywords); kind++) {
        char *name = strstr(line, keywords[kind]);
        if (!name)
            continue;
        name += strlen(keywords[kind]);
        char *equals = strstr(name, " = ");
        if (!equals)
            return ir_fail(err, "expected NAME = NUMBERS in '%s'", line);
        *equals = '\0';
        if (!ir_vec_push(&out->list, (struct annotation){(enum annotation_kind)kind, .name = name}))
            return ir_fail_memory(err);
        return read_numbers(&out->list.items[out->list.count - 1], equals + 3, err);
    }
    return true;
}

bool annotations_read(struct annotations *out, const char *text, struct ir_error *err)
{
    char *rest = ir_arena_strdup(&out->arena, text);
    if (!rest)
        return ir_fail_memory(err);
    while (rest)
        if (!read_line(out, strsep(&rest, "\n"), err))
            return false;
    return true;
}

void annotations_fini(struct annotations *annotations)
{
    for (size_t i = 0; i < annotations->list.count; i++)
        free(annotations->list.items[i].numbers.items);
    free(annotations->list.items);
    ir_arena_fini(&annotations->arena);
}

const struct annotation *annotations_find(struct annotations *annotations,
                                          enum annotation_kind kind, const char *name)
{
    for (size_t i = 0; i < annotations->list.count; i++) {
        struct annotation *annotation = &annotations->list.items[i];
        if (annotation->kind == kind && strcmp(annotation->name, name) == 0) {
            annotation->used = true;
            return annotation;
        }
    }
    return NULL;
}

static bool check_length(const struct annotation *annotation, const struct ir_tensor *tensor,
                         struct ir_error *err)
{
    size_t length = annotation->numbers.count;
    return (length && (size_t)ir_tensor_count(tensor) % length == 0) ||
           ir_fail(err, "%zu numbers do not fill '%s', which is %s", length, annotation->name,
                   ir_spell_type(&tensor->type).text);
}

bool annotation_fill(const struct annotation *annotation, uint64_t seed, struct ir_tensor *tensor,
                     struct ir_error *err)
{
    if (annotation->deviation > 0) {
        struct ir_random random = ir_random_start(seed, annotation->name);
        ir_random_fill(&random, tensor, annotation->deviation);
        return true;
    }
    if (!check_length(annotation, tensor, err))
        return false;
    for (int64_t i = 0; i < ir_tensor_count(tensor); i++)
        ir_tensor_set(tensor, i, annotation->numbers.items[(size_t)i % annotation->numbers.count]);
    return true;
}

bool annotation_check(const struct annotation *annotation, const struct ir_tensor *tensor,
                      struct ir_error *err)
{
    if (!check_length(annotation, tensor, err))
        return false;
    bool is_float = ir_dtype_is_float(tensor->type.dtype);
    double least_step = tensor->type.dtype == IR_F16 ? 0x1p-24 : 0;
    for (int64_t i = 0; i < ir_tensor_count(tensor); i++) {
        double expected = annotation->numbers.items[(size_t)i % annotation->numbers.count];
        double found = ir_tensor_get(tensor, i);
        double tolerance = is_float && isfinite(expected) ? 0.004 * fabs(expected) + least_step : 0;
        if (found != expected && !(fabs(found - expected) <= tolerance))
            return ir_fail(err, "%s%s is %g, where %g is expected", annotation->name,
                           ir_spell_index(&tensor->type, i).text, found, expected);
    }
    return true;
}
