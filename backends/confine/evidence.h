/* What was read back from a finished sandbox just before exec, as named facts. */
#pragma once

#include "backends/policy/policy.h"
#include "protocol/base/record.h"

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

void evidence_free(struct evidence *evidence);
