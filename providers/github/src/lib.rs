//! GitHub provider for Forgegate.
