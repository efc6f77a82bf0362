//! A checkpoint's state as JSON, for a tool that does not have the job's types.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use rmpv::Value as Packed;
use serde_json::{Map, Value, json};
use sluiceway_checkpoint::{Entry, Location, StepSummary};
use sluiceway_connector::{Error, Result, Timestamp};

use crate::state::collections::{Reference, is_list_entry};
use crate::state::{NEVER, key};

/// Reads one step's state in a checkpoint, without disturbing a job that is running.
pub struct State<'a> {
    /// A folder, or `s3://BUCKET/PATH`.
    pub location: &'a str,
    /// The name of a kept checkpoint, in place of the newest.
    pub kept: Option<&'a str>,
    /// The step's name.
    pub step: &'a str,
    /// Spells bytes whose meaning the caller knows, given the step's description. Others become text or Base64.
    pub spell: &'a dyn Fn(&str, &[u8]) -> Option<Value>,
}

impl State<'_> {
    /// Visits an object for each key, in no useful order. `docs/operating.md` lists its members.
    pub fn each(&self, visit: &mut dyn FnMut(Value) -> Result<()>) -> Result<()> {
        let step = Location::open(self.location)?.entries(self.kept, self.step, &mut |step, entries| {
            let (parts, keys): (Vec<&Entry<'_>>, Vec<_>) = entries.iter().partition(|it| is_list_entry(it.key));
            let parts = parts.into_iter().filter_map(|part| Some((part.key, part.value?))).collect();
            let speller = Speller { step, spell: self.spell, parts };
            keys.into_iter().try_for_each(|entry| visit(speller.entry(entry)?))
        })?;
        // A step with no keys has only a value, such as a source's position.
        if step.has_tables || step.value.is_empty() {
            return Ok(());
        }
        let speller = Speller { step: &step, spell: self.spell, parts: HashMap::new() };
        visit(json!({ "value": speller.unpack(&step.value)? }))
    }
}

struct Speller<'a> {
    step: &'a StepSummary,
    spell: &'a dyn Fn(&str, &[u8]) -> Option<Value>,
    /// The entries of long lists, which are stored apart from the keys that hold them.
    parts: HashMap<&'a [u8], &'a [u8]>,
}

impl Speller<'_> {
    fn entry(&self, entry: &Entry<'_>) -> Result<Value> {
        // What `serving` has put before it says nothing of the table.
        let kind = self.step.shape.rsplit(", with ").next().unwrap_or_default();
        let mut line = if kind.starts_with("exact deduplication") {
            json!({ "key": key::decode(entry.key, &|bytes| self.bytes(bytes)).ok_or_else(broken)? })
        } else {
            let (key, value) = (self.unpack(entry.key)?, self.unpack(entry.value.unwrap_or_default())?);
            match (key.as_array().map(Vec::as_slice), value.as_array().map(Vec::as_slice)) {
                (_, Some([state, timers])) if self.step.shape.contains(" keyed by ") => {
                    json!({ "key": key, "value": state, "timers": timers[0], "wall_timers": timers[1] })
                }
                (Some([first, last, key]), _) => json!({ "key": key, "value": value, "windows": [first, last] }),
                _ => json!({ "key": key, "value": value }),
            }
        };
        if entry.expires != NEVER {
            line["expires"] = Timestamp::from_millis(entry.expires).to_string().into();
        }
        Ok(line)
    }

    fn unpack(&self, mut bytes: &[u8]) -> Result<Value> {
        self.json(rmpv::decode::read_value(&mut bytes).map_err(|_| broken())?)
    }

    fn json(&self, packed: Packed) -> Result<Value> {
        Ok(match packed {
            Packed::Nil => Value::Null,
            Packed::Boolean(truth) => truth.into(),
            Packed::Integer(number) => number.as_i64().map_or_else(|| number.as_u64().into(), Value::from),
            Packed::F32(number) => number.into(),
            Packed::F64(number) => number.into(),
            Packed::String(text) => String::from_utf8_lossy(text.as_bytes()).into(),
            Packed::Binary(bytes) | Packed::Ext(_, bytes) => {
                self.list(&bytes).unwrap_or_else(|| Ok(self.bytes(&bytes)))?
            }
            Packed::Array(elements) => elements.into_iter().map(|it| self.json(it)).collect::<Result<_>>()?,
            Packed::Map(entries) => {
                let member = |(key, value)| {
                    let name = self.json(key).map(|key| key.as_str().map_or_else(|| key.to_string(), str::to_owned));
                    Ok((name?, self.json(value)?))
                };
                entries.into_iter().map(member).collect::<Result<Map<_, _>>>()?.into()
            }
        })
    }

    /// The list that the bytes stand in for, if they do.
    fn list(&self, bytes: &[u8]) -> Option<Result<Value>> {
        let parts =
            Reference::from_bytes(bytes)?.keys().map(|key| self.parts.get(&key[..])).collect::<Option<Vec<_>>>();
        parts.filter(|parts| !parts.is_empty()).map(|parts| parts.into_iter().map(|part| self.unpack(part)).collect())
    }

    fn bytes(&self, bytes: &[u8]) -> Value {
        (self.spell)(&self.step.shape, bytes).unwrap_or_else(|| match str::from_utf8(bytes) {
            Ok(text) => text.into(),
            Err(_) => json!({ "base64": BASE64_STANDARD.encode(bytes) }),
        })
    }
}

fn broken() -> Error {
    Error::lasting("an entry of the step's state cannot be decoded")
}
