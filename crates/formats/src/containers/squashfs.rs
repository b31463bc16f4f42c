//! SquashFS 4, the file system in an AppImage.

use std::collections::HashMap;
use std::io::Read;

use miette::Result;

use super::archives::take;
use super::cursor::Cursor;
use super::{Budget, Member, zstd};
use crate::{damaged, text};

pub(super) const MAGIC: &[u8] = b"hsqs";
const METADATA_BYTES: usize = 8192;
const MAX_TABLE_BYTES: usize = 256 << 20;
const MAX_PATH_BYTES: usize = 4096;
const NO_FRAGMENT: usize = 0xffff_ffff;
/// In the stored size of a block of data.
const UNCOMPRESSED: usize = 1 << 24;

/// A run of blocks of metadata, expanded, with where each block's bytes start.
#[derive(Default)]
struct Table {
    bytes: Vec<u8>,
    starts: HashMap<usize, usize>,
}

impl Table {
    fn at(&self, block: usize, offset: usize) -> Option<Cursor<'_>> {
        Cursor::at(&self.bytes, self.starts.get(&block)? + offset)
    }
}

struct Image<'a> {
    bytes: &'a [u8],
    compression: usize,
    block_size: usize,
    inodes: Table,
    folders: Table,
    /// The start and the stored size of each block that holds the ends of files.
    fragments: Vec<(usize, usize)>,
}

enum Inode {
    /// The block, the offset and the size of its list.
    Folder(usize, usize, usize),
    /// With its size, where its blocks start, their stored sizes, and its fragment with its offset there.
    File {
        is_executable: bool,
        size: usize,
        start: usize,
        blocks: Vec<usize>,
        end: (usize, usize),
    },
    Link(String),
    Other,
}

impl<'a> Image<'a> {
    fn expand(&self, stored: &[u8], is_compressed: bool) -> Option<Vec<u8>> {
        let plain: Box<dyn Read> = match self.compression {
            _ if !is_compressed => Box::new(stored),
            1 => Box::new(flate2::bufread::ZlibDecoder::new(stored)),
            4 => Box::new(lzma_rust2::XzReader::new(stored, false)),
            _ => Box::new(zstd::Frames::new(stored)),
        };
        take(plain, self.block_size.max(METADATA_BYTES) as u64).ok()
    }

    fn metadata(&self, from: &mut Cursor<'_>) -> Option<Vec<u8>> {
        let head = from.number(2)?;
        self.expand(from.take(head & 0x7fff)?, head & 0x8000 == 0)
    }

    fn table(&self, start: usize, end: usize) -> Option<Table> {
        let mut stored = Cursor(self.bytes.get(start..end)?);
        let mut table = Table::default();
        while table.bytes.len() < MAX_TABLE_BYTES {
            let place = end - start - stored.0.len();
            // Other tables may follow the last block.
            let Some(block) = self.metadata(&mut stored) else { break };
            table.starts.insert(place, table.bytes.len());
            table.bytes.extend(block);
        }
        Some(table)
    }

    /// With the place of its root's inode.
    fn open(bytes: &'a [u8]) -> Option<(Self, usize)> {
        let field = |at: usize, size: usize| Cursor::at(bytes, at)?.number(size);
        let block_size = field(12, 4).filter(|size| (4096..=1 << 20).contains(size))?;
        let (inodes, folders) = Default::default();
        let mut image = Self { bytes, compression: field(20, 2)?, block_size, inodes, folders, fragments: Vec::new() };
        image.inodes = image.table(field(64, 8)?, field(72, 8)?)?;
        image.folders = image.table(field(72, 8)?, field(40, 8)?.min(bytes.len()))?;
        for place in 0..field(16, 4)?.min(bytes.len()).div_ceil(METADATA_BYTES / 16) {
            let block = image.metadata(&mut Cursor::at(bytes, field(field(80, 8)?.checked_add(8 * place)?, 8)?)?)?;
            for mut entry in block.chunks(16).map(Cursor) {
                image.fragments.push((entry.number(8)?, entry.number(4)?));
            }
        }
        Some((image, field(32, 8)?))
    }

