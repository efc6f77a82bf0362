use serde::{Serialize, de::DeserializeOwned};
use sluiceway_connector::{Cause, Decoder, Encoder};

/// One JSON value to a message, or to a line of a file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Json;

impl<T: DeserializeOwned> Decoder<T> for Json {
    fn decode(&self, bytes: &[u8]) -> Result<T, Cause> {
        Ok(serde_json::from_slice(bytes)?)
    }
}

impl<T: Serialize> Encoder<T> for Json {
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(serde_json::to_writer(out, record)?)
    }
}
