//! The Forgegate gateway: one cache and one rate-limit budget for many clients.
