-- JSON: what a replay needs and the record lacks (daemon/server/run/replay.h). NULL in a run from before this column.
ALTER TABLE runs ADD COLUMN recipe TEXT;