    fn inode(&self, place: usize) -> Option<Inode> {
        let mut record = self.inodes.at(place >> 16, place & 0xffff)?;
        let kind = record.number(2)?;
        let is_executable = record.number(2)? & 0o100 != 0;
        record.take(12)?;
        let mut fields = |sizes: &[usize]| sizes.iter().map(|size| record.number(*size)).collect::<Option<Vec<_>>>();
        let [start, size, fragment, offset] = match kind {
            1 => return fields(&[4, 4, 2, 2]).map(|it| Inode::Folder(it[0], it[3], it[2])),
            8 => return fields(&[4, 4, 4, 4, 2, 2]).map(|it| Inode::Folder(it[2], it[5], it[1])),
            2 => fields(&[4, 4, 4, 4]).map(|it| [it[0], it[3], it[1], it[2]])?,
            9 => fields(&[8, 8, 8, 4, 4, 4, 4]).map(|it| [it[0], it[1], it[4], it[5]])?,
            3 | 10 => return Some(Inode::Link(text::from_bytes(record.take(4).and(record.counted(4))?))),
            _ => return Some(Inode::Other),
        };
        let count = if fragment == NO_FRAGMENT { size.div_ceil(self.block_size) } else { size / self.block_size };
        let blocks = (0..count).map(|_| record.number(4)).collect::<Option<_>>()?;
        Some(Inode::File { is_executable, size, start, blocks, end: (fragment, offset) })
    }

    /// The name and the inode of each entry.
    fn list(&self, block: usize, offset: usize, size: usize) -> Option<Vec<(String, usize)>> {
        let mut entries = Vec::new();
        // Its size counts three bytes that are not there.
        let Some(size @ 1..) = size.checked_sub(3) else { return Some(entries) };
        let mut list = Cursor(self.folders.at(block, offset)?.take(size)?);
        while !list.0.is_empty() {
            let last = list.number(4)?;
            let block = list.number(4)?;
            list.take(4)?;
            for _ in 0..=last {
                let offset = list.number(2)?;
                list.take(4)?;
                let length = list.number(2)? + 1;
                entries.push((text::from_bytes(list.take(length)?), block << 16 | offset));
            }
        }
        Some(entries)
    }

    fn block(&self, from: &mut Cursor<'_>, stored: usize) -> Option<Vec<u8>> {
        if stored == 0 {
            return Some(vec![0; self.block_size]);
        }
        self.expand(from.take(stored & !UNCOMPRESSED)?, stored & UNCOMPRESSED == 0)
    }

    fn content(
        &self,
        size: usize,
        start: usize,
        blocks: &[usize],
        (fragment, offset): (usize, usize),
    ) -> Option<Vec<u8>> {
        let mut stored = Cursor::at(self.bytes, start)?;
        let mut bytes = Vec::new();
        for block in blocks {
            bytes.extend(self.block(&mut stored, *block)?);
        }
        if let Some((start, stored)) = self.fragments.get(fragment) {
            bytes.extend(self.block(&mut Cursor::at(self.bytes, *start)?, *stored)?.get(offset..)?);
        }
        bytes.truncate(size);
        (bytes.len() == size).then_some(bytes)
    }
}

pub(super) fn members(bytes: &[u8], budget: &mut Budget) -> Result<Vec<(String, Member)>> {
    let broken = |path: &str| damaged(format!("its SquashFS is truncated or damaged, at /{path:.200}"));
    if !matches!(bytes.get(20..22), Some([1 | 4 | 6, 0])) {
        return Err(damaged("its SquashFS is compressed with something other than gzip, xz or zstd"));
    }
    let (image, root) = Image::open(bytes).ok_or_else(|| broken(""))?;
    let mut members = Vec::new();
    let mut waiting = vec![(String::new(), root)];
    while let Some((path, place)) = waiting.pop() {
        budget.admit(0)?;
        match image.inode(place).ok_or_else(|| broken(&path))? {
            Inode::Folder(..) if path.len() > MAX_PATH_BYTES => return Err(broken(&path)),
            Inode::Folder(block, offset, size) => {
                let separator = if path.is_empty() { "" } else { "/" };
                let entries = image.list(block, offset, size).ok_or_else(|| broken(&path))?;
                waiting.extend(entries.into_iter().map(|(name, place)| (format!("{path}{separator}{name}"), place)));
            }
            Inode::File { is_executable, size, start, blocks, end } => {
                budget.admit(size as u64)?;
                let content = image.content(size, start, &blocks, end).ok_or_else(|| broken(&path))?;
                let member = Member { executable: is_executable, ..Member::holding(&path, content.into()) };
                members.push((path, member));
            }
            Inode::Link(to) => members.push((path, Member::link(to))),
            Inode::Other => {}
        }
    }
    Ok(members)
}
