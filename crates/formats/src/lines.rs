use sluiceway_connector::{Cause, Decoder, Encoder};

/// Plain text, a line to a record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lines;

impl Decoder<String> for Lines {
    fn decode(&self, bytes: &[u8]) -> Result<String, Cause> {
        Ok(str::from_utf8(bytes)?.to_owned())
    }
}

impl Encoder<String> for Lines {
    fn encode(&self, record: &String, out: &mut Vec<u8>) -> Result<(), Cause> {
        out.extend_from_slice(record.as_bytes());
        Ok(())
    }
}
