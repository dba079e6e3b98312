-- Times are milliseconds since the epoch. Paths are BLOBs. File content stays outside, in the stores.

CREATE TABLE workspaces (
    id          TEXT PRIMARY KEY,
    uid         INTEGER NOT NULL,
    credentials BLOB NOT NULL,    -- of its last caller, for work that the daemon starts by itself
    source      BLOB NOT NULL,
    home        BLOB,
    name        TEXT,             -- NULL: one-shot
    mode        TEXT NOT NULL,
    backend     TEXT NOT NULL,
    policy      TEXT NOT NULL,    -- JSON, resolved
    state       TEXT NOT NULL,    -- ready, lost, removing, or gone (kept for undo)
    pending     INTEGER NOT NULL, -- holds changes or checkpoints
    applying    INTEGER NOT NULL, -- an apply or undo may be under way
    session_pid INTEGER NOT NULL, -- the init of its live sandbox; 0 for none, -1 for several
    created_at  INTEGER NOT NULL,
    used_at     INTEGER NOT NULL,
    applied_at  INTEGER NOT NULL  -- 0: nothing to undo
) STRICT, WITHOUT ROWID;

CREATE INDEX workspaces_applied ON workspaces (uid, source, applied_at) WHERE applied_at > 0;

-- The large columns come last, so that listing runs never reads them.
CREATE TABLE runs (
    number         INTEGER PRIMARY KEY,
    id             TEXT NOT NULL UNIQUE,
    uid            INTEGER NOT NULL,
    workspace      TEXT NOT NULL,
    source         BLOB NOT NULL,
    status         TEXT NOT NULL,
    saved_at       INTEGER NOT NULL,
    stored_bytes   INTEGER NOT NULL,
    chain_sequence INTEGER,          -- the three chain columns are NULL until the run has ended
    chain_previous TEXT,
    chain_hash     TEXT,             -- SHA-256 of chain_previous, id, record, audit and changes, a line each
    stdout_total   INTEGER NOT NULL, -- bytes written; when more than those kept, the gap follows the head
    stdout_head    INTEGER NOT NULL,
    stderr_total   INTEGER NOT NULL,
    stderr_head    INTEGER NOT NULL,
    record         TEXT NOT NULL,    -- JSON: the run without the parts below
    audit          TEXT NOT NULL,    -- JSON
    changes        TEXT NOT NULL,    -- JSON: the change set
    stdout         BLOB NOT NULL,
    stderr         BLOB NOT NULL
) STRICT;

CREATE INDEX runs_by_user ON runs (uid, number);
CREATE UNIQUE INDEX runs_by_chain ON runs (uid, chain_sequence);

-- Both ends of each user's chain of audits. Retention moves the base; a run that ends moves the head.
CREATE TABLE chains (
    uid           INTEGER PRIMARY KEY,
    base_sequence INTEGER NOT NULL,
    base_hash     TEXT NOT NULL,
    head_sequence INTEGER NOT NULL,
    head_hash     TEXT NOT NULL
) STRICT;
