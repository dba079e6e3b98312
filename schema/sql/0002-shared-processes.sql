-- 1: its runs and shells see each other's processes, and what a run leaves in the background lives on.
ALTER TABLE workspaces ADD COLUMN shared_processes INTEGER NOT NULL DEFAULT 0;
