/* The layers are not imitations: one is anelm's own decode step, and the other the training
 * example. Both have the sizes of SmolLM2-135M, and seeded weights. */
#include "tools/anert/workloads.h"

#include "compiler/anec.h"
#include "ir/support/text.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name, *text;
    size_t size_bytes;
} files[] = {
#include "tools/anert/gir_files.inc"
};

struct workload {
    const char *name, *file, *graph;
    struct {
        const char *name, *value;
    } params[10];
    const char *compress;
};

/* clang-format off */
#define DECODE "inference.gir", "step", \
    {{"SCRATCH", "true"}, {"LAYERS", "1"}, {"DIM", "576"}, {"HIDDEN", "1536"}, {"HEADS", "9"}, \
     {"KV_HEADS", "3"}, {"CAPACITY", "256"}}

static const struct workload listed[] = {
    {"decode-layer", DECODE, NULL},
    {"decode-layer-int8", DECODE, "int8"},
    {"decode-layer-lut4", DECODE, "lut4"},
    {"training-layer", "llama_train_layer.gir", "main",
     {{"D", "576"}, {"HIDDEN", "1536"}, {"H", "9"}, {"S", "32"}}, NULL},
    {WORKLOAD_FORM_PREFIX "int8", "forms.gir", "conv_1x1", .compress = "int8"},
    {WORKLOAD_FORM_PREFIX "lut8", "forms.gir", "conv_1x1", .compress = "lut8"},
    {WORKLOAD_FORM_PREFIX "lut6", "forms.gir", "conv_1x1", .compress = "lut6"},
    {WORKLOAD_FORM_PREFIX "lut4", "forms.gir", "conv_1x1", .compress = "lut4"},
};
/* clang-format on */

static const char *text_of(const char *file)
{
    size_t i = 0;
    while (strcmp(files[i].name, file) != 0)
        i++;
    return files[i].text;
}

/* The other forms are the graphs of forms.gir. */
const char *workload_name(size_t index)
{
    static const char keyword[] = "\ngraph ";
    static char names[128][48];
    if (index < IR_COUNT_OF(listed))
        return listed[index].name;
    index -= IR_COUNT_OF(listed);
    const char *at = text_of("forms.gir");
    for (size_t i = 0; at && i <= index; i++)
        at = strstr(at + 1, keyword);
    if (!at || index >= IR_COUNT_OF(names))
        return NULL;
    at += strlen(keyword);
    snprintf(names[index], sizeof names[index], WORKLOAD_FORM_PREFIX "%.*s", (int)strcspn(at, "("),
             at);
    return names[index];
}

static struct workload find_workload(const char *name)
{
    for (size_t i = 0; i < IR_COUNT_OF(listed); i++) {
        if (strcmp(listed[i].name, name) == 0)
            return listed[i];
    }
    return (struct workload){name, "forms.gir", .graph = name + strlen(WORKLOAD_FORM_PREFIX)};
}

bool workload_compile(struct builtin *builtin, const char *name, const char *route,
                      struct ir_error *err)
{
    struct workload workload = find_workload(name);
    struct anec_compiler *compiler = builtin_compiler(builtin, err);
    /* By default anec keeps the rules of both private routes. */
    bool ok = compiler && anec_set(compiler, ANEC_GRAPH, workload.graph) &&
              (strcmp(route, "coreml") != 0 || anec_set(compiler, ANEC_ROUTE, route)) &&
              (!workload.compress || anec_set(compiler, ANEC_COMPRESS, workload.compress)) &&
              anec_add_import(compiler, "family.gir", "import \"llama.gir\"\n");
    for (size_t i = 0; ok && i < IR_COUNT_OF(files); i++)
        ok = anec_add_import(compiler, files[i].name, files[i].text);
    for (size_t i = 0; ok && workload.params[i].name; i++)
        ok = anec_define(compiler, workload.params[i].name, workload.params[i].value);
    return ok && builtin_compile(builtin, name, text_of(workload.file), err);
}
