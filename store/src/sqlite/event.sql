-- Times are milliseconds since 1970.

-- The ids of deliveries and the identities of events, hashed with their upstream.
CREATE TABLE seen (
    id INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    seen_at INTEGER NOT NULL
) STRICT;
CREATE INDEX seen_by_age ON seen (seen_at);

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    recorded_at INTEGER NOT NULL,
    json TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_age ON events (recorded_at);
