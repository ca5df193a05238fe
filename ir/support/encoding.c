/* The conversion is written out, since iconv is a library apart on macOS and missing from static
 * builds on Linux. */
#include "ir/support/encoding.h"

#include "ir/support/text.h"

/* Text has no zero byte, and ASCII in a wider encoding has one in each character. */
enum { SNIFFED_BYTES = 8 };

static bool has_mark(const char *bytes, size_t size_bytes, const char *mark, size_t mark_bytes)
{
    return size_bytes >= mark_bytes && memcmp(bytes, mark, mark_bytes) == 0;
}

size_t ir_byte_order_mark_size(const char *text, size_t size_bytes)
{
    return has_mark(text, size_bytes, "\xef\xbb\xbf", 3) ? 3 : 0;
}

static void append_character(struct ir_text *out, int32_t code_point)
{
    static const unsigned char leaders[] = {0x00, 0xc0, 0xe0, 0xf0};
    int trailing = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    ir_text_putc(out, (char)(leaders[trailing] | code_point >> 6 * trailing));
    while (trailing-- > 0)
        ir_text_putc(out, (char)(0x80 | (code_point >> 6 * trailing & 0x3f)));
}

/* Negative past the end of the file. */
static int32_t utf16_unit(const struct ir_file *file, size_t at)
{
    const unsigned char *bytes = (const unsigned char *)file->bytes;
    bool big_endian = bytes[0] == 0xfe;
    return at + 2 > file->size_bytes ? -1 : bytes[at + big_endian] | bytes[at + !big_endian] << 8;
}

static bool convert_utf16(const struct ir_file *file, struct ir_text *out, struct ir_error *err)
{
    for (size_t at = 2; at < file->size_bytes; at += 2) {
        int32_t c = utf16_unit(file, at), next = utf16_unit(file, at + 2);
        if ((c & ~0x3ff) == 0xd800 && (next & ~0x3ff) == 0xdc00) {
            c = 0x10000 + ((c & 0x3ff) << 10) + (next & 0x3ff);
            at += 2;
        }
        if (c < 0 || (c & ~0x7ff) == 0xd800)
            return ir_fail(err, "the UTF-16 at byte %zu is half of a character", at);
        append_character(out, c);
    }
    return true;
}

/* A file with no mark stays where it is. Any other is replaced by a terminated copy. */
static bool decode(struct ir_file *file, struct ir_error *err)
{
    const char *bytes = file->bytes;
    size_t size = file->size_bytes, mark = ir_byte_order_mark_size(bytes, size);
    if (has_mark(bytes, size, "\xff\xfe\0\0", 4) || has_mark(bytes, size, "\0\0\xfe\xff", 4))
        return ir_fail(err, "this is UTF-32; save it as UTF-8");
    if (!mark && !has_mark(bytes, size, "\xff\xfe", 2) && !has_mark(bytes, size, "\xfe\xff", 2))
        return !size || !memchr(bytes, 0, size < SNIFFED_BYTES ? size : SNIFFED_BYTES) ||
               ir_fail(err, "this is binary data, or UTF-16 with no byte order mark; "
                            "save it as UTF-8");

    struct ir_text text = {0};
    bool ok = ir_text_reserve(&text, size) && (mark || convert_utf16(file, &text, err));
    if (ok && mark)
        ir_text_append(&text, bytes + mark, size - mark);
    if (text.failed)
        ok = ir_fail_memory(err);
    if (!ok) {
        ir_text_fini(&text);
        return false;
    }
    ir_file_close(file);
    *file = (struct ir_file){ir_text_string(&text), text.length, false};
    return true;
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
