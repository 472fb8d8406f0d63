CREATE TABLE queue_lanes (
    lane INTEGER PRIMARY KEY,
    upstream TEXT NOT NULL,
    credential TEXT NOT NULL,
    action TEXT NOT NULL,
    priority TEXT NOT NULL,
    paused_until INTEGER NOT NULL DEFAULT 0,
    UNIQUE (upstream, credential, action, priority)
) STRICT;

CREATE TABLE queue (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    key TEXT UNIQUE,
    lane INTEGER NOT NULL REFERENCES queue_lanes,
    upstream TEXT NOT NULL,
    target TEXT NOT NULL,
    actor TEXT NOT NULL,
    state TEXT NOT NULL,
    -- Whether it is its target's turn: it is being sent, or is the first unfinished row and none is.
    has_turn INTEGER NOT NULL,
    -- When it may be tried, which is also its place in its lane. A limit pauses the lane and leaves this alone.
    due_at INTEGER NOT NULL,
    lease INTEGER NOT NULL DEFAULT 0,
    lease_ends_at INTEGER,
    attempts INTEGER NOT NULL DEFAULT 0,
    is_repeatable INTEGER NOT NULL,
    was_deferred INTEGER NOT NULL,
    may_have_landed INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    last_error TEXT,
    last_error_kind TEXT,
    request_id TEXT,
    metadata TEXT NOT NULL,
    result TEXT NOT NULL DEFAULT 'null'
) STRICT;

-- Apart, so that a change of state does not write a large payload again.
CREATE TABLE queue_payloads (
    position INTEGER PRIMARY KEY REFERENCES queue ON DELETE CASCADE,
    payload TEXT NOT NULL
) STRICT;

CREATE INDEX queue_by_state ON queue (state);
CREATE INDEX queue_by_lane ON queue (lane, state);
CREATE INDEX queue_unfinished ON queue (upstream, target) WHERE state IN ('pending', 'waiting_for_rate_limit', 'sending');
CREATE UNIQUE INDEX queue_turns ON queue (upstream, target) WHERE has_turn;
CREATE INDEX queue_ready ON queue (lane, due_at) WHERE has_turn AND state != 'sending';
CREATE INDEX queue_closed ON queue (updated_at) WHERE state IN ('completed', 'cancelled');

-- Counting rows would take longer as they grow.
CREATE TABLE queue_counts (
    state TEXT PRIMARY KEY,
    count INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER queue_added AFTER INSERT ON queue BEGIN
    INSERT INTO queue_counts VALUES (new.state, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER queue_moved AFTER UPDATE OF state ON queue BEGIN
    UPDATE queue_counts SET count = count - 1 WHERE state = old.state;
    INSERT INTO queue_counts VALUES (new.state, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER queue_deleted AFTER DELETE ON queue BEGIN
    UPDATE queue_counts SET count = count - 1 WHERE state = old.state;
END;
