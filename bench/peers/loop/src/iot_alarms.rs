//! `--above var2=99`. Threads take chunks as they come, and the alarms leave in input order.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use compact_str::CompactString;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::io::{Input, Output, json_lines};
use crate::threads::on_each;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reading {
    device_id: u64,
    timestamp: i64,
    data: Pairs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Alarm<'a> {
    device_id: u64,
    timestamp: i64,
    alarm_var: &'a str,
    alarm_value: f64,
}

pub fn run(input: &Input) {
    let (next, finished) = (AtomicU64::new(0), Mutex::new((0, BTreeMap::new())));
    on_each(|_| {
        let mut buffer = Vec::new();
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for chunk in claimed.take_while(|&chunk| chunk < input.chunks()) {
            let mut output = Output::default();
            json_lines(input.read(chunk, &mut buffer), |Reading { device_id, timestamp, data }| {
                for (name, value) in data.0.iter().filter(|(name, value)| name == "var2" && *value > 99.0) {
                    output.put(&Alarm { device_id, timestamp, alarm_var: name, alarm_value: *value });
                }
            });
            let (due, waiting) = &mut *finished.lock().unwrap();
            waiting.insert(chunk, output);
            while let Some(mut output) = waiting.remove(due) {
                output.flush();
                *due += 1;
            }
        }
    });
}

/// A JSON object as a list, with no hashing.
struct Pairs(Vec<(CompactString, f64)>);

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(2)))
    }
}

impl<'de> Visitor<'de> for Pairs {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object of numbers")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut members: M) -> Result<Self, M::Error> {
        while let Some(pair) = members.next_entry()? {
            self.0.push(pair);
        }
        Ok(self)
    }
}
