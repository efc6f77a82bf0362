//! Flink's types, and which of them meet in which.

use std::fmt;

pub(crate) const MAX_DIGITS: u8 = 38;

/// Every type admits `NULL`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub(crate) enum Type {
    /// Of a bare `NULL`.
    Null,
    Boolean,
    /// With its bits.
    Integer(u8),
    Float,
    Double,
    /// With its precision and scale.
    Decimal(u8, u8),
    Text,
    Bytes,
    /// In days since 1970.
    Date,
    /// In microseconds, as are the next three. The number is the digits of its fraction.
    Time(u8),
    Timestamp(u8),
    /// `TIMESTAMP_LTZ`.
    Instant(u8),
    Interval,
    /// An interval of years and months.
    Months,
    Array(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Row(Vec<(String, Type)>),
}

pub(crate) const INT: Type = Type::Integer(32);
pub(crate) const BIGINT: Type = Type::Integer(64);

impl Type {
    pub(crate) fn is_number(&self) -> bool {
        self.is_approximate() || self.digits().is_some()
    }

    pub(crate) fn is_approximate(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub(crate) fn is_timestamp(&self) -> bool {
        matches!(self, Self::Timestamp(_) | Self::Instant(_))
    }

    pub(crate) fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Row(_))
    }

    /// The precision and scale of an exact number.
    pub(crate) fn digits(&self) -> Option<(u8, u8)> {
        match *self {
            Self::Integer(8) => Some((3, 0)),
            Self::Integer(16) => Some((5, 0)),
            Self::Integer(32) => Some((10, 0)),
            Self::Integer(_) => Some((19, 0)),
            Self::Decimal(precision, scale) => Some((precision, scale)),
            _ => None,
        }
    }

    /// A decimal that gives up places, down to six, to keep its whole digits.
    pub(crate) fn decimal_within_limit(precision: u8, scale: u8) -> Self {
        match precision {
            ..=MAX_DIGITS => Self::Decimal(precision, scale),
            _ => Self::Decimal(MAX_DIGITS, MAX_DIGITS.saturating_sub(precision - scale).max(scale.min(6))),
        }
    }

    /// The narrowest type that holds the values of both.
    pub(crate) fn common(&self, other: &Self) -> Option<Self> {
        use Type::*;
        Some(match (self, other) {
            _ if self == other => self.clone(),
            (Null, known) | (known, Null) => known.clone(),
            (Integer(a), Integer(b)) => Integer(*a.max(b)),
            (Float, Integer(_)) | (Integer(_), Float) => Float,
            (Float | Double, number) | (number, Float | Double) if number.is_number() => Double,
            (Time(a), Time(b)) => Time(*a.max(b)),
            (Timestamp(a), Timestamp(b)) => Timestamp(*a.max(b)),
            (Instant(a), Instant(b) | Timestamp(b)) | (Timestamp(a), Instant(b)) => Instant(*a.max(b)),
            (Date, time) | (time, Date) if time.is_timestamp() => time.clone(),
            (Array(a), Array(b)) => Array(a.common(b)?.into()),
            (Map(a, x), Map(b, y)) => Map(a.common(b)?.into(), x.common(y)?.into()),
            (Row(a), Row(b)) if a.len() == b.len() => Row(a
                .iter()
                .zip(b)
                .map(|((name, a), (_, b))| Some((name.clone(), a.common(b)?)))
                .collect::<Option<_>>()?),
            _ => {
                let ((p1, s1), (p2, s2)) = self.digits().zip(other.digits())?;
                let whole = (p1 - s1).max(p2 - s2);
                let scale = s1.max(s2).min(MAX_DIGITS - whole);
                Decimal(whole + scale, scale)
            }
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Integer(8) => f.write_str("TINYINT"),
            Self::Integer(16) => f.write_str("SMALLINT"),
            Self::Integer(32) => f.write_str("INT"),
            Self::Integer(_) => f.write_str("BIGINT"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal(precision, scale) => write!(f, "DECIMAL({precision}, {scale})"),
            Self::Text => f.write_str("STRING"),
            Self::Bytes => f.write_str("BYTES"),
            Self::Date => f.write_str("DATE"),
            Self::Time(digits) => write!(f, "TIME({digits})"),
            Self::Timestamp(digits) => write!(f, "TIMESTAMP({digits})"),
            Self::Instant(digits) => write!(f, "TIMESTAMP_LTZ({digits})"),
            Self::Interval => f.write_str("INTERVAL DAY TO SECOND"),
            Self::Months => f.write_str("INTERVAL YEAR TO MONTH"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Row(fields) => {
                write!(f, "ROW<{}>", listed(fields.iter().map(|(name, ty)| format!("`{name}` {ty}"))))
            }
        }
    }
}

/// The items with commas between.
pub(crate) fn listed(items: impl IntoIterator<Item: fmt::Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
