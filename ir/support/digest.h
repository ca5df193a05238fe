/* Hashes (XXH3). They tell contents apart and catch damage; they are not signatures. */
#ifndef IR_SUPPORT_DIGEST_H
#define IR_SUPPORT_DIGEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ir_digest {
    char hex[33];
};

uint64_t ir_hash(const void *bytes, size_t size_bytes);
struct ir_digest ir_digest_of(const void *bytes, size_t size_bytes);

/* The same digest for data that comes in pieces. Creation returns NULL without memory. */
struct ir_digester *ir_digester_create(void);
void ir_digester_add(struct ir_digester *digester, const void *bytes, size_t size_bytes);
struct ir_digest ir_digester_result(const struct ir_digester *digester);
void ir_digester_destroy(struct ir_digester *digester);

#endif
