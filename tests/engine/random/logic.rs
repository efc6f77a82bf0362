//! The user's functions, which the engine and the model both call. Most depend on the order of their input.

use serde::{Deserialize, Serialize};

pub(super) const KEYS: u8 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) key: u8,
    pub(super) value: i64,
}

/// A small number that depends on all the values, and on their order.
pub(super) fn digest(values: impl IntoIterator<Item = i64>) -> i64 {
    values.into_iter().fold(1, |digest, value| (digest * 31 + value.rem_euclid(10_007)) % 10_007)
}

pub(super) fn rekey(row: Row) -> Row {
    Row { key: (row.value % i64::from(KEYS)) as u8, value: digest([row.key.into(), row.value]) }
}

pub(super) fn is_kept(row: &Row) -> bool {
    row.value % 4 != 0
}

pub(super) fn expand(row: Row) -> Vec<Row> {
    (0..row.value % 4).map(|nth| rekey(Row { value: row.value + nth, ..row })).collect()
}

pub(super) fn check(row: &Row) -> Result<Row, &'static str> {
    if row.value % 7 == 0 { Err("a multiple of seven") } else { Ok(*row) }
}

pub(super) fn mix(row: Row, with: i64) -> Row {
    Row { value: digest([with, row.value]), ..row }
}

pub(super) fn identity(row: &Row) -> u8 {
    row.key + KEYS * (row.value % 3) as u8
}

/// Associative, but not commutative.
pub(super) fn first_and_last(first: Row, last: Row) -> Row {
    Row { value: first.value / 100 * 100 + last.value % 100, ..first }
}

/// Its sums are rounded differently in every order.
pub(super) fn fraction(row: &Row) -> f64 {
    1.0 / (row.value as f64 + 0.3)
}

/// The state of a process that gives each key a deadline, which later rows may put off.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Watch {
    seen: i64,
    deadline: Option<i64>,
}

pub(super) enum Action {
    Emit(Row),
    Set(i64),
    Cancel(i64),
}

impl Watch {
    pub(super) fn row(&mut self, row: Row, time: i64, watermark: i64) -> Vec<Action> {
        self.seen = digest([self.seen, row.value, watermark]);
        let mut actions = Vec::new();
        if row.value % 2 == 0 {
            actions.extend(self.deadline.map(Action::Cancel));
            actions.push(Action::Emit(mix(row, self.seen)));
        }
        actions.push(Action::Set(*self.deadline.insert(time + row.value % 25 - 4)));
        actions
    }

    pub(super) fn timer(&mut self, key: u8, at: i64, watermark: i64) -> Vec<Action> {
        let mut actions = vec![Action::Emit(Row { key, value: digest([self.seen, watermark]) })];
        match self.seen % 3 {
            0 => *self = Self::default(),
            1 => {
                self.seen += 1;
                actions.push(Action::Set(at + 7));
            }
            _ => {}
        }
        actions
    }
}
