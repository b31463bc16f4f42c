//! Length-prefixed messages between the host and a process inside.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most that one message may hold. The other side may be lying.
pub const MAX_BYTES: usize = 1 << 30;

pub fn write_bytes(to: &mut (impl Write + ?Sized), bytes: &[u8]) -> io::Result<()> {
    if bytes.len() > MAX_BYTES {
        return Err(io::Error::other("the message is over 1 GiB"));
    }
    to.write_all(&(bytes.len() as u32).to_le_bytes())?;
    to.write_all(bytes)?;
    to.flush()
}

/// Replaces the contents of `bytes` with the next message. Memory grows only as bytes arrive.
pub fn read_bytes(from: &mut (impl Read + ?Sized), bytes: &mut Vec<u8>) -> io::Result<()> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_BYTES {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "the message is over 1 GiB"));
    }
    bytes.clear();
    bytes.reserve(length.min(1 << 20));
    if from.take(length as u64).read_to_end(bytes)? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}

/// Sends a value in postcard's encoding, which has no room for untagged, flattened or skipped fields.
pub fn write(to: &mut (impl Write + ?Sized), value: &impl Serialize) -> io::Result<()> {
    write_bytes(to, &postcard::to_stdvec(value).map_err(io::Error::other)?)
}

pub fn read<T: DeserializeOwned>(from: &mut (impl Read + ?Sized)) -> io::Result<T> {
    let mut bytes = Vec::new();
    read_bytes(from, &mut bytes)?;
    postcard::from_bytes(&bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}
