/* An intrusive doubly linked list. Zero-initialised is empty. */
#pragma once

#include <stddef.h>

struct link {
    struct link *previous;
    struct link *next;
};

struct list {
    struct link *first;
    struct link *last;
    size_t count;
};

void list_append(struct list *list, struct link *link);
void list_remove(struct list *list, struct link *link);

static inline void *link_owner(struct link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* The object that holds `pointer` as its `member`; NULL for NULL. */
#define LINK_OWNER(pointer, type, member) ((type *)link_owner(pointer, offsetof(type, member)))

/* The body may remove `item` itself. It must not wait, since other tasks may change the list meanwhile. */
#define LIST_EACH(type, item, list, member) \
    for (type *item = LINK_OWNER((list)->first, type, member), *item##_next = NULL; \
         item && (item##_next = LINK_OWNER(item->member.next, type, member), 1); item = item##_next)
