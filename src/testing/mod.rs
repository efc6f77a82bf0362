//! Testing functions and jobs on the real engine, with no sleeping.
//!
//! | to | use |
//! | --- | --- |
//! | feed a [`Process`](crate::Process) or [`CoProcess`](crate::CoProcess), and see its state and timers | [`Harness`] |
//! | feed a whole job, step by step | [`JobHarness`] |
//! | check that crashes and rescaling change no result | [`Crashes`] |

mod crashes;
mod function;
mod job;
mod ledger;
mod ration;
mod spilling;

use sluiceway_connector::Timestamp;

pub use self::crashes::Crashes;
pub use self::function::Harness;
pub use self::job::{Input, JobHarness};
pub use self::spilling::spilling;

/// Where a harness's wall clock starts: 2100-01-01T00:00Z, so that no test's event time is ahead of it.
pub const START: Timestamp = Timestamp::from_secs(4_102_444_800);
