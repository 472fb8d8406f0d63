//! Simulated providers and the conformance suite for Forgegate.
