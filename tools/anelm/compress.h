/* The flags that compress a model, for every command that has them. */
#ifndef TOOLS_ANELM_COMPRESS_H
#define TOOLS_ANELM_COMPRESS_H

#include "tools/cli/cli.h"

/* Rows for a table of flags. The first fills a struct cli_list, and the second a string. */
#define COMPRESS_FLAG(offset)                                                  \
    {                                                                          \
        "--compress", "FORM[=PATTERN]", CLI_LIST, offset,                      \
            "Store weights as int8, lut8, lut6, lut4 or none; the later wins." \
    }
#define CALIBRATE_FLAG(offset)                                                   \
    {                                                                            \
        "--calibrate", "FILE", CLI_STRING, offset,                               \
            "Text to fit the lut forms to; by default the model writes its own." \
    }

#endif
