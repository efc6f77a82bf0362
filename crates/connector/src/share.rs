use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Result, codec};

/// How the processes of a cluster share the reading of a [`Source`](crate::Source).
///
/// Where they do, process 0 opens it first, and the others start from its reader's position for checkpoint 0.
#[derive(Clone, Copy, Debug, Default)]
pub enum Sharing {
    /// Process 0 reads and decodes all of it. This suits any source.
    #[default]
    Alone,
    /// Every process makes the same reads, and decodes its share of the chunks. It is for a finite, sequential source
    /// whose chunks depend only on the position and the sizes asked for.
    ByChunk,
    /// Each process reads only the splits of its [`Share`], which must interleave, though every reader lists them all.
    /// The function makes one position of the readers' own, which it is given in the order of the processes.
    BySplit(fn(&[&[u8]]) -> Result<Vec<u8>>),
}

impl Sharing {
    /// [`BySplit`](Self::BySplit), for a position that is a list with a `P` for each split, in [`codec`]'s encoding.
    pub fn by_split<P: Serialize + DeserializeOwned>() -> Self {
        Self::BySplit(|positions| {
            let lists: Vec<Vec<P>> = positions.iter().map(|bytes| codec::decode(bytes)).collect::<Result<_>>()?;
            codec::encode(&Share::join(&lists))
        })
    }
}

/// The splits that one process reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    /// Its number, from 0.
    pub process: usize,
    /// How many there are.
    pub processes: usize,
}

impl Share {
    /// Every split.
    pub const WHOLE: Self = Self { process: 0, processes: 1 };

    /// Whether the split of that number is among them.
    pub fn holds(self, split: usize) -> bool {
        split % self.processes == self.process
    }

    /// Of each process's list by split, the entries that it holds. A split that its holder has yet to hear of stands
    /// where another found it.
    pub fn join<P>(lists: &[Vec<P>]) -> Vec<&P> {
        let entry = |split: usize| {
            let holder = &lists[split.checked_rem(lists.len())?];
            holder.get(split).or_else(|| lists.iter().find_map(|list| list.get(split)))
        };
        (0..).map_while(entry).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_split_stands_where_its_owner_says() {
        let Sharing::BySplit(join) = Sharing::by_split::<u32>() else { unreachable!() };
        let [first, second] = [vec![7, 1], vec![1, 8, 0, 9]].map(|list| codec::encode(&list).unwrap());
        assert_eq!(codec::decode::<Vec<u32>>(&join(&[&first, &second]).unwrap()).unwrap(), [7, 8, 0, 9]);
    }
}
