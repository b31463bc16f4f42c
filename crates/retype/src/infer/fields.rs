//! Lays out the uses of one class as numbers and arrays that do not overlap.

use std::collections::BTreeMap;

use super::uses::{LONGEST_STRIDE, Spot, Usage, Uses};
use crate::path::BIAS;
use crate::sum::common_divisor;
use crate::tree::Sort;
use crate::types::Types;

pub enum Part {
    /// The values that start there, by their sorts.
    Views(BTreeMap<Sort, Usage>),
    /// The size of an element, and the uses within one.
    Array(u64, Uses),
    /// Only its address is taken.
    Mark,
}

/// Each part with the bytes that it surely takes, by offset.
pub struct Layout<'a> {
    types: &'a Types,
    limit: u64,
    pub parts: BTreeMap<u64, (u64, Part)>,
}

/// Indexed uses that start close together.
struct Cluster<'a> {
    start: i64,
    period: u64,
    longest: u64,
    members: Vec<(&'a Spot, &'a Usage)>,
}

fn is_indexed(spot: &Spot, usage: &Usage) -> bool {
    spot.stride() >= spot.size() && (1..16).contains(&spot.size()) && (usage.is_firm || spot.stride() == spot.size())
}

/// What an element's size is taken to be.
fn stride(spot: &Spot) -> u64 {
    if spot.stride() > LONGEST_STRIDE { spot.size() } else { spot.stride() }
}

fn clusters(uses: &Uses) -> Vec<Cluster<'_>> {
    let mut clusters: Vec<Cluster> = Vec::new();
    for (spot, usage) in uses.spots.iter().filter(|(spot, usage)| is_indexed(spot, usage)) {
        let own = stride(spot);
        if let Some(last) = clusters.last_mut() {
            let elements = if own == last.period { BIAS.cast_unsigned() } else { 1 };
            let period = common_divisor(last.period, own);
            let holds_all = last.members.iter().all(|(member, _)| member.size() <= period) && spot.size() <= period;
            if spot.offset.abs_diff(last.start) < elements * last.longest && holds_all {
                last.period = period;
                last.longest = last.longest.max(own);
                last.members.push((spot, usage));
                continue;
            }
        }
        clusters.push(Cluster { start: spot.offset, period: own, longest: own, members: vec![(spot, usage)] });
    }
    clusters
}

impl<'a> Layout<'a> {
    /// No part goes past `limit`. What lies across another part is left out, and is reached by a cast.
    ///
    /// With `keeps_marks`, a place whose address is taken ends an array. Otherwise it may be one of its elements.
    pub fn of(types: &'a Types, uses: &Uses, limit: u64, keeps_marks: bool) -> Self {
        let mut layout = Self { types, limit, parts: BTreeMap::new() };
        let mut direct: Vec<_> = uses.spots.iter().filter(|(spot, usage)| !is_indexed(spot, usage)).collect();
        for cluster in clusters(uses) {
            layout.add_array(cluster, &mut direct);
        }
        let is_inside = |inner: &Spot| {
            let lower = Spot::new(inner.offset.saturating_sub(7), [], Sort::Integer(0));
            let mut near = uses.spots.range(lower..).take_while(|(spot, _)| spot.offset <= inner.offset);
            near.any(|(spot, usage)| usage.is_firm && spot.size() > inner.size() && spot.end() >= inner.end())
        };
        // A byte that is only tested is a part of the number around it.
        let is_tested = |spot: &Spot, usage: &Usage| !usage.is_stored && spot.size() <= 2 && is_inside(spot);
        direct.sort_by_cached_key(|(spot, usage)| {
            let doubt = if usage.is_firm { u64::from(is_tested(spot, usage)) } else { 2 + spot.size() };
            (spot.size() == 0, doubt, usize::MAX - usage.nodes.len())
        });
        let mut others = Vec::new();
        for (spot, usage) in direct {
            if !usage.is_firm && layout.is_element(spot.offset) && (spot.size() > 0 || !keeps_marks) {
                continue;
            } else if spot.size() == 0 {
                layout.add(spot.offset, 1, Part::Mark);
            } else if !layout.add(spot.offset, types.room(spot.sort), Part::Views([(spot.sort, usage.clone())].into()))
            {
                others.push((spot, usage));
            }
        }
        for (spot, usage) in others {
            layout.add_view(spot, usage);
        }
        layout
    }

