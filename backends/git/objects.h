/* A repository's objects, loose and packed. libgit2 is not asked: it knows no SHA-256, needs a real directory, and
 * would follow links and wait on pipes there. Runs as the caller. */
#pragma once

#include "backends/git/files.h"
#include "backends/git/pack.h"

#define LIMIT_OBJECT_SECONDS 20 /* of processor time for all that is done with one store; then -ETIME */

#define LIMIT_VISITED_BYTES (512L * 1024 * 1024)

struct object_store;

/* `files` is borrowed. `alternates` are further directories of objects, as absolute paths. */
struct object_store *object_store_new(const struct git_files *files, size_t id_size, const struct strv *alternates);
void object_store_free(struct object_store *store);

size_t object_store_id_size(const struct object_store *store);
/* 0, or -ETIME. For loops that may not read. */
int object_store_check_time(struct object_store *store);
/* A few small trees can name one another to stand for billions of paths. Counts the memory that a visitor may need
 * for one: 0, or -E2BIG beyond the limit. */
int object_store_spend(struct object_store *store, size_t bytes);
/* A partial clone lacks objects, and fetches them when they are needed. */
bool object_store_is_partial(struct object_store *store);

bool object_exists(struct object_store *store, const struct object_id *id);
/* Fills the empty `out`, and returns the object's type. -ENOENT if it is missing, -EBADMSG if it is not what its name
 * says. */
int object_read(struct object_store *store, const struct object_id *id, struct buffer *out);
/* The same where any other type is -EBADMSG. */
int object_read_as(struct object_store *store, const struct object_id *id, enum object_type type, struct buffer *out);

/* Fills the empty `out` from one loose file, and returns the object's type. */
int object_read_loose(int fd, struct buffer *out);

struct object_id object_id_of(size_t id_size, enum object_type type, const char *content, size_t size);
/* Adds the loose file of an object to `out`, unless the store has the object. The store cannot read it. */
struct object_id object_add(struct object_store *store, enum object_type type, const struct buffer *content,
                            struct git_writes *out);
