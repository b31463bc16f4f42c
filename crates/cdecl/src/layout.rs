//! Sizes, alignments and offsets, as GCC has them, or for Windows as Microsoft's compiler has.

use crate::{Bits, Declarations, Field, Layout, Struct, Type};

/// The largest object that is laid out.
const MAX_BYTES: u64 = 1 << 28;
const X87_BYTES: u8 = 10;

/// What a platform settles about C's types. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform {
    pub pointer: u8,
    /// 10 for the x87's.
    pub long_double: u8,
    /// No number is aligned to more than this.
    pub widest_alignment: u8,
    pub char_is_signed: bool,
    pub windows: bool,
}

impl Platform {
    pub const X86_64_LINUX: Self =
        Self { pointer: 8, long_double: X87_BYTES, widest_alignment: 16, char_is_signed: true, windows: false };

    pub fn int(self) -> u8 {
        self.pointer.min(4)
    }

    pub fn long(self) -> u8 {
        if self.windows { 4 } else { self.pointer.max(4) }
    }

    /// Of a number or a pointer whose value takes `size` bytes.
    pub fn layout(self, size: u8) -> Layout {
        match size {
            X87_BYTES if self.pointer < 8 => Layout { size: 12, alignment: 4 },
            X87_BYTES => Layout { size: 16, alignment: 16 },
            _ => Layout { size: size.into(), alignment: size.clamp(1, self.widest_alignment).into() },
        }
    }
}

/// The word that bit fields share on Windows: its size and its first free bit.
#[derive(Clone, Copy)]
struct Unit {
    bits: u64,
    free: u64,
}

impl Declarations {
    /// `None` for what is incomplete, or over 256 MiB.
    pub fn layout(&self, kind: &Type) -> Option<Layout> {
        match kind {
            Type::Void | Type::Function(_) => None,
            Type::Number(number) => Some(self.platform.layout(number.size)),
            Type::Pointer(_) => Some(self.platform.layout(self.platform.pointer)),
            Type::Struct(index) => self.structs[*index].fields.is_some().then_some(self.structs[*index].layout),
            Type::Array(of, count) => {
                let element = self.layout(of)?;
                let size = element.size.checked_mul(*count as u64)?;
                (size <= MAX_BYTES).then_some(Layout { size, ..element })
            }
        }
    }

    /// As [`Self::layout`], with the reason why `name` has none.
    pub fn require_layout(&self, kind: &Type, name: &str) -> Result<Layout, String> {
        self.layout(kind).ok_or_else(|| match kind.innermost() {
            Type::Struct(index) if self.structs[*index].fields.is_none() => {
                let record = &self.structs[*index];
                format!("{name} is a {} {}, which is not defined", record.keyword(), record.name)
            }
            Type::Void | Type::Function(_) => format!("{name} has no size"),
            _ => format!("{name} is over the limit of 256 MiB"),
        })
    }

    /// The path to what lies `offset` bytes into a `kind`, such as `.cave[3].tunnel`, with its type and the offset
    /// within that. Of a union's members, the first that lies there is taken. `None` in padding, or past the end.
    pub fn path_at<'a>(&'a self, kind: &'a Type, offset: u64) -> Option<(String, &'a Type, u64)> {
        if offset >= self.layout(kind)?.size {
            return None;
        }
        match kind {
            Type::Array(of, _) => {
                let size = self.layout(of)?.size;
                let (path, kind, rest) = self.path_at(of, offset % size)?;
                Some((format!("[{}]{path}", offset / size), kind, rest))
            }
            Type::Struct(index) => {
                let field = self.structs[*index].fields.iter().flatten().find(|field| self.covers(field, offset))?;
                let (path, kind, rest) = self.path_at(&field.kind, offset - field.offset)?;
                let dot = if field.name.is_empty() { "" } else { "." };
                Some((format!("{dot}{}{path}", field.name), kind, rest))
            }
            _ => Some((String::new(), kind, offset)),
        }
    }

    fn covers(&self, field: &Field, offset: u64) -> bool {
        let size = match field.bits {
            Some(_) if field.name.is_empty() => 0,
            Some(bits) => (bits.first + bits.width).div_ceil(8).into(),
            None => self.layout(&field.kind).map_or(0, |layout| layout.size),
        };
        (field.offset..field.offset + size).contains(&offset)
    }

    /// Gives each field its offset, and the struct its size.
    pub(crate) fn lay_out(&self, record: &mut Struct) -> Result<(), String> {
        let mut alignment = record.aligned.unwrap_or(1);
        // These count bits.
        let mut end = 0;
        let mut size = 0;
        let mut unit: Option<Unit> = None;
        for field in record.fields.iter_mut().flatten() {
            let natural = self.require_layout(&field.kind, &field.name)?;
            // For a bit field, `#pragma pack` overrules `packed`.
            let is_packed = field.is_packed && (field.bits.is_none() || record.packing.is_none());
            let own = if is_packed { 1 } else { natural.alignment }.max(field.aligned.unwrap_or(1));
            let own = own.min(record.packing.map_or(own, u64::from));
            let bits = natural.size * 8;
            if record.is_union {
                end = 0;
                unit = None;
            }
            let mut start = u64::next_multiple_of(end, own * 8);
            let mut aligns = true;
            match field.bits.map(|bits| u64::from(bits.width)) {
                None => {
                    end = start + bits;
                    unit = None;
                }
                Some(0) if self.platform.windows => {
                    aligns = unit.take().is_some();
                    end = if aligns { start } else { end };
                }
                Some(width) if self.platform.windows => {
                    match unit {
                        Some(open) if open.bits == bits && open.free + width <= end => start = open.free,
                        _ => end = start + bits,
                    }
                    unit = Some(Unit { bits, free: start + width });
                }
                Some(width) => {
                    let boundary = natural.alignment * 8;
                    let may_straddle = field.is_packed || record.packing.is_some();
                    let moves = width == 0 || (!may_straddle && end % boundary + width > bits);
                    start = if moves { end.next_multiple_of(boundary) } else { end };
                    end = start + width;
                    aligns = !field.name.is_empty();
                }
            }
            if aligns {
                alignment = alignment.max(own);
            }
            field.offset = start / 8;
            field.bits = field.bits.map(|bits| Bits { first: (start % 8) as u8, ..bits });
            size = u64::max(size, end);
            if size / 8 > MAX_BYTES {
                return Err(format!("struct {} is over the limit of 256 MiB", record.name));
            }
        }
        record.layout = Layout { size: size.div_ceil(8).next_multiple_of(alignment), alignment };
        Ok(())
    }
}
