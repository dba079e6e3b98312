/* The files of this directory that the daemon carries inside itself; embed.py writes the definitions. */
#pragma once

/* openrpc.json, on one line. */
extern const char openrpc_document[];

/* sql/NNNN-*.sql in order. A database's user_version counts those that it has had. */
extern const char *const sql_migrations[];
extern const int sql_migration_count;
