/* The variables that decide a view: those that name a path, and those that move a credential store. The server selects
 * them, so that no other value reaches the worker or the key of a prebuilt sandbox. Pure, so that it links no git. */
#pragma once

#include <stddef.h>

enum meaning {
    NAMES_CERTIFICATES, /* public, and needed under every policy */
    NAMES_PATHS,        /* files and directories that are read, with colons between them */
    NAMES_TOOL_HOME,    /* a directory that its tool also writes */
    NAMES_CACHE,
    NAMES_SETTINGS, /* a directory for all programs, of which HOME_TOOLS shows only a part */
    NAMES_PROGRAM,
    NAMES_ENVIRONMENT, /* a virtual one */
    NAMES_FOR_OTHERS,  /* another step reads it */
};

struct variable {
    const char *name;
    enum meaning meaning;
    const char *alias; /* where in the home it would be without the variable */
};

extern const struct variable known_variables[];
extern const size_t known_variable_count;

const struct variable *known_variable_find(const char *name);

/* The stores whose names begin with `prefix` are also looked for in the directory that the variable names. With no
 * prefix, the variable names stores itself, with colons between them. */
struct relocation {
    const char *variable;
    const char *prefix;
};

/* `assignment` is NAME=VALUE. */
const struct relocation *relocation_find(const char *assignment);
