#include "ir/support/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

static bool starts_with(const char *bytes, size_t size_bytes, const char *mark)
{
    return size_bytes >= strlen(mark) && memcmp(bytes, mark, strlen(mark)) == 0;
}

size_t ir_byte_order_mark_size(const char *text, size_t size_bytes)
{
    return starts_with(text, size_bytes, "\xef\xbb\xbf") ? 3 : 0;
}

/* iconv takes the byte order from the mark, and drops it. */
static bool convert_utf16(const struct ir_file *file, char *out, size_t *size_bytes,
                          struct ir_error *err)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return ir_fail(err, "cannot convert UTF-16: %s; save it as UTF-8", strerror(errno));
    char *in = (char *)file->bytes;
    size_t unread = file->size_bytes, room = *size_bytes;
    iconv(converter, &in, &unread, &out, &room);
    iconv_close(converter);
    *size_bytes -= room;
    return !unread ||
           ir_fail(err, "the UTF-16 at byte %zu is half of a character", file->size_bytes - unread);
}

/* A file with no mark stays where it is. Any other is replaced by a terminated copy. */
static bool decode(struct ir_file *file, struct ir_error *err)
{
    size_t mark = ir_byte_order_mark_size(file->bytes, file->size_bytes);
    if (!mark && !starts_with(file->bytes, file->size_bytes, "\xff\xfe") &&
        !starts_with(file->bytes, file->size_bytes, "\xfe\xff"))
        return true;
    size_t size_bytes = mark ? file->size_bytes - mark : file->size_bytes / 2 * 3;
    char *text = calloc(size_bytes + 1, 1);
    if (!text)
        return ir_fail_memory(err);
    if (mark)
        memcpy(text, file->bytes + mark, size_bytes);
    bool ok = mark || convert_utf16(file, text, &size_bytes, err);
    ir_file_close(file);
    *file = (struct ir_file){.bytes = text, .size_bytes = size_bytes};
    return ok;
}

static bool decode_or_close(struct ir_file *file, const char *path, struct ir_error *err)
{
    if (decode(file, err))
        return true;
    ir_file_close(file);
    return ir_fail_in(err, "%s", strcmp(path, "-") == 0 ? "<stdin>" : path);
}

bool ir_file_read_text(struct ir_file *out, const char *path, struct ir_error *err)
{
    return ir_file_read(out, path, err) && decode_or_close(out, path, err);
}

bool ir_file_map_text(struct ir_file *out, const char *path, struct ir_error *err)
{
    return ir_file_map(out, path, err) && decode_or_close(out, path, err);
}
