//! Joins: what a pair of rows gives, and the regular join, which keeps both sides for good.

use datafusion_common::JoinType;
use serde::{Deserialize, Serialize};

use super::changes::{Operator, Out};
use super::{Bag, HasKey};
use crate::expr::Program;
use crate::plan::keeps_unmatched;
use crate::value::{Change, Fault, Op, Row};

/// What every kind of join needs to know. Arrays hold the left side's, and then the right's.
pub(crate) struct Pairs {
    pub(crate) kind: JoinType,
    /// What a pair must satisfy beyond its key, as a filter on the joined row.
    pub(crate) condition: Option<Program>,
    pub(crate) nulls: [Row; 2],
}

impl Pairs {
    /// Whether its results are pairs, and not left rows.
    #[inline]
    pub(crate) fn gives_pairs(&self) -> bool {
        !matches!(self.kind, JoinType::LeftSemi | JoinType::LeftAnti)
    }

    /// The positions of the joined rows that are pairs.
    pub(crate) fn matching(&self, joined: &[Row]) -> Result<Vec<usize>, Fault> {
        let Some(condition) = self.condition.as_ref().filter(|_| !joined.is_empty()) else {
            return Ok((0..joined.len()).collect());
        };
        let mut batch = condition.run(joined.len(), &|position| &joined[position]);
        match batch.faults.pop_first() {
            Some((_, fault)) => Err(fault),
            None => Ok(batch.passed().map(|(_, position)| position).collect()),
        }
    }

    /// The result for a row by itself.
    pub(crate) fn alone(&self, side: usize, row: &Row) -> Row {
        if self.gives_pairs() { joined(side, row, &self.nulls[1 - side]) } else { row.clone() }
    }

    /// Whether a row with or without partners is a result by itself.
    #[inline]
    fn shows(&self, side: usize, has_partners: bool) -> bool {
        if self.kind == JoinType::LeftSemi {
            side == 0 && has_partners
        } else {
            keeps_unmatched(self.kind)[side] && !has_partners
        }
    }
}

#[inline]
fn joined(side: usize, own: &Row, other: &Row) -> Row {
    if side == 0 { own.joined(other) } else { other.joined(own) }
}

/// A change with its key, and whether it is of the right side.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sided(pub(crate) Row, pub(crate) bool, pub(crate) Change);

impl HasKey for Sided {
    #[inline]
    fn key(&self) -> &Row {
        &self.0
    }
}

pub(crate) struct Regular {
    pub(crate) pairs: Pairs,
    /// By side: whether rows may be taken back, and so must be found again.
    pub(crate) updating: [bool; 2],
}

/// How often a row is there, and how many partners it has if that matters.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Tally(u32, u32);

impl Regular {
    /// Tells a stored row that it has gained or lost a partner.
    fn count_partner(&self, side: usize, rows: &mut Bag<Tally>, position: usize, gained: bool, out: &mut Out<'_, '_>) {
        let shows = [false, true].map(|has_partners| self.pairs.shows(side, has_partners));
        if shows[0] == shows[1] {
            return;
        }
        let Tally(copies, partners) = rows.value_mut(position);
        *partners = if gained { *partners + 1 } else { partners.saturating_sub(1) };
        if *partners == u32::from(gained) {
            let op = if shows[usize::from(gained)] { Op::Insert } else { Op::Delete };
            (0..*copies).for_each(|_| out.emit(op, self.pairs.alone(side, &rows.get(position).0)));
        }
    }
}

impl Operator for Regular {
    type In = Sided;
    type State = [Bag<Tally>; 2];

    #[inline]
    fn take(
        &self,
        Sided(key, is_right, Change(op, row)): Sided,
        [left, right]: &mut Self::State,
        out: &mut Out<'_, '_>,
    ) {
        let (side, own, others) = if is_right { (1, right, left) } else { (0, left, right) };
        // In any other join, one half of an update may well have results that the other has not.
        let op = if self.pairs.kind == JoinType::Inner { op } else { op.plain() };
        let stored = if self.updating[side] { own.position(&row) } else { None };
        let is_lone = is_lone(&key);
        if !op.adds() && stored.is_none() && !is_lone {
            return;
        }
        let (mut partners, pair) = (0, |other: &Row| joined(side, &row, other));
        let mut meet = |position: usize, others: &mut Bag<Tally>, out: &mut Out<'_, '_>| {
            let copies = others.get(position).1.0;
            partners += copies;
            if op.adds() {
                self.count_partner(1 - side, others, position, true, out);
            }
            (0..copies).filter(|_| self.pairs.gives_pairs()).for_each(|_| out.emit(op, pair(&others.get(position).0)));
            if !op.adds() {
                self.count_partner(1 - side, others, position, false, out);
            }
        };
        if self.pairs.condition.is_none() {
            (0..others.len()).for_each(|position| meet(position, others, out));
        } else {
            match self.pairs.matching(&Vec::from_iter(others.iter().map(|(other, _)| pair(other)))) {
                Ok(positions) => positions.into_iter().for_each(|position| meet(position, others, out)),
                Err(fault) => return out.reject(fault),
            }
        }
        if self.pairs.shows(side, partners > 0) {
            out.emit(op, self.pairs.alone(side, &row));
        }
        match stored {
            Some(position) if op.adds() => own.value_mut(position).0 += 1,
            Some(position) if own.get(position).1.0 > 1 => own.value_mut(position).0 -= 1,
            Some(position) => own.remove(position),
            None if is_lone => {}
            None => own.push(row, Tally(1, partners)),
        }
    }
}

/// No value starts with this.
const LONE: u8 = 15;

/// A key for a row that can have no partner, as its own has a null. No row of the other side has it.
pub(crate) fn lone_key(is_right: bool, row: &Row) -> Row {
    Row::new(&[LONE, is_right.into()]).joined(row)
}

#[inline]
fn is_lone(key: &Row) -> bool {
    key.bytes().first() == Some(&LONE)
}
