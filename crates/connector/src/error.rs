use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// The result of anything in Sluiceway that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why one record is bad. It should name the field; the engine adds the place.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Trying again would fail the same way.
    Lasting,
    /// Something is away and may come back. A running job waits and tries again.
    Passing,
    /// A record could not be read or used, and the job has nowhere to send rejects.
    BadRecord,
    /// A newer run of the job has taken over.
    Fenced,
    /// Whoever read the output has gone, as `head` does. The job ends quietly.
    Closed,
}

/// A failure, as one line that names the place and the cause. It must hold no secret.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// An error that ends the job.
    pub fn lasting(message: impl Display) -> Self {
        Self::new(ErrorKind::Lasting, message)
    }

    /// An error that is worth another try.
    pub fn passing(message: impl Display) -> Self {
        Self::new(ErrorKind::Passing, message)
    }

    /// Says where it happened, as `place: message`.
    #[must_use]
    pub fn at(self, place: impl Display) -> Self {
        Self::new(self.kind, format_args!("{place}: {}", self.message))
    }

    /// What can be done about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The message alone, because this is what a `main` that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
