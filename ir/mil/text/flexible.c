/* The default shapes of flexible inputs. A function's attribute FlexibleShapeInformation holds
 * them, as ("DefaultShapes", {{"x", [1, 32]}, ...}). Data of another form gives no defaults. */
#include "ir/mil/text/parser.h"

static bool at_string(const struct mil_parser *p, const char *text)
{
    return p->token.kind == TOKEN_STRING && p->token.length == strlen(text) + 2 &&
           memcmp(p->token.text + 1, text, p->token.length - 2) == 0;
}

/* entry = "{" STRING "," "[" INT {"," INT} "]" "}" */
static bool read_entry(struct mil_parser *p, struct mil_block *body)
{
    if (!mil_accept(p, '{'))
        return false;
    struct mil_port *port = NULL;
    for (uint32_t i = 0; i < body->input_count; i++)
        port = at_string(p, body->inputs[i].var->name) ? &body->inputs[i] : port;
    if (!mil_accept(p, TOKEN_STRING) || !mil_accept(p, ',') || !mil_accept(p, '['))
        return false;
    int64_t dims[IR_MAX_RANK];
    int rank = 0;
    for (; rank < IR_MAX_RANK && p->token.kind == TOKEN_NUMBER; mil_accept(p, ','))
        dims[rank++] = mil_parse_dim(p);
    if (!mil_accept(p, ']'))
        return false;
    if (port && mil_held_type(port->var->type)->rank == rank)
        port->default_dims = mil_keep(p, dims, (size_t)rank * sizeof *dims);
    return mil_accept(p, '}');
}

static void read_defaults(struct mil_parser *p, struct mil_block *body)
{
    while (p->token.kind != TOKEN_END && !at_string(p, "DefaultShapes"))
        mil_advance(p);
    if (!mil_accept(p, TOKEN_STRING) || !mil_accept(p, ',') || !mil_accept(p, '{'))
        return;
    while (read_entry(p, body) && mil_accept(p, ','))
        continue;
}

void mil_read_default_shapes(struct mil_parser *p, struct mil_function *function)
{
    for (uint32_t i = 0; i < function->attr_count; i++) {
        const struct mil_value *value = function->attrs[i].var->value;
        if (value->kind != MIL_VERBATIM ||
            strcmp(function->attrs[i].name, "FlexibleShapeInformation") != 0)
            continue;
        /* A second scanner, whose errors are put on the function's line. */
        struct mil_parser data = {.next = value->verbatim,
                                  .end = value->verbatim + strlen(value->verbatim),
                                  .line_start = value->verbatim,
                                  .line = function->loc,
                                  .diags = p->diags,
                                  .escape = p->escape,
                                  .program = p->program};
        mil_advance(&data);
        read_defaults(&data, &function->body);
    }
}
