use crate::Cause;

/// The largest record that any source accepts.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

/// Turns the bytes of one record into a value.
pub trait Decoder<T>: Send + Sync + 'static {
    /// Decodes one record. An error makes it a bad record, and must not affect the next.
    ///
    /// An [`Error`](crate::Error) is instead a fault of the job, as when a service that decoding needs is away.
    fn decode(&self, bytes: &[u8]) -> Result<T, Cause>;
}

/// Turns a value into the bytes of one record.
pub trait Encoder<T>: Send + Sync + 'static {
    /// Appends the record to `out`, with no line end. An error makes it a bad record; what was appended is dropped.
    ///
    /// An [`Error`](crate::Error) is instead a fault of the job, for what would fail every record.
    fn encode(&self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause>;

    /// The same for a record of a keyed stream. A sink whose size limit covers the key as well checks it here.
    #[inline]
    fn encode_keyed(&self, _key: &[u8], record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.encode(record, out)
    }

    /// Appends what describes the layout of records like this one, such as a CSV header. Most formats have none.
    fn header(&self, _record: &T, _out: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(())
    }
}
