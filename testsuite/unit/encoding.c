// RUN: %self
/* The table of encodings: its names lead back to its rows, and its elements survive a store. */
#include "ir/encoding.h"

#include "testsuite/support/check.h"

#include <math.h>
#include <string.h>

static void test_names(void)
{
    for (enum ir_storage row = 0; row < IR_STORAGE_COUNT; row++) {
        const struct ir_encoding *e = &ir_encodings[row];
        if (row == IR_STORE_UNKNOWN)
            continue;
        if (e->bits < 8 && row == ir_storage_in_bytes(e->bits)) {
            CHECK_INT(ir_storage_from_blob(e->blob_code), IR_STORE_U8);
            continue;
        }
        enum ir_storage plain = ir_storage_from_mil(e->mil_name, strlen(e->mil_name));
        CHECK_INT(plain == row, e->grouping == IR_GROUPING_PLAIN);
        CHECK_INT(e->group_rows == 0, e->grouping == IR_GROUPING_PLAIN);
        CHECK_INT(ir_encodings[plain].bits, e->bits);
        CHECK_INT(ir_storage_from_blob(e->blob_code), e->blob_code ? plain : IR_STORE_UNKNOWN);
        if (e->safetensors_name)
            CHECK_INT(ir_storage_from_safetensors(e->safetensors_name), row);
        if (e->npy_name)
            CHECK_INT(ir_storage_from_npy(e->npy_name, 2), row);
    }
}

static double stored(enum ir_storage storage, double value)
{
    uint8_t bytes[32];
    memset(bytes, 0xa5, sizeof bytes);
    double before = ir_storage_load(storage, bytes, 1), after = ir_storage_load(storage, bytes, 3);
    ir_storage_store(storage, bytes, 2, value);
    CHECK(ir_storage_load(storage, bytes, 1) == before);
    CHECK(ir_storage_load(storage, bytes, 3) == after);
    return ir_storage_load(storage, bytes, 2);
}

static void test_elements(void)
{
    CHECK(stored(IR_STORE_I4, -8) == -8 && stored(IR_STORE_I4, 9) == 7);
    CHECK(stored(IR_STORE_U3, 5.9) == 5 && stored(IR_STORE_U3, -1) == 0);
    CHECK(stored(IR_STORE_U6, 64) == 63 && stored(IR_STORE_I8, -200) == -128);
    CHECK(stored(IR_STORE_I64, -0x1p63) == -0x1p63 && stored(IR_STORE_U64, 0x1p63) == 0x1p63);
    CHECK(stored(IR_STORE_BF16, 257) == 256 && stored(IR_STORE_F64, 0.1) == 0.1);
    CHECK(stored(IR_STORE_F8_E4M3, 1e9) == 448 && stored(IR_STORE_F8_E4M3, -17) == -16);
    CHECK(stored(IR_STORE_F8_E5M2, 0.3) == 0.3125 && isinf(stored(IR_STORE_F8_E5M2, INFINITY)));

    const uint8_t packed[] = {0xd1, 0x58}; /* From the lowest bit up: 1, 2, 3, 4, 5. */
    for (int i = 0; i < 5; i++)
        CHECK(ir_storage_load(IR_STORE_U3, packed, i) == i + 1);
}

int main(void)
{
    test_names();
    test_elements();
    return check_status();
}