    /// Where the next part after `offset` starts.
    pub fn next(&self, offset: u64) -> Option<u64> {
        self.parts.range(offset + 1..).next().map(|(start, _)| *start)
    }

    /// Whether the last part before `offset` is an array that would have an element there.
    fn is_element(&self, offset: i64) -> bool {
        let Ok(offset) = u64::try_from(offset) else { return false };
        let last = self.parts.range(..=offset).next_back();
        matches!(last, Some((start, (_, Part::Array(period, _)))) if (offset - start).is_multiple_of(*period))
    }

    /// False if there is no room.
    fn add(&mut self, offset: i64, size: u64, part: Part) -> bool {
        let Ok(start) = u64::try_from(offset) else { return false };
        let before = self.parts.range(..start + size).next_back();
        let is_free = start + size <= self.limit && before.is_none_or(|(other, (size, _))| other + size <= start);
        if is_free {
            self.parts.insert(start, (size, part));
        }
        is_free
    }

    fn add_view(&mut self, spot: &Spot, usage: &Usage) {
        let start = spot.offset.cast_unsigned();
        let room = self.types.room(spot.sort);
        let fits = spot.offset >= 0 && start + room <= self.next(start).unwrap_or(self.limit);
        if let Some((size, Part::Views(views))) = self.parts.get_mut(&start)
            && fits
            && (usage.is_firm || room <= *size)
        {
            // What is wider and rare is a copy of several fields.
            let commonest = views.values().map(|view| view.nodes.len()).max().unwrap_or(0);
            if room > *size && 4 * usage.nodes.len() < commonest {
                return;
            }
            *size = room.max(*size);
            views.entry(spot.sort).or_default().absorb(usage);
        }
    }

    /// Takes out of `direct` what lies in its first elements.
    fn add_array(&mut self, cluster: Cluster, direct: &mut Vec<(&Spot, &Usage)>) {
        let Cluster { mut start, period, members, .. } = cluster;
        let length = period.cast_signed();
        let is_scalar = members.iter().all(|(spot, _)| spot.size() == period);
        // An index that starts at one counts from a place before its array, where something else may be.
        for _ in 0..BIAS {
            let is_in_the_way = |(spot, usage): &(&Spot, &Usage)| {
                let is_element = spot.offset >= start && (spot.size() == period || !is_scalar);
                usage.is_firm && spot.offset < start.saturating_add(length) && spot.end() > start && !is_element
            };
            if start >= 0 && !direct.iter().any(is_in_the_way) {
                break;
            }
            start = start.saturating_add(length);
        }
        let last = members.iter().map(|(spot, _)| spot.offset).max().unwrap_or(start).max(start);
        let mut size = (last.abs_diff(start) / period + 1 + u64::from(is_scalar)) * period;
        // Elements that are used one after another, with no index, are the array's too. Words are more often its neighbours.
        for (spot, _) in direct.iter().filter(|(_, usage)| usage.is_firm) {
            let own = spot.folded(start, period);
            let is_alike = members
                .iter()
                .any(|(member, _)| member.folded(start, period).offset == own.offset && member.sort == own.sort);
            let distance = spot.offset.saturating_sub(start).cast_unsigned();
            if is_alike && (size..size + 2 * period).contains(&distance) && (!is_scalar || period < 4) {
                size = (distance / period + 1) * period;
            }
        }
        let size = size.min(self.limit.saturating_sub(start.cast_unsigned()) / period * period);
        let is_taken = |spot: &Spot| (start..start.saturating_add_unsigned(size)).contains(&spot.offset);
        // A loop that copies or clears a struct does not make an array of it.
        let others = direct.iter().filter(|(spot, usage)| is_taken(spot) && usage.is_firm && spot.size() != period);
        let indexed: usize = members.iter().map(|(_, usage)| usage.nodes.len()).sum();
        if is_scalar && others.map(|(_, usage)| usage.nodes.len()).sum::<usize>() > indexed {
            return;
        }
        let mut element = Uses::default();
        for (spot, usage) in members.iter().chain(direct.iter().filter(|(spot, _)| is_taken(spot))) {
            if !is_scalar || spot.size() == period {
                element.spots.entry(spot.folded(start, period)).or_default().absorb(usage);
            }
        }
        if size > 0 && self.add(start, size, Part::Array(period, element)) {
            direct.retain(|(spot, _)| !is_taken(spot));
        }
    }
}
