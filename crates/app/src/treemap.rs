//! An original's functions as tiles whose areas are their sizes, grouped by source file.

use std::collections::BTreeMap;

use desk::text::grouped;
use maud::{Markup, html};
use project::{FunctionState, Tracked};

const WIDTH: f64 = 1120.0;
const HEIGHT: f64 = 460.0;
const HEADING: f64 = 17.0;
/// Of the labels' monospaced font.
const LETTER: f64 = 6.7;
/// Smaller functions than these largest share a tile for each file and state.
const MAX_TILES: usize = 4000;

#[derive(Clone, Copy, Debug)]
struct Area {
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

/// Divides `area` by `sizes`, which fall, into tiles that are as near to squares as rows of them can be.
fn squarify(sizes: &[u64], mut area: Area) -> Vec<Area> {
    let scale = area.width * area.height / sizes.iter().sum::<u64>().max(1) as f64;
    let sizes: Vec<f64> = sizes.iter().map(|size| *size as f64 * scale).collect();
    let mut tiles = Vec::new();
    let mut rest = &sizes[..];
    while let Some(&first) = rest.first() {
        let side = area.width.min(area.height).max(f64::EPSILON);
        let worst = |sum: f64, last: f64| (side * side * first / (sum * sum)).max(sum * sum / (side * side * last));
        let mut count = 1;
        let mut sum = first;
        while let Some(&next) =
            rest.get(count).filter(|next| worst(sum + **next, **next) <= worst(sum, rest[count - 1]))
        {
            (count, sum) = (count + 1, sum + next);
        }
        let depth = (sum / side).max(f64::EPSILON);
        let is_column = area.width >= area.height;
        let mut along = 0.0;
        for length in rest[..count].iter().map(|size| size / depth) {
            tiles.push(match is_column {
                true => Area { y: area.y + along, width: depth, height: length, ..area },
                false => Area { x: area.x + along, width: length, height: depth, ..area },
            });
            along += length;
        }
        area = match is_column {
            true => Area { x: area.x + depth, width: (area.width - depth).max(0.0), ..area },
            false => Area { y: area.y + depth, height: (area.height - depth).max(0.0), ..area },
        };
        rest = &rest[count..];
    }
    tiles
}

struct Tile {
    name: String,
    size: u64,
    state: FunctionState,
    link: Option<String>,
}

fn number(value: f64) -> String {
    format!("{:.1}", value.max(0.0))
}

/// As much of `text` as `width` has room for, or nothing if that would say nothing.
fn fitted(text: &str, width: f64) -> Option<String> {
    let room = ((width - 8.0) / LETTER).max(0.0) as usize;
    match text.chars().count() {
        length if length <= room => Some(text.to_owned()),
        _ => (room >= 7).then(|| text.chars().take(room - 1).chain(['…']).collect()),
    }
}

fn tile(tile: &Tile, area: Area) -> Markup {
    html! {
        a class=(tile.state) href=[&tile.link] tabindex="-1" {
            title { (tile.name) "\n" (tile.state) ", " (grouped(tile.size)) " bytes" }
            rect x=(number(area.x)) y=(number(area.y)) width=(number(area.width)) height=(number(area.height)) {}
            @if let Some(label) = fitted(&tile.name, area.width).filter(|_| area.height >= 18.0) {
                text x=(number(area.x + 5.0)) y=(number(area.y + 13.5)) { (label) }
            }
        }
    }
}

/// `link` gives the place of a function's row, if it has one.
pub(crate) fn treemap(functions: &[Tracked], link: impl Fn(&Tracked) -> Option<String>) -> Markup {
    let mut largest: Vec<&Tracked> = functions.iter().filter(|function| function.size > 0).collect();
    largest.sort_by_key(|function| std::cmp::Reverse(function.size));
    let mut files: BTreeMap<Option<&str>, Vec<Tile>> = BTreeMap::new();
    let mut small: BTreeMap<_, (u64, u64)> = BTreeMap::new();
    for (place, function) in largest.into_iter().enumerate() {
        let Tracked { name, size, state, file, .. } = function;
        if place < MAX_TILES {
            files.entry(file.as_deref()).or_default().push(Tile {
                name: name.clone(),
                size: *size,
                state: *state,
                link: link(function),
            });
        } else {
            let (count, bytes) = small.entry((file.as_deref(), *state)).or_default();
            (*count, *bytes) = (*count + 1, *bytes + size);
        }
    }
    for ((file, state), (count, size)) in small {
        files.entry(file).or_default().push(Tile {
            name: format!("{} small functions", grouped(count)),
            size,
            state,
            link: None,
        });
    }
    let total = |tiles: &[Tile]| tiles.iter().map(|tile| tile.size).sum::<u64>();
    let mut files: Vec<_> = files.into_iter().collect();
    files.sort_by_key(|(_, tiles)| std::cmp::Reverse(total(tiles)));
    for (_, tiles) in files.iter_mut() {
        tiles.sort_by_key(|tile| std::cmp::Reverse(tile.size));
    }
    let sizes: Vec<u64> = files.iter().map(|(_, tiles)| total(tiles)).collect();
    let areas = squarify(&sizes, Area { x: 0.0, y: 0.0, width: WIDTH, height: HEIGHT });
    let gap = if files.len() > 1 { 2.0 } else { 0.0 };
    html! {
        svg.treemap viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label="Each function as a tile, by size and state" {
            @for ((file, tiles), area) in files.iter().zip(areas) {
                @let name = file.unwrap_or("no address comment");
                @let heading = fitted(name.rsplit('/').next().unwrap_or(name), area.width).filter(|_| gap > 0.0 && area.height >= 3.0 * HEADING);
                @let top = if heading.is_some() { HEADING } else { gap };
                @let inner = Area { x: area.x + gap, y: area.y + top, width: (area.width - 2.0 * gap).max(0.1), height: (area.height - top - gap).max(0.1) };
                @if let Some(heading) = heading {
                    text.file x=(number(inner.x + 1.0)) y=(number(area.y + 13.0)) { title { (name) } (heading) }
                }
                @for (one, area) in tiles.iter().zip(squarify(&tiles.iter().map(|tile| tile.size).collect::<Vec<_>>(), inner)) {
                    (tile(one, area))
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Area, squarify};

    #[test]
    fn tiles_fill_the_area_in_proportion_and_never_overlap() {
        for seed in 1..200_u64 {
            let mut sizes: Vec<u64> = (1..=seed % 40 + 1).map(|n| (n * seed * 7919) % 5000 + 1).collect();
            sizes.sort_unstable_by(|one, other| other.cmp(one));
            let tiles = squarify(&sizes, Area { x: 5.0, y: 7.0, width: 300.0, height: 100.0 });
            assert_eq!(tiles.len(), sizes.len());
            for (place, (one, size)) in tiles.iter().zip(&sizes).enumerate() {
                let share = *size as f64 / sizes.iter().sum::<u64>() as f64;
                assert!((one.width * one.height / 30_000.0 - share).abs() < 1e-9);
                assert!(one.x > 4.999 && one.y > 6.999 && one.x + one.width < 305.001 && one.y + one.height < 107.001);
                let before = |one: &Area, other: &Area| {
                    one.x + one.width < other.x + 1e-6 || one.y + one.height < other.y + 1e-6
                };
                assert!(tiles[..place].iter().all(|other| before(one, other) || before(other, one)));
            }
        }
    }
}
