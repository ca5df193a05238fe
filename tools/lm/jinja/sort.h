/* Python's sort, which is stable. qsort is not, and a comparison could not leave it by longjmp. */
#ifndef TOOLS_LM_JINJA_SORT_H
#define TOOLS_LM_JINJA_SORT_H

#include "tools/lm/jinja/value.h"

/* A new list of the items, in the order of their keys. */
struct jinja_list jinja_sort(struct jinja_machine *m, struct jinja_list items,
                             struct jinja_list keys, bool reverse);

#endif
