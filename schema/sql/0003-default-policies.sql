-- The policy for requests that name none.
CREATE TABLE default_policies (
    uid    INTEGER NOT NULL,
    source BLOB NOT NULL, -- empty: every source of the user's that has no row of its own
    policy TEXT NOT NULL, -- JSON, as the user gave it
    PRIMARY KEY (uid, source)
) STRICT;

-- 1: no request has named its policy, which is therefore the default one. -1: it is older than this column.
ALTER TABLE workspaces ADD COLUMN follows_default INTEGER NOT NULL DEFAULT -1;
