CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    trigger_name TEXT NOT NULL,
    project TEXT NOT NULL,
    item TEXT,
    state TEXT NOT NULL,
    reason TEXT,
    attempts INTEGER NOT NULL DEFAULT 0,
    max_attempts INTEGER NOT NULL,
    claims INTEGER NOT NULL DEFAULT 0,
    -- When a pending job may start, or a running one's lease ends.
    due_at INTEGER NOT NULL,
    started_at INTEGER,
    finished_at INTEGER,
    -- A copy, since a job can outlive its event.
    event TEXT NOT NULL,
    output TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX jobs_by_trigger ON jobs (trigger_name, state);
CREATE INDEX jobs_by_end ON jobs (state = 'skipped', finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE job_credits (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    url TEXT NOT NULL,
    PRIMARY KEY (job, url)
) STRICT;
CREATE INDEX job_credits_by_url ON job_credits (url);
