//! What is wrong with a script, and where.

use std::fmt::{self, Display};

use sqlparser::tokenizer::Span;

/// The result of anything that reads or plans SQL.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A script's fault. It shows as `line 3, column 8: …`, and never quotes the value of an option.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    place: Option<Place>,
    message: String,
}

/// A position in a script. Both numbers start at 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd)]
pub struct Place {
    /// Its line.
    pub line: u64,
    /// Its character in that line.
    pub column: u64,
}

impl From<Span> for Place {
    fn from(span: Span) -> Self {
        Self { line: span.start.line, column: span.start.column }
    }
}

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self { place: None, message: message.to_string() }
    }

    /// Such as "unknown column `prodcut`; did you mean `product`?".
    pub(crate) fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let lower = name.to_lowercase();
        let distances = known.into_iter().map(|it| (strsim::damerau_levenshtein(&lower, &it.to_lowercase()), it));
        match distances.filter(|&(distance, _)| distance <= (name.len() / 3).clamp(1, 4)).min() {
            Some((_, near)) => Self::new(format_args!("unknown {kind} `{name}`; did you mean `{near}`?")),
            None => Self::new(format_args!("unknown {kind} `{name}`")),
        }
    }

    pub(crate) fn unsupported(what: impl Display) -> Self {
        Self::new(format_args!("{what} is not supported"))
    }

    /// Says where, unless a closer place is known.
    pub(crate) fn at(self, place: impl Into<Place>) -> Self {
        Self { place: self.place.or(Some(place.into()).filter(|place| place.line > 0)), ..self }
    }

    /// Where in the script it is.
    pub fn place(&self) -> Option<Place> {
        self.place
    }
}

pub(crate) trait At<T> {
    fn at(self, place: impl Into<Place>) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for Result<T, E> {
    fn at(self, place: impl Into<Place>) -> Result<T> {
        self.map_err(|error| error.into().at(place))
    }
}

/// Returns an error with a formatted message.
macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::Error::new(format_args!($($message)*)))
    };
}
pub(crate) use fail;

impl From<datafusion_common::DataFusionError> for Error {
    fn from(error: datafusion_common::DataFusionError) -> Self {
        Self::new(format_args!("the query cannot be planned: {}", error.message()))
    }
}

impl From<sluiceway::Error> for Error {
    fn from(error: sluiceway::Error) -> Self {
        Self::new(error)
    }
}

impl From<Error> for sluiceway::Error {
    fn from(error: Error) -> Self {
        Self::lasting(error)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { line, column }) = self.place {
            write!(f, "line {line}, column {column}: ")?;
        }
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
