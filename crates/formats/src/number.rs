//! A field for measurements, which devices send as null or as text when they have none.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// Any JSON value, as a double. One that is not a number is NaN, and so neither above nor below any other.
///
/// ```
/// use sluiceway_formats::AnyNumber;
///
/// let [one, none]: [AnyNumber; 2] = serde_json::from_str(r#"[1, {"error": "offline"}]"#)?;
/// assert!(one.0 == 1.0 && none.0.is_nan());
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct AnyNumber(pub f64);

impl<'de> Deserialize<'de> for AnyNumber {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OrNan).map(Self)
    }
}

struct OrNan;

impl<'de> Visitor<'de> for OrNan {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_f64<E>(self, number: f64) -> Result<f64, E> {
        Ok(number)
    }

    fn visit_i64<E>(self, number: i64) -> Result<f64, E> {
        Ok(number as f64)
    }

    fn visit_u64<E>(self, number: u64) -> Result<f64, E> {
        Ok(number as f64)
    }

    fn visit_bool<E>(self, _: bool) -> Result<f64, E> {
        Ok(f64::NAN)
    }

    fn visit_str<E>(self, _: &str) -> Result<f64, E> {
        Ok(f64::NAN)
    }

    fn visit_unit<E>(self) -> Result<f64, E> {
        Ok(f64::NAN)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<f64, A::Error> {
        IgnoredAny.visit_seq(list).map(|_| f64::NAN)
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<f64, A::Error> {
        IgnoredAny.visit_map(object).map(|_| f64::NAN)
    }
}
