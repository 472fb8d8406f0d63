CREATE SCHEMA IF NOT EXISTS forgegate;

CREATE TABLE schema_version (version BIGINT NOT NULL);
INSERT INTO schema_version VALUES (0);

-- Times are milliseconds since 1970. JSON is text, since jsonb refuses an escaped NUL.
CREATE FUNCTION now_ms() RETURNS BIGINT LANGUAGE sql STABLE
    AS 'SELECT floor(extract(epoch FROM statement_timestamp()) * 1000)::BIGINT';

CREATE TABLE snapshots (
    name TEXT PRIMARY KEY,
    text TEXT NOT NULL
);

-- The ids of deliveries and the identities of events, hashed with their upstream.
CREATE TABLE seen (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    hash BYTEA NOT NULL UNIQUE,
    seen_at BIGINT NOT NULL
);
CREATE INDEX seen_by_age ON seen (seen_at);

-- Not a sequence: a writer locks this row until it commits, so events become visible in the order of their ids.
CREATE TABLE event_log (last_id BIGINT NOT NULL);
INSERT INTO event_log VALUES (0);

CREATE TABLE events (
    id BIGINT PRIMARY KEY,
    recorded_at BIGINT NOT NULL,
    json TEXT NOT NULL
);
CREATE INDEX events_by_age ON events (recorded_at);

CREATE TABLE jobs (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    trigger_name TEXT NOT NULL,
    project TEXT NOT NULL,
    item TEXT,
    state TEXT NOT NULL,
    reason TEXT,
    attempts BIGINT NOT NULL DEFAULT 0,
    max_attempts BIGINT NOT NULL,
    claims BIGINT NOT NULL DEFAULT 0,
    -- When a pending job may start, or a running one's lease ends.
    due_at BIGINT NOT NULL,
    started_at BIGINT,
    finished_at BIGINT,
    -- A copy, since a job can outlive its event.
    event TEXT NOT NULL,
    output TEXT NOT NULL DEFAULT ''
);
CREATE INDEX jobs_by_trigger ON jobs (trigger_name, state);

CREATE TABLE job_credits (
    job BIGINT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    url_hash BYTEA NOT NULL,
    PRIMARY KEY (job, url_hash)
);
CREATE INDEX job_credits_by_url ON job_credits (url_hash);

-- The rest is learned again after a crash, and so is spared the write-ahead log.
CREATE UNLOGGED TABLE documents (
    name TEXT PRIMARY KEY,
    revised_at BIGINT NOT NULL,
    content BYTEA NOT NULL
);

CREATE UNLOGGED TABLE answers (
    key BYTEA PRIMARY KEY,
    fetched_at BIGINT NOT NULL,
    sealed BYTEA NOT NULL
);
-- What is encrypted does not compress.
ALTER TABLE answers ALTER sealed SET STORAGE EXTERNAL;

CREATE UNLOGGED TABLE members (
    name TEXT PRIMARY KEY,
    present_until BIGINT NOT NULL,
    report TEXT NOT NULL
);
