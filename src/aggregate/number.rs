use std::ops::{AddAssign, SubAssign};

use crate::Data;

/// What [`Sum`](super::Sum) and [`Mean`](super::Mean) can add up.
pub trait Number: Data + Copy {
    /// The type of a sum: `i128` for integers, which therefore never wrap, and `f64` for floats.
    type Total: Data + Copy + AddAssign + SubAssign + From<Self>;

    /// Whether adding and subtracting lose nothing.
    const EXACT: bool;

    /// The total as a float.
    fn approximate(total: Self::Total) -> f64;
}

macro_rules! numbers {
    ($total:ty, $exact:literal: $($number:ty),*) => {$(
        impl Number for $number {
            type Total = $total;

            const EXACT: bool = $exact;

            fn approximate(total: $total) -> f64 {
                total as f64
            }
        }
    )*};
}

numbers!(i128, true: i8, i16, i32, i64, u8, u16, u32, u64);
numbers!(f64, false: f32, f64);
