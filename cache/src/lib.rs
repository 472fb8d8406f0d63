//! Forgegate's TTL cache, quota manager and request engine.
