//! How much heap a value holds, found through its `Serialize`, because the allocator is the program's and not ours.

use std::ops::Range;

use serde::{Serialize, ser};

use crate::state::key::Unfit;

/// A table with more items than this is weighed by a sample.
const SAMPLE: usize = 16_384;
/// What an allocator adds to a block, on average.
const OVERHEAD: usize = 16;
/// The size of a `String` or `Vec` itself.
const HANDLE: usize = 3 * size_of::<usize>();

/// Adds up what a table holds.
pub(crate) struct Scale {
    bytes: usize,
    steps: usize,
    /// One item in so many is weighed.
    stride: usize,
    /// How many items come before the next that is.
    skip: usize,
}

impl Scale {
    pub(super) fn of(items: usize) -> Self {
        let stride = items.div_ceil(SAMPLE).max(1);
        Self { bytes: 0, steps: 0, stride, skip: items % stride }
    }

    pub(crate) fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.steps += 1;
    }

    /// Adds the heap behind the items, but not their own size. `parts` names what is to be weighed of one.
    pub(crate) fn add_heap<T>(&mut self, items: &[T], parts: impl Fn(&T, &mut Heap)) {
        let mut heap = Heap::default();
        items.iter().skip(self.skip).step_by(self.stride).for_each(|item| parts(item, &mut heap));
        self.skip = (self.skip + self.stride - items.len() % self.stride) % self.stride;
        self.bytes += heap.bytes * self.stride;
        self.steps += heap.steps;
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn steps(&self) -> u32 {
        self.steps.try_into().unwrap_or(u32::MAX)
    }
}

/// Walks values. Whatever lies outside the value that leads to it is on the heap.
#[derive(Default)]
pub(crate) struct Heap {
    bytes: usize,
    steps: usize,
    /// The memory that is already counted. It is empty for an element of a collection, of which serde shows only a
    /// reference.
    counted: Range<usize>,
    /// The sizes of the elements of the current collection, without the heap behind them.
    elements: usize,
}

fn place<T: ?Sized>(value: &T) -> Range<usize> {
    let start = std::ptr::from_ref(value).addr();
    start..start + size_of_val(value)
}

impl Heap {
    pub(crate) fn of<T: Serialize>(&mut self, value: &T) {
        self.counted = place(value);
        // What cannot be serialized cannot spill either, and says so then.
        let _ = value.serialize(self);
    }

    /// Counts a value's own size, if it is an element.
    fn own(&mut self, size: usize) -> Walked {
        self.steps += 1;
        self.elements += if self.counted.is_empty() { size } else { 0 };
        Ok(())
    }

    fn part<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
        let place = place(value);
        if self.counted.contains(&place.start) || place.is_empty() {
            return value.serialize(self);
        }
        *if self.counted.is_empty() { &mut self.elements } else { &mut self.bytes } += place.len();
        self.within(place, value)
    }

    fn within<T: Serialize + ?Sized>(&mut self, counted: Range<usize>, value: &T) -> Walked {
        let outer = std::mem::replace(&mut self.counted, counted);
        let walked = value.serialize(&mut *self);
        self.counted = outer;
        walked
    }

    fn collection(&mut self) -> Result<Collection<'_>, Unfit> {
        self.own(HANDLE)?;
        Ok(Collection { outer: std::mem::take(&mut self.elements), len: 0, heap: self })
    }
}

type Walked = Result<(), Unfit>;

pub(crate) struct Collection<'a> {
    heap: &'a mut Heap,
    outer: usize,
    len: usize,
}

impl Collection<'_> {
    fn close(self) -> Walked {
        let elements = std::mem::replace(&mut self.heap.elements, self.outer);
        // Its capacity is hidden. Most collections double as they grow, from room for four.
        if let Some(each) = elements.checked_div(self.len) {
            self.heap.bytes += OVERHEAD + (2 * elements).max(4 * each);
        }
        Ok(())
    }
}

macro_rules! leaves {
    ($($method:ident($($unused:ty),*) is $size:expr;)*) => {$(
        fn $method(self, $(_: $unused),*) -> Walked {
            self.own($size)
        }
    )*};
}

macro_rules! wrappers {
    ($($method:ident($($unused:ty),*);)*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $(_: $unused,)* value: &T) -> Walked {
            self.part(value)
        }
    )*};
}

macro_rules! compounds {
    ($($method:ident($($unused:ty),*);)*) => {$(
        fn $method(self, $(_: $unused),*) -> Result<Self, Unfit> {
            Ok(self)
        }
    )*};
}

type Name = &'static str;

