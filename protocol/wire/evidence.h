/* What was read back from a finished sandbox just before exec, as named facts. */
#pragma once

#include "protocol/base/pass.h"
#include "protocol/policy/policy.h"

enum fact_type {
    FACT_BOOL,
    FACT_INT,
    FACT_TEXT,
    FACT_LIST,
};

struct fact {
    enum dimension dimension;
    char *name;
    enum fact_type type;
    int64_t number;    /* FACT_BOOL, FACT_INT */
    struct strv texts; /* FACT_LIST; one item for FACT_TEXT */
};

struct evidence {
    struct fact *facts;
    size_t count;
    size_t capacity;
};

void pass_evidence(struct pass pass, struct evidence *evidence);
void evidence_free(struct evidence *evidence);

/* Each replaces a fact of the same dimension and name. */
void evidence_set_bool(struct evidence *evidence, enum dimension dimension, const char *name, bool value);
void evidence_set_int(struct evidence *evidence, enum dimension dimension, const char *name, int64_t value);
void evidence_set_text(struct evidence *evidence, enum dimension dimension, const char *name, const char *value);
void evidence_set_list(struct evidence *evidence, enum dimension dimension, const char *name, const struct strv *value);
/* Adds to a list, which need not exist yet. */
void evidence_append(struct evidence *evidence, enum dimension dimension, const char *name, const char *item);

/* NULL when nothing of that name was read back. */
struct fact *evidence_find(const struct evidence *evidence, enum dimension dimension, const char *name);
