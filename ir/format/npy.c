/* A .npy file is a magic string, a version, a length, a Python dict of that length, and the data:
 *
 *   {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
 */
#include "ir/format/npy.h"

#include "ir/format/bytes.h"
#include "ir/format/foreign.h"
#include "ir/format/safetensors.h"
#include "ir/support/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#define MAGIC "\x93NUMPY"
#define LENGTH_OFFSET 8
#define DATA_ALIGNMENT 64

struct npy {
    struct ir_array array;
    bool fortran_order;
};

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

/* The text of a key's value, or "" if the dict lacks it. */
static const char *find_value(const char *dict, const char *key)
{
    const char *at = strstr(dict, key);
    if (!at)
        return "";
    at += strlen(key);
    at = skip_spaces(at + strspn(at, "'\""));
    return *at == ':' ? skip_spaces(at + 1) : "";
}

static bool parse_descr(const char *at, struct ir_array *out, struct ir_error *err)
{
    if (*at == '[')
        return ir_fail(err, "the array is structured; save a plain array of numbers");
    if (*at != '\'' && *at != '"')
        return ir_fail(err, "the header has no valid 'descr'");
    const char *descr = at + 1;
    const char *code = descr + strspn(descr, "<>|=");
    size_t length = strcspn(code, "'\"");
    out->storage = ir_storage_from_npy(code, length);
    out->big_endian = *descr == '>';
    return (out->storage != IR_STORE_UNKNOWN && code[length] == *at) ||
           ir_fail(err, "the element type '%.*s' is not supported; save floats, integers or bools",
                   (int)strcspn(descr, "'\"\n"), descr);
}

static bool parse_shape(const char *at, struct ir_array *array)
{
    if (*at != '(')
        return false;
    for (at = skip_spaces(at + 1); *at != ')'; at = skip_spaces(at + (*at == ','))) {
        if (!isdigit((unsigned char)*at) || array->rank == IR_ARRAY_MAX_RANK)
            return false;
        char *end;
        array->dims[array->rank++] = strtoll(at, &end, 10);
        at = skip_spaces(end + (*end == 'L')); /* Python 2 marked long integers. */
    }
    return ir_array_count(array) >= 0;
}

static bool parse_dict(const char *dict, struct npy *npy, struct ir_error *err)
{
    if (!parse_descr(find_value(dict, "descr"), &npy->array, err))
        return false;
    const char *order = find_value(dict, "fortran_order");
    npy->fortran_order = ir_starts_with(order, strlen(order), "True");
    if (!npy->fortran_order && !ir_starts_with(order, strlen(order), "False"))
        return ir_fail(err, "the header has no valid 'fortran_order'");
    return parse_shape(find_value(dict, "shape"), &npy->array) ||
           ir_fail(err, "the header has no valid 'shape'");
}

static bool check_magic(const struct ir_file *file, struct ir_error *err)
{
    if (ir_starts_with(file->bytes, file->size_bytes, MAGIC))
        return true;
    if (ir_starts_with(file->bytes, file->size_bytes, "PK"))
        return ir_fail(err, "this is a zip archive (.npz or .pt); save one array with numpy.save");
    if (!ir_check_bytes_not_foreign(NULL, file->bytes, file->size_bytes, err))
        return false;
    return ir_fail(err, "not a .npy file%s", file->size_bytes ? "" : ": it is empty");
}

static bool parse(const struct ir_file *file, struct npy *npy, struct ir_error *err)
{
    if (!check_magic(file, err))
        return false;
    if (file->size_bytes < LENGTH_OFFSET + 4)
        return ir_fail(err, "the file is cut off inside its header");
    int version = (unsigned char)file->bytes[strlen(MAGIC)];
    if (version < 1 || version > 3)
        return ir_fail(err, ".npy version %d is not supported; 1 to 3 are", version);
    size_t dict_start = LENGTH_OFFSET + (version == 1 ? 2 : 4);
    size_t dict_bytes = ir_load_le(file->bytes + LENGTH_OFFSET, dict_start - LENGTH_OFFSET);
    if (dict_bytes > file->size_bytes - dict_start)
        return ir_fail(err, "the file is cut off inside its header");

    char *dict = strndup(file->bytes + dict_start, dict_bytes);
    bool ok = dict ? parse_dict(dict, npy, err) : ir_fail_memory(err);
    free(dict);
    if (!ok)
        return false;

    size_t present = file->size_bytes - dict_start - dict_bytes;
    size_t needed = (size_t)ir_array_count(&npy->array) * ir_storage_bytes(npy->array.storage);
    npy->array.data = file->bytes + dict_start + dict_bytes;
    return needed <= present ||
           ir_fail(err, "the file is cut off: shape %s needs %zu bytes of data, and it has %zu",
                   ir_spell_list(npy->array.dims, npy->array.rank).text, needed, present);
}

