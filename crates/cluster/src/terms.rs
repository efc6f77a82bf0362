//! What the processes of a cluster must agree on.

use serde::{Deserialize, Serialize};

/// One thing that must be the same in every process, such as the job's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Term {
    name: String,
    value: String,
    hidden: bool,
}

impl Term {
    /// A term whose value a refusal may quote.
    pub fn new(name: impl Into<String>, value: impl ToString) -> Self {
        Self { name: name.into(), value: value.to_string(), hidden: false }
    }

    /// A term whose value may hold a password.
    pub fn hidden(name: impl Into<String>, value: impl ToString) -> Self {
        Self { hidden: true, ..Self::new(name, value) }
    }
}

/// The first way in which a caller's terms differ from those of process `judge`.
pub(crate) fn difference(theirs: &[Term], ours: &[Term], judge: usize) -> Option<String> {
    let value = |terms: &'_ [Term], name: &str| Some(terms.iter().find(|term| term.name == name)?.value.clone());
    ours.iter().chain(theirs).find_map(|Term { name, hidden, .. }| match (value(theirs, name), value(ours, name)) {
        (theirs, ours) if theirs == ours => None,
        _ if *hidden => Some(format!("its {name} differs from that of process {judge}")),
        (theirs, ours) => {
            let [theirs, ours] = [theirs, ours].map(|value| value.unwrap_or_else(|| "absent".to_owned()));
            Some(format!("its {name} is {theirs}, but that of process {judge} is {ours}"))
        }
    })
}
