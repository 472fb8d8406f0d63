//! Why a request was refused.

/// A request that is malformed or past a limit. The message quotes no string and no variable's value.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("invalid GraphQL request: {0}")]
    Invalid(String),
    #[error("the GraphQL request exceeds the limit of {limit} {unit}")]
    TooLarge { limit: usize, unit: &'static str },
}

impl Error {
    /// Whether the request is past a limit of size or nesting, and not merely malformed.
    pub fn is_too_large(&self) -> bool {
        matches!(self.0, Cause::TooLarge { .. })
    }

    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self(Cause::Invalid(reason.into()))
    }

    pub(crate) fn too_large(limit: usize, unit: &'static str) -> Self {
        Self(Cause::TooLarge { limit, unit })
    }
}

pub(crate) fn within(amount: usize, limit: usize, unit: &'static str) -> Result<(), Error> {
    if amount > limit { Err(Error::too_large(limit, unit)) } else { Ok(()) }
}
