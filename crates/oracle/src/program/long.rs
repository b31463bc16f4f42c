//! A few inputs that are far longer than the search makes, for fixed buffers and narrow counters.

use super::invocation::{End, Invocation};
use super::search::{Filled, Run, Stop};
use super::template;
use crate::function::case::repeat_to;
use crate::search::stop_at;
use crate::{Spot, SpotKind};

/// Past a buffer of 1 MiB, and no multiple of a page.
const ONE_LINE_BYTES: usize = (1 << 20) + 4097;
/// Past a 16-bit count.
const LINES: usize = 70_000;
/// Past a buffer of 256 KiB.
const MIXED_BYTES: usize = 270_000;
/// Past a buffer of 64 KiB. Linux takes no argument of twice that.
const WORD_BYTES: usize = 70_000;
const MOST_COMMAND_LINES: usize = 8;
const PATIENCE_MS: u64 = 5000;

/// How the long inputs went.
#[derive(Default)]
pub(super) struct Long {
    pub compared: usize,
    /// The original crashed or hung on these, so they show nothing of a rebuild.
    pub beyond_the_original: usize,
    pub spots: Vec<Spot>,
}

impl Run<'_> {
    fn long_inputs(&mut self, line: usize) -> Vec<Invocation> {
        let mut mixed = match self.samples.files.iter().max_by_key(|sample| sample.len()) {
            Some(sample) => sample.clone(),
            None => template::lines(&mut self.values, MIXED_BYTES),
        };
        let length = mixed.len().max(MIXED_BYTES);
        repeat_to(&mut mixed, length);

        let template = &self.templates[line];
        let accepted = self.corpus.iter().find(|(case, ran)| case.template == line && ran.end == End::Status(0));
        let ordinary = accepted.map_or_else(|| template.fresh(&mut self.values, None), |(it, _)| it.case.clone());
        let inputs = [vec![b'a'; ONE_LINE_BYTES], b"1\n".repeat(LINES), mixed];
        let mut cases = Vec::from_iter(inputs.iter().map(|input| template.with_inputs(&ordinary, input)));
        cases.extend(template.with_words(&ordinary, &[b'a'; WORD_BYTES]));
        cases
    }

    /// They come after the search and are not counted among its cases.
    pub(super) fn compare_long(&mut self) -> Result<(), Stop> {
        for line in 0..self.lines().min(MOST_COMMAND_LINES) {
            for invocation in self.long_inputs(line) {
                self.session.check()?;
                self.compare_one_long(&invocation)?;
            }
        }
        Ok(())
    }

    fn compare_one_long(&mut self, invocation: &Invocation) -> Result<(), Stop> {
        let filled = Filled::around(invocation, &mut self.templates);
        let invocation = self.invocation(&filled);
        let answers = self.pair.both(&[(invocation.clone(), false)], PATIENCE_MS)?.remove(0);
        let [ours, theirs] = answers.each_ref().map(|answer| &answer.ran);
        if !matches!(ours.end, End::Status(_)) {
            self.long.beyond_the_original += 1;
        } else if theirs.end == End::Hung {
            // A slower language is no difference.
            let what = "the rebuild did not finish a long input that the original did";
            self.long.spots = vec![Spot::new(SpotKind::Unfinished, what)];
        } else if ours != theirs {
            stop_at(self.judge(&filled, answers)?)?;
        } else {
            self.long.compared += 1;
            if self.pair.is_measured() {
                let traced = self.pair.both(&[(invocation, true)], PATIENCE_MS)?.remove(0);
                self.learn(&filled, traced);
            }
        }
        Ok(())
    }
}
