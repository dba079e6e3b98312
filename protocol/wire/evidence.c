#include "protocol/wire/evidence.h"

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_FACTS 256

struct fact *evidence_find(const struct evidence *evidence, enum dimension dimension, const char *name)
{
    for (size_t i = 0; i < evidence->count; i++)
        if (evidence->facts[i].dimension == dimension && string_equal(evidence->facts[i].name, name))
            return &evidence->facts[i];
    return NULL;
}

/* An empty fact of that name, in place of any that was there. */
static struct fact *reset(struct evidence *evidence, enum dimension dimension, const char *name, enum fact_type type)
{
    struct fact *fact = evidence_find(evidence, dimension, name);
    if (!fact) {
        evidence->facts = array_reserve(evidence->facts, &evidence->capacity, evidence->count + 1, sizeof(*fact));
        fact = &evidence->facts[evidence->count++];
        *fact = (struct fact){.dimension = dimension, .name = xstrdup(name)};
    }
    fact->type = type;
    fact->number = 0;
    strv_free(&fact->texts);
    return fact;
}

void evidence_set_bool(struct evidence *evidence, enum dimension dimension, const char *name, bool value)
{
    reset(evidence, dimension, name, FACT_BOOL)->number = value;
}

void evidence_set_int(struct evidence *evidence, enum dimension dimension, const char *name, int64_t value)
{
    reset(evidence, dimension, name, FACT_INT)->number = value;
}

void evidence_set_text(struct evidence *evidence, enum dimension dimension, const char *name, const char *value)
{
    strv_add(&reset(evidence, dimension, name, FACT_TEXT)->texts, value);
}

void evidence_set_list(struct evidence *evidence, enum dimension dimension, const char *name, const struct strv *value)
{
    strv_extend(&reset(evidence, dimension, name, FACT_LIST)->texts, value);
}

void evidence_append(struct evidence *evidence, enum dimension dimension, const char *name, const char *item)
{
    struct fact *fact = evidence_find(evidence, dimension, name);
    if (!fact || fact->type != FACT_LIST)
        fact = reset(evidence, dimension, name, FACT_LIST);
    strv_add(&fact->texts, item);
}

static void pass_fact(struct pass pass, void *item)
{
    struct fact *fact = item;
    PASS_RANGE(pass, &fact->dimension, 0, DIMENSION_COUNT - 1);
    pass_string(pass, &fact->name);
    PASS_RANGE(pass, &fact->type, FACT_BOOL, FACT_LIST);
    PASS_INT(pass, &fact->number);
    pass_strv(pass, &fact->texts);
    if (pass.in && (!fact->name || (fact->type == FACT_TEXT && fact->texts.count != 1)))
        pass.in->failed = true;
}

void pass_evidence(struct pass pass, struct evidence *evidence)
{
    PASS_ARRAY(pass, &evidence->facts, &evidence->count, LIMIT_FACTS, pass_fact);
}

void evidence_free(struct evidence *evidence)
{
    pass_evidence(PASS_FREE, evidence);
    *evidence = (struct evidence){0};
}
