//! Answers a verdict's questions from what a run of two methods saw.

use std::collections::BTreeSet;

use miette::Result;

use super::Runtime;
use super::outcome::{Likeness, Standard};
use super::run::{HEAVY_FUEL, Kept, Rebuilt, Run};
use super::seen::Seen;
use super::shape::{Case, Shape, Type};
use super::side::Side;
use crate::function::surveyed::Ways;
use crate::probes::wire::{Change, Fault, Kind, Site};
use crate::report::abridge;
use crate::verdict::{Answer, Audit, Fate};
use crate::{Spot, SpotKind};

/// The starts of the names of what computes from its arguments alone.
const PURE: &str = "java.lang.Object. java.lang.String java.lang.AbstractStringBuilder java.lang.CharSequence \
    java.lang.Character java.lang.Boolean java.lang.Byte java.lang.Short java.lang.Integer java.lang.Long java.lang.Float \
    java.lang.Double java.lang.Number java.lang.Math java.lang.StrictMath java.lang.Enum java.lang.Comparable \
    java.lang.Iterable java.lang.Appendable java.lang.Record java.lang.System.arraycopy java.lang.Class.getName \
    java.lang.Class.getSimpleName java.lang.Class.getComponentType java.lang.reflect.Array. java.math. java.nio.Buffer \
    java.nio.Byte java.nio.Char java.nio.Int java.nio.Long java.nio.charset. java.util. java.text. java.io.ByteArray \
    java.io.String java.io.Data java.security.MessageDigest javax.crypto. kotlin.jvm.internal. \
    System.Object. System.String. System.Char. System.Boolean. System.Byte. System.SByte. System.Int System.UInt \
    System.Single. System.Double. System.Decimal. System.Math System.Array. System.Buffer. System.BitConverter. \
    System.Convert. System.Enum. System.ValueType. System.Nullable System.Tuple System.ValueTuple System.Func System.Action \
    System.Predicate System.Comparison System.IDisposable. System.IComparable System.IEquatable System.StringComparer \
    System.TimeSpan. System.Span System.ReadOnlySpan System.Type.GetTypeFromHandle System.Text. System.Collections. \
    System.Linq.Enumerable. System.Numerics. System.Globalization. System.IO.MemoryStream. System.IO.Binary \
    System.IO.String System.Security.Cryptography. System.Runtime.CompilerServices. System.Diagnostics.Debug.";
/// Parts of those names that have an effect after all, or conditions of their own that nothing measures.
const IMPURE: &str = "regex. Regular .matches .replaceAll .replaceFirst .random Random .logging. .prefs. .jar. ZipFile \
    Executor Future Timer Scanner ServiceLoader ResourceBundle Date Calendar .getInteger Long.getLong Boolean.getBoolean .wait .notify";
/// With these, a rebuild could run the original.
const LOADERS: [&str; 9] = [
    "ClassLoader.",
    "java.lang.Class.forName",
    "java.lang.Runtime.exec",
    "java.lang.ProcessBuilder.",
    "java.lang.System.load",
    "System.Reflection.Assembly.Load",
    "System.AppDomain.",
    "System.Type.GetType",
    "System.Diagnostics.Process.",
];

fn is_pure(call: &str) -> bool {
    let class = call.trim_end_matches(|letter| letter != '.').trim_end_matches('.');
    let is_exception = ["Exception", "Error", "Throwable"].iter().any(|end| class.ends_with(end))
        && !call.ends_with("printStackTrace");
    is_exception
        || PURE.split(' ').any(|start| call.starts_with(start)) && !IMPURE.split(' ').any(|part| call.contains(part))
}

pub(super) fn refuse_loaders(sites: &[Site]) -> Result<()> {
    match sites.iter().find(|site| site.kind == Kind::Call && LOADERS.iter().any(|name| site.what.contains(name))) {
        Some(site) => {
            Err(crate::rebuild::refusal(&format!("uses {}, with which it could load or start the original", site.what)))
        }
        None => Ok(()),
    }
}

fn spot(run: &Run<'_>, side: usize, kind: SpotKind, site: &Site, what: &str) -> Spot {
    if side == 0 {
        return Spot { line: Some(site.place.clone()), ..Spot::new(kind, what) };
    }
    let quoted = site.line.as_ref().and_then(|line| run.rebuild.quote_line(line));
    Spot { line: quoted.or(Some(site.place.clone())), ..Spot::new(kind, format!("in the rebuild, {what}")) }
}

/// Why no case can take a condition's other way, if a parameter's range shows that.
pub(super) fn excuse(run: &Run<'_>, seen: &Seen) -> Option<(SpotKind, &'static str)> {
    match run.shape.params[seen.settled_by(run.shape)?].of {
        Type::Number { domain: None, .. } => Some((SpotKind::Signature, "which its parameter's type rules out")),
        _ => run.search.trusts_domains().then_some((SpotKind::Domain, "which the domain rules out")),
    }
}

