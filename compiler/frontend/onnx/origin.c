/* A binary file has no lines, so each place in it is a source of its own, whose path says it all:
 *
 *     net.onnx: node 'node_conv2d' (Conv) in layer1.0.conv1 at resnet.py:98
 *
 * PyTorch's exporters record the module and the line, in the node's metadata or its doc string. */
#include "compiler/frontend/onnx/importer.h"

enum { MAX_SHOWN = 200 };

static void put_some(struct ir_text *label, const char *text, size_t length)
{
    if (length > MAX_SHOWN)
        for (length = MAX_SHOWN; length && (text[length] & 0xc0) == 0x80;)
            length--;
    for (size_t i = 0; i < length; i++)
        ir_text_putc(label, (unsigned char)text[i] < ' ' || text[i] == 0x7f ? '?' : text[i]);
}

static void put_named(struct ir_text *label, const char *what, const char *name)
{
    ir_text_printf(label, "%s '", what);
    put_some(label, name, strlen(name));
    ir_text_putc(label, '\'');
}

/* From "['', 'encoder', 'encoder.fc', 'linear']", whose last entry is the op's own name. */
static void put_module(struct ir_text *label, const char *scopes)
{
    const char *quotes[4] = {NULL};
    for (const char *at = strchr(scopes, '\''); at; at = strchr(at + 1, '\'')) {
        memmove((void *)quotes, (const void *)(quotes + 1), 3 * sizeof *quotes);
        quotes[3] = at;
    }
    if (!quotes[0] || quotes[1] == quotes[0] + 1)
        return;
    ir_text_puts(label, " in ");
    put_some(label, quotes[0] + 1, (size_t)(quotes[1] - quotes[0] - 1));
}

/* Reads `File "PATH", line N` or, from TorchScript, `PATH(N): FUNCTION`. */
static bool read_frame(const char *line, struct onnx_span *path, struct onnx_span *number)
{
    static const char python[] = "File \"", between[] = "\", line ";
    line += strspn(line, " ");
    bool is_python = ir_has_prefix(line, python);
    path->bytes = is_python ? line + strlen(python) : line;
    path->size_bytes = strcspn(path->bytes, is_python ? "\"\n" : "(\n");
    const char *rest = path->bytes + path->size_bytes;
    if (!ir_has_prefix(rest, is_python ? between : "("))
        return false;
    number->bytes = rest + (is_python ? strlen(between) : 1);
    number->size_bytes = strspn(number->bytes, "0123456789");
    return number->size_bytes &&
           (is_python || ir_has_prefix(number->bytes + number->size_bytes, "): "));
}

static bool contains(struct onnx_span span, const char *part)
{
    for (size_t i = 0; i + strlen(part) <= span.size_bytes; i++)
        if (ir_has_prefix(span.bytes + i, part))
            return true;
    return false;
}

/* The innermost frame outside PyTorch itself. Python lists it last, and TorchScript first. */
static void put_line(struct ir_text *label, const char *trace, bool innermost_first)
{
    struct onnx_span path = {0}, number = {0}, next_path, next_number;
    for (const char *line = trace; *line && !(path.bytes && innermost_first); line += !!*line) {
        if (read_frame(line, &next_path, &next_number) && !contains(next_path, "/torch/")) {
            path = next_path;
            number = next_number;
        }
        line += strcspn(line, "\n");
    }
    if (!path.bytes)
        return;
    const char *end = path.bytes + path.size_bytes, *name = end;
    while (name > path.bytes && name[-1] != '/' && name[-1] != '\\')
        name--;
    ir_text_puts(label, " at ");
    put_some(label, name, (size_t)(end - name));
    ir_text_putc(label, ':');
    put_some(label, number.bytes, number.size_bytes);
}

static void put_node(struct ir_text *label, const OnnxPb__Node *node)
{
    size_t first = 0;
    while (first < node->n_outputs && !*node->outputs[first])
        first++;
    if (*node->name || first == node->n_outputs)
        put_named(label, "node", node->name);
    else
        put_named(label, "the node for", node->outputs[first]);
    ir_text_puts(label, " (");
    put_some(label, node->op_type, strlen(node->op_type));
    ir_text_putc(label, ')');
}

static void put_recorded(struct ir_text *label, const OnnxPb__Node *node)
{
    enum { MAX_RECORD_BYTES = 1 << 14 };
    struct onnx_span scopes = {0}, trace = onnx_span_of(node->doc_string);
    bool innermost_first = true;
    for (size_t i = 0; i < node->n_metadata && i < MAX_SHOWN; i++) {
        if (strcmp(node->metadata[i]->key, "pkg.torch.onnx.name_scopes") == 0)
            scopes = onnx_span_of(node->metadata[i]->value);
        if (strcmp(node->metadata[i]->key, "pkg.torch.onnx.stack_trace") == 0) {
            trace = onnx_span_of(node->metadata[i]->value);
            innermost_first = false;
        }
    }
    struct ir_text copy = {0};
    if (scopes.size_bytes && scopes.size_bytes < MAX_RECORD_BYTES) {
        ir_text_append(&copy, scopes.bytes, scopes.size_bytes);
        put_module(label, ir_text_string(&copy));
    }
    copy.length = 0;
    if (trace.size_bytes && trace.size_bytes < MAX_RECORD_BYTES) {
        ir_text_append(&copy, trace.bytes, trace.size_bytes);
        put_line(label, ir_text_string(&copy), innermost_first);
    }
    ir_text_fini(&copy);
}

static struct ir_loc finish(struct onnx_importer *importer, struct ir_text *label)
{
    struct ir_graph *graph = importer->b.graph;
    struct ir_source *source = ir_arena_alloc(&graph->arena, sizeof *source);
    const char *path = ir_intern(graph, ir_text_string(label), label->length);
    ir_text_fini(label);
    if (!source || !path)
        return graph->loc;
    source->path = path;
    return (struct ir_loc){.source = source};
}

struct ir_loc onnx_locate(struct onnx_importer *importer, const char *what, const char *name)
{
    struct ir_text label = {0};
    ir_text_puts(&label, importer->file->path);
    if (what) {
        ir_text_puts(&label, ": ");
        put_named(&label, what, name);
    }
    return finish(importer, &label);
}

struct ir_loc onnx_locate_node(struct onnx_importer *importer, const struct onnx_scope *scope,
                               const OnnxPb__Node *node)
{
    const struct onnx_node *outermost = scope->caller;
    while (outermost && outermost->scope->caller)
        outermost = outermost->scope->caller;
    struct ir_text label = {0};
    ir_text_printf(&label, "%s: ", importer->file->path);
    put_node(&label, node);
    if (outermost) {
        ir_text_puts(&label, " under ");
        put_node(&label, outermost->proto);
    }
    put_recorded(&label, outermost && !node->n_metadata ? outermost->proto : node);
    return finish(importer, &label);
}
