/* Lowers each size in the oldest opset that takes them all, and derives the weights as the
 * package's writer asks for them. */
#include "compiler/output/package/package.h"

#include "compiler/anec.h"
#include "compiler/output/keys.h"
#include "compiler/output/package/widen.h"
#include "compiler/output/weights.h"
#include "ir/mil/check.h"
#include "ir/mil/package.h"
#include "ir/weights/derive.h"
#include "passes/pass.h"

#include <stdlib.h>

struct size {
    struct exporter *exporter;
    const struct output_model *model;
    struct output_derivation *derivations;
    struct ir_deriver *deriver;
    struct mil_program *mil;
};

/* A static value as it is stored. A BLOBFILE's offset is the index of one of these. */
struct slot {
    struct ir_digest key;
    const struct size *owner;
    const struct ir_op *op;
    enum ir_storage storage;
    size_t index;
};

struct exporter {
    const struct output_options *options;
    struct size *sizes;
    size_t size_count;
    IR_VEC(struct slot *) slots;
    struct ir_map slots_by_key;
    uint64_t unpaged_bytes;
    struct ir_arena arena;
    struct ir_error err; /* The cause of a failure, unless that has been reported. */
    struct ir_loc err_loc;
};

static bool place_blob(void *user, struct ir_op *value, enum ir_storage storage,
                       struct mil_blob *blob)
{
    const struct size *size = user;
    struct exporter *e = size->exporter;
    const struct ir_op *op = output_stored_op(value, storage);
    struct slot wanted = {output_stored_key(size->derivations, op, storage), size, op, storage,
                          e->slots.count};
    struct slot *slot = ir_map_get(&e->slots_by_key, wanted.key.hex);
    if (!slot) {
        slot = ir_arena_copy(&e->arena, &wanted, sizeof wanted);
        if (!slot || !ir_map_put(&e->slots_by_key, slot->key.hex, slot) ||
            !ir_vec_push(&e->slots, slot))
            return ir_fail_memory(&e->err);
    }
    *blob = (struct mil_blob){"", slot->index};
    return true;
}

static void forget_lowering(struct exporter *e)
{
    for (size_t i = 0; i < e->size_count; i++) {
        mil_program_destroy(e->sizes[i].mil);
        e->sizes[i].mil = NULL;
    }
    ir_map_fini(&e->slots_by_key);
    e->slots.count = 0;
}

/* "S=32" becomes "S_32". */
static const char *function_name(struct exporter *e, const char *label)
{
    char *name = ir_arena_strdup(&e->arena, label);
    for (char *at = name; at && *at; at++) {
        if (!(*at >= 'a' && *at <= 'z') && !(*at >= 'A' && *at <= 'Z') &&
            (*at < '0' || *at > '9' || at == name))
            *at = *at == '-' ? 'm' : '_';
    }
    return name;
}

/* The first size's program gets the functions of all. */
static bool lower(struct exporter *e, enum ir_opset opset, struct ir_diags *diags)
{
    struct ir_target target = *e->options->target;
    target.opset = opset;
    target.route = IR_ROUTE_COREML;
    struct mil_check_options check = {
        .purpose = MIL_CHECK_OUTPUT, .target = &target, .diags = diags};
    forget_lowering(e);
    for (size_t i = 0; i < e->size_count; i++) {
        struct size *size = &e->sizes[i];
        size->mil = mil_package_lower(
            size->model->graph, &(struct mil_lower_options){&target, diags, place_blob, size});
        if (!size->mil || !mil_check_function(size->mil->functions, &check))
            return false;
        if (e->size_count > 1 &&
            !(size->mil->functions->name = function_name(e, size->model->size)))
            return ir_fail_memory(&e->err);
        if (i)
            size[-1].mil->functions->next = size->mil->functions;
    }
    return mil_package_check(e->sizes->mil, diags);
}

static bool keeps_weights_compressed(const struct exporter *e, enum ir_opset opset)
{
    struct ir_target older = *e->options->target;
    older.opset = opset;
    ir_for_each_op (op, e->sizes->model->graph->derived)
        if (mil_stores_compressed(op, e->options->target, false) &&
            !mil_stores_compressed(op, &older, false))
            return false;
    return true;
}

static bool lower_in_oldest_opset(struct exporter *e)
{
    enum ir_opset newest = e->options->target->opset;
    const enum ir_opset older[] = {IR_OPSET_IOS16, IR_OPSET_IOS17};
    for (size_t i = 0; !e->options->opset_chosen && i < IR_COUNT_OF(older); i++) {
        if (ir_opset_number(older[i]) < ir_opset_number(newest) &&
            keeps_weights_compressed(e, older[i]) && lower(e, older[i], &(struct ir_diags){0}))
            return true;
    }
    return lower(e, newest, e->options->diags);
}

static void warn_if_renamed(const struct exporter *e, const char *name, const struct mil_port *port)
{
    if (strcmp(name, port->var->name) != 0)
        ir_report(e->options->diags, IR_WARNING, port->loc,
                  "'%s' is called '%s' in the package, since Core ML wants identifiers that are "
                  "not reserved and not used twice",
                  name, port->var->name);
}

