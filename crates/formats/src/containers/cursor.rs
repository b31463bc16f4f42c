//! Reads the fields of a record in turn.

pub(crate) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn at(bytes: &'a [u8], offset: usize) -> Option<Self> {
        bytes.get(offset..).map(Self)
    }

    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// Little-endian, in so many bytes.
    pub fn number(&mut self, size: usize) -> Option<usize> {
        Some(self.take(size)?.iter().rev().fold(0, |all, byte| all << 8 | usize::from(*byte)))
    }

    pub fn big_word(&mut self) -> Option<usize> {
        Some(u32::from_be_bytes(*self.take(4)?.first_chunk()?) as usize)
    }

    /// Bytes after their count, which takes so many bytes.
    pub fn counted(&mut self, size: usize) -> Option<&'a [u8]> {
        let count = self.number(size)?;
        self.take(count)
    }

    /// Bytes after their count, which has seven bits in each of its bytes.
    pub fn prefixed(&mut self) -> Option<&'a [u8]> {
        let mut count = 0;
        for by in (0..35).step_by(7) {
            let byte = self.number(1)?;
            count |= (byte & 0x7f) << by;
            if byte < 0x80 {
                break;
            }
        }
        self.take(count)
    }
}
