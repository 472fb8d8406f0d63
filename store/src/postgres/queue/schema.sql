CREATE TABLE queue_lanes (
    -- A hash of the next four.
    lane BYTEA PRIMARY KEY,
    upstream TEXT NOT NULL,
    credential TEXT NOT NULL,
    action TEXT NOT NULL,
    priority TEXT NOT NULL,
    paused_until BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX queue_lanes_by_sender ON queue_lanes (upstream, credential);

CREATE TABLE queue (
    position BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    key TEXT UNIQUE,
    lane BYTEA NOT NULL REFERENCES queue_lanes,
    -- A hash of the upstream and the target. It is also the lock that guards their order.
    line BIGINT NOT NULL,
    target TEXT NOT NULL,
    actor TEXT NOT NULL,
    state TEXT NOT NULL,
    -- Whether it is its line's turn: it is being sent, or is the first unfinished row and none is.
    has_turn BOOLEAN NOT NULL,
    -- When it may be tried, which is also its place in its lane. A limit pauses the lane and leaves this alone.
    due_at BIGINT NOT NULL,
    lease BIGINT NOT NULL DEFAULT 0,
    lease_ends_at BIGINT,
    attempts BIGINT NOT NULL DEFAULT 0,
    is_repeatable BOOLEAN NOT NULL,
    was_deferred BOOLEAN NOT NULL,
    may_have_landed BOOLEAN NOT NULL DEFAULT false,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    last_error TEXT,
    last_error_kind TEXT,
    request_id TEXT,
    metadata TEXT NOT NULL,
    payload TEXT NOT NULL,
    result TEXT NOT NULL DEFAULT 'null'
) WITH (autovacuum_vacuum_scale_factor = 0.01);

CREATE INDEX queue_by_state ON queue (state, position);
CREATE INDEX queue_by_lane ON queue (lane, state);
CREATE INDEX queue_unfinished ON queue (line, position) WHERE state IN ('pending', 'waiting_for_rate_limit', 'sending');
CREATE UNIQUE INDEX queue_turns ON queue (line) WHERE has_turn;
CREATE INDEX queue_ready ON queue (lane, due_at, position) WHERE has_turn AND state != 'sending';
CREATE INDEX queue_closed ON queue (updated_at) WHERE state IN ('completed', 'cancelled');

-- Counting rows would take longer as they grow. The counts are in shards, so that writers seldom wait for each other.
CREATE TABLE queue_counts (
    shard INTEGER,
    state TEXT,
    count BIGINT NOT NULL,
    PRIMARY KEY (shard, state)
);

CREATE FUNCTION count_queue() RETURNS trigger LANGUAGE plpgsql SET search_path = forgegate AS $$
DECLARE
    own INTEGER := pg_backend_pid() % 16;
BEGIN
    -- It runs at the commit and takes its shard whole, so it is the last lock and cannot be part of a deadlock.
    PERFORM pg_advisory_xact_lock(TG_RELID::INTEGER, own);
    INSERT INTO queue_counts
        SELECT own, state, sum(step) FROM (VALUES (OLD.state, -1), (NEW.state, 1)) AS change (state, step)
        WHERE state IS NOT NULL GROUP BY state
        ON CONFLICT (shard, state) DO UPDATE SET count = queue_counts.count + excluded.count;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER queue_counted AFTER INSERT OR DELETE OR UPDATE OF state ON queue
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION count_queue();