/// The ways of the conditions that were reached. One that was not lies behind a way that was missed.
pub(super) fn ways(run: &Run<'_>, side: usize) -> Ways {
    let missed = [SpotKind::Condition, SpotKind::RebuildCondition][side];
    let all = &run.seen[side];
    let mut ways = Ways::default();
    for (site, seen) in run.sites(side).iter().zip(all) {
        match site.kind {
            Kind::Test | Kind::Order if seen.is_reached() => {
                ways.coverage.taken += seen.ways.iter().filter(|way| **way).count();
                let Some(way) = seen.ways.iter().position(|way| !way) else { continue };
                let what = format!("{}: it was never {}", site.what, way == 1);
                match excuse(run, seen) {
                    Some((kind, why)) => ways.excused.push(spot(run, side, kind, site, &format!("{what}, {why}"))),
                    None => ways.missed.push(spot(run, side, missed, site, &what)),
                }
            }
            Kind::Arm if seen.is_reached() => ways.coverage.taken += 1,
            Kind::Arm if site.parent.and_then(|parent| all.get(parent)).is_some_and(Seen::is_reached) => {
                ways.missed.push(spot(run, side, missed, site, &format!("{}: it never ran", site.what)));
            }
            _ => {}
        }
    }
    ways.coverage.total = ways.coverage.taken + ways.missed.len();
    ways
}

fn reached(sites: &[Site], seen: &[Seen], kind: Kind) -> BTreeSet<String> {
    sites
        .iter()
        .zip(seen)
        .filter(|(site, seen)| site.kind == kind && seen.is_reached())
        .map(|(site, _)| site.what.clone())
        .collect()
}

fn on_case(shape: &Shape, kind: SpotKind, case: Option<&Case>, what: &str, advice: &str) -> Option<Spot> {
    Some(Spot::new(kind, format!("{what} on {}{advice}", abridge(&shape.write(case?).to_string()))))
}

/// What a side does that no outcome shows. It is run afresh and without probes too, and must end as it did.
fn effects(side: &mut Side, name: &str, seen: &[Seen], shape: &Shape, kept: &[Case]) -> Result<Vec<Spot>> {
    let mut spots = Vec::new();
    let calls: Vec<String> = reached(&side.sites, seen, Kind::Call).into_iter().filter(|call| !is_pure(call)).collect();
    if !calls.is_empty() {
        spots.push(Spot::unmeasured(format!(
            "{name} calls {}, and what happens there is not measured",
            abridge(&calls.join(", "))
        )));
    }
    for what in &side.opaque {
        spots.push(Spot::unmeasured(format!("{name} hands out {what}, which was not looked into")));
    }
    let is_wasm = side.runtime == Runtime::Wasm;
    let fields = if is_wasm {
        vec!["its memory or a global".into()]
    } else {
        Vec::from_iter(reached(&side.sites, seen, Kind::State))
    };
    let probed = side.run(shape, kept, 2 * HEAVY_FUEL)?;
    let now = side.state(&fields)?;
    let (at_first, plain) = side.plainly(|side| Ok((side.state(&fields)?, side.run(shape, kept, HEAVY_FUEL)?)))?;
    for ((field, now), at_first) in fields.iter().zip(now).zip(at_first) {
        if now != at_first {
            let place = if is_wasm { format!(" ({})", now.as_str().unwrap_or_default()) } else { String::new() };
            spots.push(Spot::unmeasured(format!(
                "{name} changes {field}{place}, which later calls can see and which is not compared"
            )));
        }
    }
    let is_unlike = |at: &usize| {
        probed[*at].outcome.likeness(&plain[*at].outcome, shape, &kept[*at], Standard::EXACT) != Likeness::Same
    };
    let unlike = (0..kept.len()).filter(|at| probed[*at].outcome.is_whole()).find(is_unlike).map(|at| &kept[at]);
    spots.extend(on_case(shape, SpotKind::Unstable, unlike, &format!("{name} ends otherwise in a fresh process"), ""));
    Ok(spots)
}

fn fault_spot(run: &Run<'_>, (index, change): Fault) -> Spot {
    let site = &run.ours.sites[index];
    let what = match (site.kind, change) {
        (Kind::Constant, _) => match site.constant["$double"].as_i64() {
            Some(bits) => format!("the constant {:?} changed", f64::from_bits(bits.cast_unsigned())),
            None => format!("the constant {} changed", abridge(&site.constant.to_string())),
        },
        (Kind::Switch, _) => "a switch's key off by one".into(),
        (_, Change::Boundary) => format!("{}, turned round where a == b", site.what),
        (_, Change::Always) => format!("{}, turned round", site.what),
    };
    spot(run, 0, SpotKind::Undecided, site, &what)
}

