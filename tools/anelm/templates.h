/* The choices of --template, which the commands that take messages share. */
#ifndef TOOLS_ANELM_TEMPLATES_H
#define TOOLS_ANELM_TEMPLATES_H

#include <stddef.h>

/* For a flag of kind CLI_CHOICE. */
#define CLI_TEMPLATES "auto|chatml|llama3|plain"

/* Gives a choice as anelm_options takes it. */
static inline const char *cli_template_name(int choice)
{
    static const char *const names[] = {NULL, "chatml", "llama3", "plain"};
    return names[choice];
}

#endif
