/* The files of compiler/library/, which are built in, so that `import` finds them wherever the
 * compiler has been installed or linked. */
#ifndef COMPILER_FRONTEND_GIR_LIBRARY_H
#define COMPILER_FRONTEND_GIR_LIBRARY_H

/* The folder that messages give for them. */
#define GIR_LIBRARY_FOLDER "<library>"

/* A file's text, or NULL. */
const char *gir_library_find(const char *name);

#endif
