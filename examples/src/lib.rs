//! Runnable examples of Forgegate.