impl<'a> ser::Serializer for &'a mut Heap {
    type Ok = ();
    type Error = Unfit;
    type SerializeSeq = Collection<'a>;
    type SerializeMap = Collection<'a>;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    leaves! {
        serialize_bool(bool) is 1; serialize_char(char) is 4; serialize_f32(f32) is 4; serialize_f64(f64) is 8;
        serialize_i8(i8) is 1; serialize_i16(i16) is 2; serialize_i32(i32) is 4; serialize_i64(i64) is 8;
        serialize_u8(u8) is 1; serialize_u16(u16) is 2; serialize_u32(u32) is 4; serialize_u64(u64) is 8;
        serialize_i128(i128) is 16; serialize_u128(u128) is 16;
        serialize_unit() is 0; serialize_unit_struct(Name) is 0;
        serialize_none() is 16; serialize_unit_variant(Name, u32, Name) is 8;
    }

    wrappers! {
        serialize_some();
        serialize_newtype_struct(Name);
        serialize_newtype_variant(Name, u32, Name);
    }

    compounds! {
        serialize_tuple(usize);
        serialize_tuple_struct(Name, usize);
        serialize_tuple_variant(Name, u32, Name, usize);
        serialize_struct(Name, usize);
        serialize_struct_variant(Name, u32, Name, usize);
    }

    fn serialize_str(self, text: &str) -> Walked {
        self.serialize_bytes(text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Walked {
        if !bytes.is_empty() && !self.counted.contains(&place(bytes).start) {
            self.bytes += OVERHEAD + bytes.len();
        }
        self.own(HANDLE)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Collection<'a>, Unfit> {
        self.collection()
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Collection<'a>, Unfit> {
        self.collection()
    }
}

macro_rules! fields {
    ($($kind:ident::$method:ident($($name:ty)?);)*) => {$(
        impl ser::$kind for &mut Heap {
            type Ok = ();
            type Error = Unfit;

            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Walked {
                self.part(value)
            }

            fn end(self) -> Walked {
                Ok(())
            }
        }
    )*};
}

fields! {
    SerializeTuple::serialize_element();
    SerializeTupleStruct::serialize_field();
    SerializeTupleVariant::serialize_field();
    SerializeStruct::serialize_field(Name);
    SerializeStructVariant::serialize_field(Name);
}

macro_rules! elements {
    ($($kind:ident { $($method:ident counts $count:literal;)* })*) => {$(
        impl ser::$kind for Collection<'_> {
            type Ok = ();
            type Error = Unfit;

            $(fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
                self.len += $count;
                self.heap.within(0..0, value)
            })*

            fn end(self) -> Walked {
                self.close()
            }
        }
    )*};
}

elements! {
    SerializeSeq { serialize_element counts 1; }
    SerializeMap { serialize_key counts 1; serialize_value counts 0; }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use compact_str::CompactString;

    use super::*;

    /// Asserts that the estimate is no less than the heap that the value needs, and not far above it.
    #[track_caller]
    fn weighs(value: impl Serialize, needed: usize) {
        let mut heap = Heap::default();
        heap.of(&value);
        assert!((needed..=needed * 5 / 2).contains(&heap.bytes), "{} for {needed}", heap.bytes);
    }

    #[test]
    fn the_heap_is_counted_and_what_lies_in_place_is_not() {
        weighs((7_u64, Some(0.5), CompactString::new("short"), String::new(), Vec::<u64>::new()), 0);
        weighs((1, "x".repeat(1000)), 1000);
        weighs(vec![0_u8; 1000], 1000);
        weighs(Some(Box::new([0_u64; 32])), 256);
        weighs(vec![(1_u64, "x".repeat(100)); 100], 100 * (32 + 100));
        weighs(vec![vec![0_u32; 100]; 100], 100 * (24 + 400));
        weighs((0..1000_u64).map(|n| (n, n)).collect::<HashMap<_, _>>(), 16_000);
    }

    #[test]
    fn a_sample_stands_for_all_items_however_they_are_cut() {
        let items: Vec<_> = (0..100_000).map(|n| "x".repeat(1 + n % 167)).collect();
        let exact: usize = items.iter().map(|item| OVERHEAD + item.len()).sum();
        for length in [1, 3, 1000, items.len()] {
            let mut scale = Scale::of(items.len());
            items.chunks(length).for_each(|items| scale.add_heap(items, |item, heap| heap.of(item)));
            assert!(scale.bytes.abs_diff(exact) < exact / 50 && scale.steps <= SAMPLE, "{}", scale.bytes);
        }
    }
}
