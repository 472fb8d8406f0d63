CREATE TABLE snapshots (
    name TEXT PRIMARY KEY,
    text TEXT NOT NULL
) STRICT;
