//! A zstd file, which is any number of frames. The decoder reads one.

use std::io::{self, Read};

use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

pub(super) struct Frames<'a> {
    frame: Option<StreamingDecoder<&'a [u8], FrameDecoder>>,
    /// What follows the frames that have been read to their ends.
    rest: &'a [u8],
}

impl<'a> Frames<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { frame: None, rest: bytes }
    }
}

impl Read for Frames<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(frame) = &mut self.frame {
                let count = frame.read(into)?;
                if count > 0 || into.is_empty() {
                    return Ok(count);
                }
                self.rest = frame.get_ref();
                self.frame = None;
            }
            match *self.rest {
                [] => return Ok(0),
                // A frame that is to be skipped.
                [0x50..=0x5f, 0x2a, 0x4d, 0x18, a, b, c, d, ref rest @ ..] => {
                    let size = u32::from_le_bytes([a, b, c, d]) as usize;
                    self.rest = rest.get(size..).ok_or(io::ErrorKind::UnexpectedEof)?;
                }
                _ => self.frame = Some(StreamingDecoder::new(self.rest).map_err(io::Error::other)?),
            }
        }
    }
}