pub(super) fn audit(run: &mut Run<'_>, faults: &[(Fault, Fate)]) -> Result<Audit> {
    let shape = run.shape;
    let usual = run.corpus.iter().chain(&run.first).filter(|kept| kept.fuel < HEAVY_FUEL);
    let kept: Vec<Case> = usual.map(|Kept { case, .. }| case.clone()).collect();
    let mut compared = effects(&mut run.ours, "the original", &run.seen[0], shape, &kept)?;
    let mut theirs = ways(run, 1);
    let mut nothing_more = match &mut run.theirs {
        Rebuilt::Probed(side) => effects(side, "the rebuild", &run.seen[1], shape, &kept)?,
        Rebuilt::Foreign(foreign) => foreign.survey(&mut theirs)?,
    };

    let troubles = &run.troubles;
    if let Some((case, what)) = &troubles.lacking {
        compared.extend(on_case(
            shape,
            SpotKind::Unmeasured,
            Some(case),
            &format!("the original needs {}, which is not here,", abridge(what)),
            "",
        ));
    }
    let advice = "; declare its pointers and their lengths with --signature, or bound an index with a domain";
    compared.extend(on_case(
        shape,
        SpotKind::Signature,
        troubles.overran.as_ref(),
        "the original goes outside its buffers",
        advice,
    ));
    let advice = "; give the rebuild's fields the original's names";
    compared.extend(on_case(
        shape,
        SpotKind::Unmeasured,
        troubles.unmatched.as_ref(),
        "the two give objects with different fields",
        advice,
    ));
    let unstable = |side: usize, name| {
        on_case(
            shape,
            SpotKind::Unstable,
            troubles.unstable[side].as_ref(),
            name,
            "; look for state kept between calls",
        )
    };
    nothing_more.extend(unstable(1, "the rebuild disagrees with itself"));

    let mut exercised = Vec::from_iter(unstable(0, "the original disagrees with itself"));
    if run.returned * 100 < run.ended && run.search.generate {
        exercised.push(Spot::unmeasured(format!(
            "the original threw on nearly every case: it returned from {} of {}",
            run.returned, run.ended
        )));
    }
    if !run.search.generate && troubles.unfinished > 0 {
        exercised.push(Spot::new(
            SpotKind::Unfinished,
            format!("the original did not finish {} of the given cases", troubles.unfinished),
        ));
    }
    exercised.extend(ways(run, 0).missed);
    exercised.extend(theirs.missed);

    let advice = "; a domain can leave such inputs out";
    let alone = troubles.finished_alone.iter().zip(["only the original finished", "only the rebuild finished"]);
    let rough = alone.filter_map(|(case, what)| on_case(shape, SpotKind::Unfinished, case.as_ref(), what, advice));
    let rough: Vec<Spot> = rough.collect();
    Ok(Audit {
        compared: Answer::Measured(compared),
        nothing_more: Answer::Measured(nothing_more),
        exercised: Answer::Measured(exercised),
        noticed: Ok(faults.iter().map(|(fault, fate)| (fault_spot(run, *fault), *fate)).collect()),
        rough: if run.search.generate || !rough.is_empty() {
            Answer::Measured(rough)
        } else {
            Answer::Unclaimed("inputs rougher than the given cases, since none were generated".into())
        },
        rebuild_coverage: Some(theirs.coverage),
        kept: run.corpus[run.from_given..].iter().map(|kept| shape.write(&kept.case)).collect(),
    })
}

pub(super) fn limitations(run: &Run<'_>) -> Vec<String> {
    let mut limitations = Vec::new();
    if run.shape.is_guessed {
        let prototype = run.shape.prototype("f").unwrap_or_default();
        limitations.push(format!(
            "By the memory that it uses, it was taken to be `{prototype}`; --signature can say otherwise."
        ));
    } else {
        limitations.push(format!("Cases were made for {}.", abridge(&run.shape.to_string())));
    }
    limitations.push(if run.standard.exceptions {
        "Results, changes to arguments and exceptions were compared. The runtime's own exceptions were compared by type.".into()
    } else {
        "Results and changes to arguments were compared. Across runtimes, any exception or crash agrees with any other.".into()
    });
    let troubles = &run.troubles;
    if troubles.unfinished > 0 && run.search.generate {
        let count = troubles.unfinished;
        limitations.push(format!(
            "Outside this verdict: most of {count} cases that take the original more than {} steps. A few were run to \
             their ends, and on the others that were tried the rebuild took long too.",
            run.fuel
        ));
    }
    if troubles.withheld > 0 {
        let count = troubles.withheld;
        limitations.push(format!(
            "Outside this verdict: {count} cases with a null or a shared array, which the rebuild was not given."
        ));
    }
    if matches!(&run.theirs, Rebuilt::Foreign(foreign) if !foreign.is_script()) {
        limitations.push("Outside this verdict: undefined behaviour in the rebuild that changed no result.".into());
    }
    limitations.push(String::from(
        "Outside this verdict: inputs of more than 66,000 items, and objects that other constructors or later calls \
         make. Coverage and planted faults leave out the runtime's library, initialisers with their tables, and the \
         making of exceptions.",
    ));
    limitations
}
