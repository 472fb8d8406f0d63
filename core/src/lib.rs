//! Models, errors and traits that Forgegate's providers and engine share.
