//! Z3, as a program that reads SMT-LIB. Its effort is counted in its own steps, so that a run can be repeated.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Instant;

pub use super::smt::Detail;
use super::{Term, Terms};

/// Steps that z3 takes in about a millisecond.
const STEPS: u64 = 3000;
/// Some of its work is not counted. A question ends after so many times as long as its steps should take.
const OVERRUN: u64 = 4;
const MOST_MEGABYTES: u32 = 600;
const MOST_TERMS: usize = 12_000;
/// Every formula here is one of bits, once its unknown functions are taken out.
const TACTIC: &str =
    "(then simplify propagate-values solve-eqs ackermannize_bv elim-uncnstr simplify max-bv-sharing bit-blast sat)";

#[derive(Debug, PartialEq)]
pub enum Answer {
    /// Nothing satisfies it.
    Never,
    /// With the values that were asked for.
    When(Vec<u128>),
    Unknown,
}

struct Process {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// All that it has taken.
    steps: u64,
}

#[derive(Default)]
pub struct Solver {
    process: Option<Process>,
    pub is_missing: bool,
    /// Roughly in milliseconds, though counted in steps.
    pub spent: u64,
    /// After this it answers nothing.
    pub deadline: Option<Instant>,
}

impl Solver {
    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }

    /// Whether `truth` can hold. `effort` is roughly in milliseconds.
    pub fn solve(&mut self, terms: &mut Terms, truth: Term, wanted: &[Term], detail: Detail, effort: u64) -> Answer {
        if truth == Terms::FALSE {
            return Answer::Never;
        }
        if self.is_missing || self.is_late() {
            return Answer::Unknown;
        }
        let Some(script) = terms.script(truth, wanted, detail, MOST_TERMS) else {
            return Answer::Unknown;
        };
        let limits = format!("(set-option :rlimit {})(set-option :timeout {})", effort * STEPS, 200 + effort * OVERRUN);
        let check = format!("{limits}(check-sat-using {TACTIC})(set-option :rlimit 0)(get-info :rlimit)");
        let question = format!("(pop)(push)\n{}{check}\n", script.text);
        self.spent += 2 + script.size as u64 / 100;
        let before = self.spent;
        let answer = self.ask(&question, wanted.len()).unwrap_or_else(|_| {
            self.process = None;
            Answer::Unknown
        });
        if answer == Answer::Unknown {
            self.spent = before + 2 * effort;
        }
        answer
    }

    fn ask(&mut self, question: &str, wanted: usize) -> io::Result<Answer> {
        let process = match &mut self.process {
            Some(process) => process,
            None => self.process.insert(Process::start().inspect_err(|_| self.is_missing = true)?),
        };
        let said = process.exchange(question)?;
        // After an error z3 goes on without the assertion, so its answer would be to another question.
        if said.contains("(error") {
            return Err(io::Error::other(said));
        }
        let steps =
            said.split_once(":rlimit ").and_then(|(_, rest)| rest.trim_end().trim_end_matches(')').parse::<u64>().ok());
        let steps = steps.unwrap_or(process.steps);
        self.spent += steps.saturating_sub(std::mem::replace(&mut process.steps, steps)) / STEPS;
        match said.lines().next() {
            Some("unsat") => Ok(Answer::Never),
            Some("sat") if wanted == 0 => Ok(Answer::When(Vec::new())),
            Some("sat") => {
                let names: Vec<_> = (0..wanted).map(|place| format!("w{place}")).collect();
                let said = process.exchange(&format!("(get-value ({}))\n", names.join(" ")))?;
                let values: Option<Vec<_>> = said.split('#').skip(1).map(value).collect();
                Ok(values.filter(|values| values.len() == wanted).map_or(Answer::Unknown, Answer::When))
            }
            _ => Ok(Answer::Unknown),
        }
    }
}

/// The number that text such as `x2a))` or `b101)` starts with.
fn value(text: &str) -> Option<u128> {
    let digits = text.get(1..text.find(')')?)?;
    u128::from_str_radix(digits, if text.starts_with('x') { 16 } else { 2 }).ok()
}

impl Process {
    fn start() -> io::Result<Self> {
        let mut command = Command::new("z3");
        command.args(["-in", &format!("-memory:{MOST_MEGABYTES}")]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (mut input, output) = pipes.ok_or_else(|| io::Error::other("z3 has no pipes"))?;
        input.write_all(b"(push)")?;
        Ok(Self { child, input, output: BufReader::new(output), steps: 0 })
    }

    fn exchange(&mut self, commands: &str) -> io::Result<String> {
        const END: &str = "end of answer";
        self.input.write_all(format!("{commands}(echo \"{END}\")\n").as_bytes())?;
        let mut said = String::new();
        loop {
            let mut line = String::new();
            if self.output.read_line(&mut line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if line.contains(END) {
                return Ok(said);
            }
            said += &line;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
