//! The host's hold on one side's runner.

use std::collections::BTreeSet;

use miette::Result;
use serde::de::DeserializeOwned;

use super::file::{Scenario, Step};
use super::frame::Frame;
use super::wire::{IN_VAIN, Left, Pace, Request, Seen};
use crate::Session;
use crate::function::wire::Fault;
use crate::program::wire::{Event, Reached};
use crate::program::world::{Drawn, World};

const USUAL: Pace = Pace { quiet: 30, busy: 2000, patience: 10_000 };
const CAREFUL: Pace = Pace { quiet: 400, busy: 10_000, patience: 10_000 };
const HASTY: Pace = Pace { quiet: 15, busy: 500, patience: 100 };

pub(super) struct Side<'a> {
    pub session: Session<'a>,
    pub scenario: &'a Scenario,
    pub runner: crate::program::side::Side,
    /// Of the runs to come.
    pub world: World,
    /// What its runs asked of the terminal that the emulator does not do.
    pub unknown: BTreeSet<String>,
}

/// One run. Frame 0 is the start, frame N follows step N, and the last has what the run left behind.
/// A frame is `None` where it is not compared: before a wait or a pause, when the program is still on its way.
#[derive(Default)]
pub(super) struct Played {
    pub frames: Vec<Option<Frame>>,
    waits: Vec<u64>,
    /// The first frame in which the program had ended.
    pub ended_at: Option<usize>,
    pub news: Vec<(u64, Event)>,
    pub drawn: Drawn,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Manner<'a> {
    /// The run stops at the first frame that is unlike this one's.
    pub like: Option<&'a Played>,
    /// The frames for which, and before which, to wait longer.
    pub careful: &'a [usize],
    pub hasty: bool,
    pub trace: bool,
    pub fault: Option<&'a Fault>,
}

impl Played {
    pub(super) fn first_unlike(&self, other: &Self) -> Option<usize> {
        self.frames.iter().zip(&other.frames).position(|pair| matches!(pair, (Some(a), Some(b)) if a != b))
    }
}

impl Side<'_> {
    fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.session.check()?;
        self.runner.ask(request)
    }

    /// Takes the steps as far as frame `last`, or to the end.
    pub(super) fn play(&mut self, steps: &[Step], last: usize, manner: Manner<'_>) -> Result<Played> {
        let Manner { like, careful, hasty, trace, fault } = manner;
        let mut setting = self.scenario.setting.clone();
        setting.invocation.world = self.world;
        self.runner.tell(&Request::Begin { setting, trace, fault: fault.cloned() });
        let mut played = Played::default();
        let mut whole = last > steps.len();
        for (index, step) in [None].into_iter().chain(steps.iter().map(Some)).enumerate().take_while(|it| it.0 <= last)
        {
            let mut pace = if hasty { HASTY } else { USUAL };
            // No later screen would show what comes a moment after the last.
            let is_last = index == steps.len() && !hasty;
            if careful.contains(&index) || careful.contains(&(index + 1)) {
                pace = CAREFUL;
            } else if let Some(waited) = like.and_then(|like| like.waits.get(index)) {
                pace.patience = pace.patience / 10 + waited * 2;
            }
            pace.quiet = if is_last { CAREFUL.quiet } else { pace.quiet };
            let waits = |step: Option<&Step>| matches!(step, Some(Step::Wait(_) | Step::Pause(_)));
            let look = waits(step) || !waits(steps.get(index));
            let seen: Seen = self.ask(&Request::Act { step: step.cloned(), pace, look })?;
            let in_vain = seen.frame.facts.contains_key(IN_VAIN);
            let frame = look.then(|| seen.frame.masked(&self.scenario.regions, &self.runner.masks));
            let expected = like.and_then(|like| like.frames.get(index)?.as_ref());
            let unlike = expected.is_some_and(|expected| Some(expected) != frame.as_ref());
            played.ended_at = played.ended_at.or(seen.ended.then_some(index));
            played.frames.push(frame);
            played.waits.push(seen.waited_ms);
            if unlike || in_vain {
                whole = false;
                break;
            }
        }
        let left: Left = self.ask(&Request::Stop { keep: whole })?;
        self.unknown.extend(left.unknown.into_iter().filter(|_| fault.is_none()));
        let left_behind = Frame { left: Some(left.ran), ..Frame::default() };
        played.frames.extend(whole.then(|| Some(left_behind.masked(&[], &self.runner.masks))));
        Ok(Played { news: left.news, drawn: left.drawn, ..played })
    }

    pub(super) fn survey(&mut self) -> Result<Reached> {
        self.ask(&Request::Survey)
    }
}