/* The ports are in the order of the graph's, and a state has no output. */
static bool check_names(struct exporter *e)
{
    const struct ir_graph *graph = e->sizes->model->graph;
    const struct mil_block *body = &e->sizes->mil->functions->body;
    const struct mil_port *input = body->inputs, *output = body->outputs;
    int errors_before = e->options->diags->error_count;
    struct ir_map states = {0};
    bool ok = true;
    ir_for_each_op (op, graph->sources) {
        if (op->opcode != IR_INPUT)
            continue;
        warn_if_renamed(e, op->attrs->input.name, input++);
        ok &= !op->attrs->input.state || ir_map_put(&states, op->attrs->input.name, op);
    }
    ir_for_each_op (op, graph->outputs) {
        if (ok && !ir_map_get(&states, op->attrs->output.name))
            warn_if_renamed(e, op->attrs->output.name, output++);
    }
    ir_map_fini(&states);
    return (ok || ir_fail_memory(&e->err)) && e->options->diags->error_count == errors_before;
}

/* Nothing can bind a weight once the package is written. */
static bool check_slots(struct exporter *e)
{
    double total_bytes = 0;
    for (size_t i = 0; i < e->slots.count; i++) {
        const struct slot *slot = e->slots.items[i];
        struct ir_deriver *deriver = slot->owner->deriver;
        e->err_loc = slot->op->loc;
        if (!ir_deriver_select(deriver, slot->op, &e->err) || !ir_deriver_charge(deriver, &e->err))
            return false;
        const struct ir_op *weight;
        for (size_t j = 0; (weight = ir_deriver_weight(deriver, j)); j++) {
            e->err_loc = weight->loc;
            if (output_weight_origin(e->options, weight) == IR_WEIGHT_UNBOUND)
                return ir_fail(&e->err,
                               "weight '%s' has no values, and a package must hold them all; give "
                               "a safetensors file with --weights",
                               weight->attrs->weight.name);
        }
        total_bytes += (double)ir_type_count(slot->op->type) * ir_encodings[slot->storage].bits / 8;
    }
    e->err_loc = (struct ir_loc){0};
    return output_check_total_size(total_bytes, &e->err);
}

struct stream {
    struct ir_blob_writer *writer;
    bool failed;
};

static bool append(void *user, const void *bytes, size_t size_bytes, struct ir_error *err)
{
    struct stream *stream = user;
    stream->failed = !ir_blob_append(stream->writer, bytes, size_bytes, err);
    return !stream->failed;
}

static bool write_blob(void *user, const struct mil_value *value, struct ir_blob_writer *writer,
                       struct ir_error *err)
{
    struct exporter *e = user;
    const struct slot *slot = e->slots.items[value->blob.offset];
    struct ir_deriver *deriver = slot->owner->deriver;
    struct stream stream = {writer, false};
    uint64_t start = writer->size_bytes;
    if (!ir_deriver_select(deriver, slot->op, err))
        return false;
    if (!ir_deriver_run(deriver, slot->storage, (struct ir_byte_sink){append, &stream}, err)) {
        const struct ir_op *weight = ir_deriver_weight(deriver, 0);
        if (!stream.failed)
            e->err_loc = weight ? weight->loc : slot->op->loc;
        return false;
    }
    output_page_out(e->options, &e->unpaged_bytes, writer->size_bytes - start);
    return true;
}

static bool prepare(struct exporter *e, const struct output_model *models, size_t count)
{
    e->sizes = ir_arena_array(&e->arena, count, sizeof *e->sizes);
    for (size_t i = 0; e->sizes && i < count; i++) {
        struct size *size = &e->sizes[e->size_count++];
        *size = (struct size){e, &models[i], output_derivations(models[i].graph),
                              ir_deriver_create(models[i].graph, e->options->weights), NULL};
        if (!size->derivations || !size->deriver)
            return ir_fail_memory(&e->err);
        if (i && (!models->size || strcmp(models[i].path, models->path) != 0))
            return ir_fail(&e->err, "packages cannot share their weights; write them one by one");
    }
    return e->sizes || ir_fail_memory(&e->err);
}

static bool write_package(struct exporter *e)
{
    const struct output_model *model = e->sizes->model;
    struct mil_package_contents contents = {
        .program = e->sizes->mil,
        .write_blob = write_blob,
        .user = e,
        .description = {model->graph->description, model->graph->description_bytes},
        .generator = "anec " ANEC_VERSION,
    };
    return mil_package_write(model->path, &contents, &e->err);
}

static bool write_models(const struct output_model *models, size_t count,
                         const struct output_options *options)
{
    struct exporter e = {.options = options};
    bool ok = prepare(&e, models, count) && lower_in_oldest_opset(&e) && check_names(&e) &&
              output_check_weights(models, count, options) && check_slots(&e) && write_package(&e);
    if (!ok && e.err.message[0])
        ir_report(options->diags, IR_ERROR, e.err_loc, "%s", e.err.message);
    forget_lowering(&e);
    for (size_t i = 0; i < e.size_count; i++) {
        free(e.sizes[i].derivations);
        ir_deriver_destroy(e.sizes[i].deriver);
    }
    free((void *)e.slots.items);
    ir_arena_fini(&e.arena);
    return ok;
}

static const struct pass *const last_passes[] = {&package_widen_host, &pass_dce};

const struct output_form output_package = {
    .suffix = ".mlpackage",
    .route = IR_ROUTE_COREML,
    .pipeline = &pass_portless_pipeline,
    .finish = &(const struct pass_list){last_passes, IR_COUNT_OF(last_passes)},
    .write = write_models,
};
