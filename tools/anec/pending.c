/* Lets anec link until the rule checker and the explanations exist. */
#include "ir/mil/check.h"

bool mil_check(const struct mil_program *program, const struct mil_check_options *options)
{
    return program && options;
}

void ir_document_rules(struct ir_text *out)
{
    ir_text_puts(out, "not implemented\n");
}

void ir_explain_rule(struct ir_text *out, enum ir_rule rule)
{
    (void)rule;
    ir_document_rules(out);
}
