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

void evidence_absorb(struct evidence *evidence, struct evidence *more)
{
    for (size_t i = 0; i < more->count; i++) {
        struct fact *from = &more->facts[i];
        if (evidence_find(evidence, from->dimension, from->name))
            continue;
        struct fact *fact = reset(evidence, from->dimension, from->name, from->type);
        fact->number = from->number;
        fact->texts = from->texts;
        from->texts = (struct strv){0};
    }
    evidence_free(more);
}

void evidence_encode(const struct evidence *evidence, struct buffer *out)
{
    record_put_int(out, (int64_t)evidence->count);
    for (size_t i = 0; i < evidence->count; i++) {
        const struct fact *fact = &evidence->facts[i];
        record_put_int(out, fact->dimension);
        record_put_string(out, fact->name);
        record_put_int(out, fact->type);
        record_put_int(out, fact->number);
        record_put_strv(out, &fact->texts);
    }
}

void evidence_decode(struct record *record, struct evidence *out)
{
    for (int64_t left = record_get_range(record, 0, LIMIT_FACTS); left > 0 && !record->failed; left--) {
        enum dimension dimension = (enum dimension)record_get_range(record, 0, DIMENSION_COUNT - 1);
        cleanup_free char *name = record_get_string(record);
        enum fact_type type = (enum fact_type)record_get_range(record, FACT_BOOL, FACT_LIST);
        struct fact *fact = reset(out, dimension, name ? name : "", type);
        fact->number = record_get_int(record);
        record_get_strv(record, &fact->texts);
        record->failed |= !name || (type == FACT_TEXT && fact->texts.count != 1);
    }
}

void evidence_free(struct evidence *evidence)
{
    for (size_t i = 0; i < evidence->count; i++) {
        free(evidence->facts[i].name);
        strv_free(&evidence->facts[i].texts);
    }
    free(evidence->facts);
    *evidence = (struct evidence){0};
}
