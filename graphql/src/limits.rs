//! The bounds on what is parsed and merged.

/// The most bytes in a JSON request body. A mutation's variables may carry whole files.
pub const MAX_BODY_BYTES: usize = 64 << 20;

/// The most bytes in a document's text.
pub const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// The most tokens in a document, counting commas, comments and runs of white space.
pub const MAX_TOKENS: usize = 500_000;

/// The deepest nesting of selections (each fragment is a level), of values and of JSON.
pub const MAX_DEPTH: usize = 100;

/// The most fields in an operation once its fragments are inlined.
pub const MAX_FIELDS: usize = 200_000;

/// The most JSON values in a request body, and the most values or fields that substitution and inlining may copy.
pub const MAX_VALUES: usize = 1_000_000;

/// The most members that one [`Batch`](crate::Batch) takes.
pub const MAX_BATCH_MEMBERS: usize = 10_000;
