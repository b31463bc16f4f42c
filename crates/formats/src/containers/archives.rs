//! zip, tar, ar and deb, and the compressions that go round them.

use std::cell::RefCell;
use std::io::{Cursor, Read};
use std::rc::Rc;

use miette::Result;
use object::read::archive::ArchiveFile;
use zip::ZipArchive;

use super::{Budget, Bytes, Content, MAX_MEMBER_BYTES, Member};
use crate::format::is_tar;
use crate::{Format, HEAD_BYTES, base_name, damaged, text};

type Members = Vec<(String, Member)>;

pub(super) fn members(format: Format, path: &str, bytes: Bytes, budget: &mut Budget) -> Result<Members> {
    match format {
        Format::Tar | Format::Compressed => stream(path, &bytes, budget),
        Format::Ar => ar(&bytes, budget),
        Format::Deb => {
            // Laid out as `dpkg-deb --raw-extract` does it.
            let mut members = Vec::new();
            for (name, part) in ar(&bytes, budget)? {
                let (Content::Held(part), true) = (part.content, name.contains(".tar")) else { continue };
                let folder = if name.starts_with("control") { "DEBIAN/" } else { "" };
                let placed =
                    |(name, member): (String, _)| (format!("{folder}{}", name.trim_start_matches("./")), member);
                members.extend(stream(&name, &part, budget)?.into_iter().map(placed));
            }
            Ok(members)
        }
        _ => zip(bytes, budget),
    }
}

fn zip(bytes: Bytes, budget: &mut Budget) -> Result<Members> {
    let mut archive = ZipArchive::new(Cursor::new(bytes.clone())).map_err(damaged)?;
    let mut listed = Vec::new();
    for place in 0..archive.len() {
        let entry = archive.by_index_raw(place).map_err(damaged)?;
        budget.admit(entry.size())?;
        if !entry.is_dir() {
            let name = entry.name().map_err(damaged)?.replace('\\', "/");
            let executable = entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0);
            listed.push((place, name, entry.size(), executable, entry.is_symlink()));
        }
    }
    let archive = Rc::new(RefCell::new(archive));
    let member = |(place, name, size, executable, is_link): (usize, String, u64, bool, bool)| {
        let head =
            archive.borrow_mut().by_index(place).map_err(damaged).and_then(|entry| take(entry, HEAD_BYTES as u64));
        let member = match head {
            Ok(head) if is_link => Member::link(String::from_utf8_lossy(&head).into_owned()),
            Ok(head) => {
                Member::new(size, Format::of(&name, &head), Content::Zipped(archive.clone(), bytes.clone(), place))
            }
            Err(error) => Member::new(size, Format::Data, Content::Missing(error.to_string())),
        };
        (name, Member { executable, ..member })
    };
    Ok(listed.into_iter().map(member).collect())
}

/// `whole` is the archive. What is stored in it as it is, as Android's table of resources is, is not copied.
pub(super) fn unzip(archive: &mut ZipArchive<Cursor<Bytes>>, whole: &Bytes, place: usize) -> Result<Bytes> {
    let mut entry = archive.by_index(place).map_err(damaged)?;
    let size = entry.size();
    if entry.compression() == zip::CompressionMethod::Stored
        && let Some(stored) = entry.data_start().and_then(|start| whole.slice(start, size))
    {
        // Reading it checks its sum.
        std::io::copy(&mut entry, &mut std::io::sink()).map_err(damaged)?;
        return Ok(stored);
    }
    let bytes = take(entry, size + 1)?;
    if bytes.len() as u64 == size {
        Ok(bytes.into())
    } else {
        Err(damaged(format!("it is not the {size} bytes that it declares")))
    }
}

pub(super) fn take(from: impl Read, most: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(most.min(1 << 20) as usize);
    from.take(most).read_to_end(&mut bytes).map_err(damaged)?;
    Ok(bytes)
}

/// A tar, compressed or not, or else one compressed file.
fn stream(path: &str, bytes: &[u8], budget: &mut Budget) -> Result<Members> {
    let mut plain: Box<dyn Read> = match bytes {
        _ if is_tar(bytes) => Box::new(bytes),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
        [0xfd, b'7', ..] => Box::new(lzma_rust2::XzReader::new(bytes, true)),
        [0x28, 0xb5, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Box::new(super::zstd::Frames::new(bytes)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(bytes)),
        _ => Box::new(bytes),
    };
    let head = take(&mut plain, 512)?;
    let whole = head.as_slice().chain(plain);
    if is_tar(&head) || base_name(path).contains(".tar") {
        return tar(whole, budget);
    }
    let name = base_name(path).rsplit_once('.').map_or("data", |(stem, _)| stem);
    let content = take(whole, MAX_MEMBER_BYTES + 1)?;
    budget.admit(content.len() as u64)?;
    Ok(vec![(name.to_owned(), Member::holding(name, content.into()))])
}

fn tar(from: impl Read, budget: &mut Budget) -> Result<Members> {
    let mut members = Members::new();
    for entry in tar::Archive::new(from).entries().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        let size = entry.size();
        let kind = entry.header().entry_type();
        budget.admit(size)?;
        let name = text::from_bytes(&entry.path_bytes());
        let to = text::from_bytes(&entry.link_name_bytes().unwrap_or_default());
        let executable = entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0);
        let member = match kind {
            tar::EntryType::Symlink => Member::link(to),
            tar::EntryType::Link => match members.iter().rfind(|(earlier, _)| *earlier == to) {
                Some((_, same)) => budget.admit(same.size).map(|()| same.clone())?,
                None => Member::link(to),
            },
            tar::EntryType::Regular | tar::EntryType::Continuous | tar::EntryType::GNUSparse => {
                let bytes = take(entry, size)?;
                if (bytes.len() as u64) < size {
                    return Err(damaged(format!("it ends in the middle of {name}")));
                }
                Member { executable, ..Member::holding(&name, bytes.into()) }
            }
            _ => continue,
        };
        members.push((name, member));
    }
    Ok(members)
}

fn ar(bytes: &Bytes, budget: &mut Budget) -> Result<Members> {
    let member = |entry: object::Result<object::read::archive::ArchiveMember>| {
        let entry = entry.map_err(damaged)?;
        let name = text::from_bytes(entry.name());
        let (start, size) = entry.file_range();
        let content = bytes.slice(start, size).ok_or_else(|| damaged(format!("it ends in the middle of {name}")))?;
        budget.admit(0)?;
        let member = Member::holding(&name, content);
        Ok((name, member))
    };
    ArchiveFile::parse(&**bytes).map_err(damaged)?.members().map(member).collect()
}
