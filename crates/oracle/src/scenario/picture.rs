//! A PNG of the original's window, the rebuild's, and where they differ, side by side.

use std::io::{self, Write};

use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};

use super::frame::Pixels;

const GAP: [u32; 8] = [0x40_60ff; 8];
const ODD: u32 = 0xff_0000;

fn chunk(png: &mut Vec<u8>, kind: &[u8; 4], data: &[u8]) {
    let body = [kind, data].concat();
    let mut crc = Crc::new();
    crc.update(&body);
    png.extend([&(data.len() as u32).to_be_bytes()[..], &body, &crc.sum().to_be_bytes()].concat());
}

pub(super) fn draw(original: &Pixels, rebuild: &Pixels) -> io::Result<Vec<u8>> {
    let width = original.width.max(1);
    let ours = original.all();
    let mut theirs = rebuild.all();
    theirs.resize(ours.len(), 0);
    let mut data = ZlibEncoder::new(Vec::new(), Compression::default());
    for (ours, theirs) in ours.chunks_exact(width).zip(theirs.chunks_exact(width)) {
        let faded = |pixel: u32| 0xc0_c0c0 | pixel >> 2 & 0x3f_3f3f;
        let odd: Vec<_> = ours.iter().zip(theirs).map(|(a, b)| if a == b { faded(*a) } else { ODD }).collect();
        let pixels = [ours, &GAP, theirs, &GAP, &odd].concat();
        // Each row opens with its filter, which is none.
        let row = [0].into_iter().chain(pixels.iter().flat_map(|pixel| pixel.to_be_bytes().into_iter().skip(1)));
        data.write_all(&row.collect::<Vec<u8>>())?;
    }
    let size = [width * 3 + GAP.len() * 2, ours.len() / width].map(|side| (side as u32).to_be_bytes());
    let mut png = b"\x89PNG\r\n\x1a\n".to_vec();
    // Eight bits for each of red, green and blue.
    chunk(&mut png, b"IHDR", &[size.as_flattened(), &[8, 2, 0, 0, 0]].concat());
    chunk(&mut png, b"IDAT", &data.finish()?);
    chunk(&mut png, b"IEND", &[]);
    Ok(png)
}
