/* The parser's state. It descends recursively with one token of lookahead, and an error jumps
 * back to the nearest list of statements, or else to mil_parse. All that it allocates hangs off
 * this struct, so nothing leaks. */
#ifndef IR_MIL_TEXT_PARSER_H
#define IR_MIL_TEXT_PARSER_H

#include "ir/mil/text/parse.h"
#include "ir/support/vec.h"

#include <setjmp.h>

/* A punctuation mark is its own character. */
enum mil_token_kind { TOKEN_END = 256, TOKEN_NAME, TOKEN_NUMBER, TOKEN_STRING, TOKEN_ARROW };

struct mil_token {
    int kind;
    const char *text;
    size_t length;
    struct ir_loc loc;
};

/* What a name meant before a nested block defined it. */
struct mil_shadow {
    const char *name;
    struct mil_var *outer;
};

struct mil_parser {
    const char *next, *end, *line_start;
    struct ir_loc line; /* Where `next` is, but for the column. */
    struct mil_token token;
    const char *previous_end; /* Of the token before. */
    int depth;
    struct ir_diags *diags;
    jmp_buf *escape;
    int error_count;
    bool hopeless; /* There is no point in reading on. */

    struct mil_program *program;
    struct mil_function *function;
    struct ir_map opcodes, scope;
    int block_depth;
    uint32_t block_first_id;
    IR_VEC(struct mil_shadow) shadows;

    /* Lists are gathered in these, and copied to the tree once their length is known. */
    IR_VEC(double) numbers;
    IR_VEC(const char *) strings;
    IR_VEC(int64_t) dims;
    IR_VEC(const struct mil_type *) members;
    IR_VEC(struct mil_var) results;
    IR_VEC(struct mil_arg) args;
    IR_VEC(struct mil_port) ports;
};

#define mil_push(p, vec, ...) (ir_vec_push(vec, __VA_ARGS__) ? (void)0 : mil_out_of_memory(p))

/* scan.c */
void mil_scan_start(struct mil_parser *p, const struct ir_source *source);
void mil_advance(struct mil_parser *p);
/* After an error in the statement that starts at `first`: goes past its ';', or up to the '}' of
 * its block. False if there is neither. Call mil_advance next. */
bool mil_skip_statement(struct mil_parser *p, const struct mil_token *first);
char mil_peek(const struct mil_parser *p); /* The first character of the next token. */
bool mil_at_word(const struct mil_parser *p, const char *word);
bool mil_accept(struct mil_parser *p, int kind);
void mil_expect(struct mil_parser *p, int kind, const char *expectation);
void mil_expect_word(struct mil_parser *p, const char *word);
const char *mil_take_text(struct mil_parser *p, int kind, const char *expectation);
void mil_descend(struct mil_parser *p); /* Counts a level of nesting; undo with depth--. */
void *mil_keep(struct mil_parser *p, const void *bytes, size_t size_bytes);
_Noreturn void mil_syntax_error(struct mil_parser *p, const char *format, ...) IR_PRINTF(2, 3);
_Noreturn void mil_unexpected(struct mil_parser *p, const char *expectation);
_Noreturn void mil_out_of_memory(struct mil_parser *p);

/* flexible.c */
void mil_read_default_shapes(struct mil_parser *p, struct mil_function *function);

/* value.c */
int64_t mil_parse_dim(struct mil_parser *p);
const struct mil_type *mil_parse_type(struct mil_parser *p);
const struct mil_value *mil_parse_value(struct mil_parser *p);

#endif