static bool choose_type(const struct ir_array *array, const struct ir_type *wanted,
                        struct ir_type *out, struct ir_error *err)
{
    size_t dims_bytes = (size_t)array->rank * sizeof array->dims[0];
    if (wanted) {
        *out = *wanted;
        return (wanted->rank == array->rank &&
                memcmp(wanted->dims, array->dims, dims_bytes) == 0) ||
               ir_fail(err, "expected shape %s, found %s",
                       ir_spell_list(wanted->dims, wanted->rank).text,
                       ir_spell_list(array->dims, array->rank).text);
    }
    if (array->rank > IR_MAX_RANK)
        return ir_fail(err, "the array has rank %d, and the limit is %d", array->rank, IR_MAX_RANK);
    *out = (struct ir_type){.dtype = ir_storage_dtype(array->storage), .rank = array->rank};
    memcpy(out->dims, array->dims, dims_bytes);
    return ir_type_check(out, err);
}

/* In Fortran order it is the first axis that varies fastest. */
static bool read_fortran(const struct ir_array *array, struct ir_tensor *out, struct ir_error *err)
{
    for (int64_t i = 0, count = ir_tensor_count(out); i < count; i++) {
        int64_t position = 0;
        int64_t rest = i;
        for (int axis = array->rank - 1; axis >= 0; axis--) {
            position = position * array->dims[axis] + rest % array->dims[axis];
            rest /= array->dims[axis];
        }
        if (!ir_array_read(array, position, 1, out->storage, ir_tensor_address(out, i), err))
            return false;
    }
    return true;
}

static bool decode(const struct ir_file *file, const struct ir_type *wanted, struct ir_tensor *out,
                   struct ir_error *err)
{
    struct npy npy = {0};
    struct ir_type type;
    if (!parse(file, &npy, err) || !choose_type(&npy.array, wanted, &type, err))
        return false;
    bool widen = type.dtype == IR_F16 && npy.array.storage != IR_STORE_F16;
    if (!ir_tensor_create(out, &type, widen ? IR_STORE_F32 : ir_storage_of(type.dtype), err))
        return false;
    if (npy.fortran_order)
        return read_fortran(&npy.array, out, err);
    return ir_array_read(&npy.array, 0, ir_tensor_count(out), out->storage, out->data, err);
}

bool ir_npy_read_as(const char *path, const struct ir_type *type, struct ir_tensor *out,
                    struct ir_error *err)
{
    *out = (struct ir_tensor){0};
    struct ir_file file;
    if (!ir_file_map(&file, path, err))
        return false;
    bool ok = decode(&file, type, out, err) || ir_fail_in(err, "%s", path);
    if (!ok)
        ir_tensor_release(out);
    ir_file_close(&file);
    return ok;
}

bool ir_npy_read(const char *path, struct ir_tensor *out, struct ir_error *err)
{
    return ir_npy_read_as(path, NULL, out, err);
}

static void format_header(struct ir_text *header, const struct ir_type *type)
{
    const struct ir_encoding *encoding = &ir_encodings[ir_storage_of(type->dtype)];
    size_t dict_start = LENGTH_OFFSET + 2;
    ir_text_append(header, MAGIC "\1\0\0\0", dict_start);
    ir_text_printf(header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   encoding->bits > 8 ? '<' : '|', encoding->npy_name);
    for (int axis = 0; axis < type->rank; axis++)
        ir_text_printf(header, "%s%" PRId64, axis ? ", " : "", type->dims[axis]);
    ir_text_puts(header, type->rank == 1 ? ",), }" : "), }");
    int padding = DATA_ALIGNMENT - 1 - (int)(header->length % DATA_ALIGNMENT);
    ir_text_printf(header, "%*s\n", padding, "");
    if (!header->failed)
        ir_store_le(header->bytes + LENGTH_OFFSET, 2, header->length - dict_start);
}

bool ir_npy_write(const char *path, const struct ir_tensor *tensor, struct ir_error *err)
{
    struct ir_text header = {0};
    struct ir_writer writer = {0};
    format_header(&header, &tensor->type);
    bool ok = (!header.failed || ir_fail_memory(err)) && ir_writer_open(&writer, path, err) &&
              ir_writer_write(&writer, header.bytes, header.length, err) &&
              ir_tensor_write(&writer, tensor, ir_storage_of(tensor->type.dtype), err) &&
              ir_writer_commit(&writer, err);
    ir_writer_discard(&writer);
    ir_text_fini(&header);
    return ok;
}
