/* MIL's blob files: a 64-byte header, then for each blob a 64-byte record and its data. A record
 * starts at a multiple of 64, and it is the record that a BLOBFILE offset points at. */
#ifndef IR_FORMAT_BLOB_H
#define IR_FORMAT_BLOB_H

#include "ir/encoding.h"
#include "ir/support/digest.h"
#include "ir/support/spool.h"
#include "ir/support/text.h"

#define IR_BLOB_HEADER_BYTES 64
#define IR_BLOB_RECORD_BYTES 64
#define IR_BLOB_PATH_PREFIX "@model_path/"

/* The format has no bool, which is stored as uint8. */
static inline enum ir_storage ir_blob_storage_of(enum ir_storage storage)
{
    return storage == IR_STORE_BOOL ? IR_STORE_U8 : storage;
}

/* A whole blob file in memory. Everything is borrowed. */
struct ir_blob_image {
    const char *path; /* For messages. */
    const void *bytes;
    size_t size_bytes;
};

/* Finds the data of `count` elements whose record is at `offset`, and checks all of it. The error
 * names the file, and the caller adds the constant. Other writers do not always align the data. */
bool ir_blob_find(const struct ir_blob_image *image, uint64_t offset, enum ir_storage storage,
                  uint64_t count, const void **out_data, struct ir_error *err);

/* The part of a BLOBFILE path after "@model_path/". Fails unless it stays in the model's folder. */
bool ir_blob_relative_path(const char *mil_path, const char **out_path, struct ir_error *err);

/* The offset of the record that is added to a file of this size. */
static inline uint64_t ir_blob_next_offset(uint64_t file_bytes)
{
    return (file_bytes + 63) & ~UINT64_C(63);
}

/* For a file that is built in memory, whose gaps the caller zeroes. The second returns the size
 * of the data, which belongs just after the record. */
void ir_blob_put_header(void *image, uint32_t blob_count);
size_t ir_blob_put_record(void *image, uint64_t offset, enum ir_storage storage, uint64_t count);

/* Writes a file front to back, and digests it on the way. Zeroed, it is safe to finalize. */
struct ir_blob_writer {
    struct ir_spool spool;
    struct ir_text *memory; /* Set alone in a zeroed writer, it collects what is appended. */
    struct ir_digester *digester;
    uint64_t size_bytes;
    bool has_holes; /* Which the digest leaves out. */
};

/* Borrows the file and the digester, of which either may be NULL. */
bool ir_blob_writer_init(struct ir_blob_writer *writer, struct ir_writer *file,
                         struct ir_digester *digester, uint32_t blob_count, struct ir_error *err);

/* Starts a blob, whose record lands at ir_blob_next_offset(writer->size_bytes). */
bool ir_blob_begin(struct ir_blob_writer *writer, enum ir_storage storage, uint64_t count,
                   struct ir_error *err);

/* Its data, in any number of pieces. NULL stands for zeros, which are left as a hole. */
bool ir_blob_append(struct ir_blob_writer *writer, const void *bytes, size_t size_bytes,
                    struct ir_error *err);

/* Call it before the file is committed. */
bool ir_blob_flush(struct ir_blob_writer *writer, struct ir_error *err);

void ir_blob_writer_fini(struct ir_blob_writer *writer);

#endif
