//! What a job did.

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Counters;

/// How a job ended, and what became of its records. Displayed, it is one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// Why it ended.
    pub outcome: Outcome,
    /// Since the job first started, including the runs that this one resumed.
    pub counts: Counts,
    /// How long this run took.
    pub elapsed: Duration,
}

/// Why a job ended, if not by an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Outcome {
    /// Its input ended, and every result is out.
    Finished,
    /// Its checkpoint says that an earlier run finished, so it read nothing.
    AlreadyFinished,
    /// It was asked to stop. Open windows and timers have not fired.
    Stopped,
    /// Whoever read its output went away.
    OutputClosed,
}

macro_rules! counts {
    ($($(#[$doc:meta])* $field:ident: $label:literal,)*) => {
        /// How many records came, went, and were left out for each reason.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        pub struct Counts {
            $($(#[$doc])* pub $field: u64,)*
            /// The job's own.
            pub counters: Counters,
        }

        impl AddAssign<&Self> for Counts {
            fn add_assign(&mut self, other: &Self) {
                $(self.$field += other.$field;)*
                self.counters += &other.counters;
            }
        }

        impl Counts {
            pub(crate) fn named(&self) -> impl Iterator<Item = (&str, u64)> {
                [$((stringify!($field), self.$field)),*].into_iter()
            }

            fn labelled(&self) -> impl Iterator<Item = (u64, &'static str)> {
                [$((self.$field, $label)),*].into_iter()
            }
        }
    };
}

counts! {
    /// Taken from the sources, good or bad.
    read: "read",
    /// Given to the outputs.
    written: "written",
    /// Valid messages with no record, such as tombstones.
    skipped: "with no value",
    /// Dropped by a filter, or turned into nothing by a flat map.
    filtered: "filtered out",
    /// Dropped as duplicates.
    duplicates: "duplicates",
    /// In a gap between windows whose slide exceeds their size.
    between_windows: "between windows",
    /// Left out of some of their windows for being late, and counted in the others.
    partly_late: "late for some windows",
    /// Left out for being late.
    late: "late",
    /// Sent to the rejects as bad.
    bad: "bad",
}

impl Summary {
    pub(crate) fn new(outcome: Outcome, counts: Counts) -> Self {
        Self { outcome, counts, elapsed: Duration::ZERO }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.elapsed.as_secs_f64();
        match self.outcome {
            Outcome::Finished => write!(f, "finished in {seconds:.2} s"),
            Outcome::AlreadyFinished => write!(f, "had already finished, so there is nothing to do"),
            Outcome::Stopped => write!(f, "stopped after {seconds:.2} s, before the end of its input"),
            Outcome::OutputClosed => write!(f, "stopped after {seconds:.2} s, as its output was closed"),
        }?;
        let shown = self.counts.labelled().enumerate().filter(|&(nth, (count, _))| nth < 2 || count > 0);
        for (nth, (count, label)) in shown {
            write!(f, "{} {count} {label}", if nth == 0 { ':' } else { ',' })?;
        }
        self.counts.counters.iter().try_for_each(|(name, count)| write!(f, "; {name}: {count}"))
    }
}
