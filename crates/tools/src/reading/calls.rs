//! `calls`: callers, callees, and the path from one function to another.

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use target::{Address, Function};

use crate::{Audience, Context, Effect, Output, Page, Paging, Tool};

const MAX_DEPTH: u8 = 8;
pub(super) const MAX_CALLS: usize = 5000;
/// Each step toward callers reads all references, so there are few of them.
const MAX_EXPANDED: usize = 200;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Direction {
    #[default]
    Both,
    Callers,
    Callees,
}

#[derive(Clone, Copy, clap::ValueEnum, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Drawing {
    Dot,
    Mermaid,
}

pub struct Calls;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A path, ARCHIVE!MEMBER, or a program or library name
    pub(super) target: String,
    /// A name, address or id
    pub(super) function: String,
    /// Find a path to this function
    #[arg(long, value_name = "FUNCTION")]
    pub(super) to: Option<String>,
    #[arg(long, value_enum, default_value_t, help = "Which way to look")]
    #[serde(default)]
    pub(super) direction: Direction,
    /// How many calls away to look, 1 to 8
    #[arg(long, value_name = "N")]
    pub(super) depth: Option<u8>,
    #[arg(long, value_enum, help = "Draw it as a graph")]
    pub(super) format: Option<Drawing>,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) paging: Paging,
}

#[derive(Clone, PartialEq, Serialize)]
struct Call {
    caller: String,
    caller_address: Address,
    callee: String,
    callee_address: Address,
}

#[derive(Serialize)]
pub struct Graph {
    function: Function,
    calls: Vec<Call>,
    /// With `to`: the functions along the path; empty if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    graph: Option<String>,
    #[serde(flatten)]
    page: Page,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for Calls {
    type Input = Input;
    type Output = Graph;
    const NAME: &str = "calls";
    const DESCRIPTION: &str = "Show a function's callers and callees, or a path of calls to another function.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;

    fn call(&self, context: &Context, input: Input) -> Result<Self::Output> {
        let depth = input.depth()?;
        let target = context.open_target(&input.target)?;
        let function = target.function(&input.function)?;
        let mut limitations = target.summary.limitations.clone();
        limitations.push("Calls through pointers are not shown; `xrefs` shows who takes a function's address.".into());
        let path = input
            .to
            .map(|to| target.call_path(&function, &target.function(&to)?))
            .transpose()?
            .map(Option::unwrap_or_default);
        let mut calls: Vec<_> =
            path.iter().flat_map(|path| path.windows(2)).map(|pair| Call::between(&pair[0], &pair[1])).collect();
        for direction in [Direction::Callers, Direction::Callees] {
            let mut reached = vec![(function.clone(), 0)];
            let is_wanted = path.is_none() && [Direction::Both, direction].contains(&input.direction);
            for place in 0.. {
                let Some((from, away)) = reached.get(place).filter(|(_, away)| is_wanted && *away < depth).cloned()
                else {
                    break;
                };
                if place == MAX_EXPANDED || calls.len() > MAX_CALLS {
                    limitations.push(format!("The graph was cut {away} calls away; ask for less depth."));
                    break;
                }
                for next in
                    if direction == Direction::Callers { target.callers(&from)? } else { target.callees(&from)? }
                {
                    calls.push(if direction == Direction::Callers {
                        Call::between(&next, &from)
                    } else {
                        Call::between(&from, &next)
                    });
                    if away + 1 < depth && reached.iter().all(|(known, _)| known.address != next.address) {
                        reached.push((next, away + 1));
                    }
                }
            }
        }
        let mut seen = std::collections::HashSet::new();
        calls.retain(|call| seen.insert((call.caller_address, call.callee_address)));
        let (calls, page) = input.paging.page(context, calls)?;
        limitations.extend(
            (input.format.is_some() && page.next.is_some())
                .then(|| format!("The graph has {} of {} calls; a higher limit draws more.", calls.len(), page.total)),
        );
        let ends =
            calls.iter().map(|call| [(call.caller_address.0, &call.caller), (call.callee_address.0, &call.callee)]);
        let graph = input.format.map(|drawing| draw(drawing, &ends.collect::<Vec<_>>()));
        Ok(Graph {
            function,
            calls,
            path: path.map(|path| path.into_iter().map(|function| function.name).collect()),
            graph,
            page,
            limitations,
        })
    }
}

impl Input {
    pub(super) fn depth(&self) -> Result<u8> {
        let depth = self.depth.unwrap_or(1);
        if !(1..=MAX_DEPTH).contains(&depth) {
            return Err(miette!(
                code = "bad_input",
                help = "give a depth from 1 to 8",
                "cannot look {depth} calls away"
            ));
        }
        Ok(depth)
    }
}

impl Call {
    fn between(caller: &Function, callee: &Function) -> Self {
        Self {
            caller: caller.name.clone(),
            caller_address: caller.address,
            callee: callee.name.clone(),
            callee_address: callee.address,
        }
    }
}

/// Each call is its caller and its callee, as a number of its own and a name.
pub(super) fn draw(drawing: Drawing, calls: &[[(u64, &String); 2]]) -> String {
    let ends = calls.iter().flatten().copied();
    // Names come from the target, so all but plain characters go as numbers.
    let label = |name: &str, prefix: &str| -> String {
        let spell = |letter: char| {
            if letter.is_ascii_alphanumeric() || "_.: ".contains(letter) {
                letter.into()
            } else {
                format!("{prefix}{};", u32::from(letter))
            }
        };
        name.chars().map(spell).collect()
    };
    let node = |(address, name): (u64, &String)| match drawing {
        Drawing::Dot => format!("  f{address:x} [label=\"{}\"];\n", label(name, "&#")),
        Drawing::Mermaid => format!("  f{address:x}[\"{}\"]\n", label(name, "#")),
    };
    let (head, arrow, tail) = match drawing {
        Drawing::Dot => ("digraph calls {\n", "->", "}\n"),
        Drawing::Mermaid => ("flowchart LR\n", "-->", ""),
    };
    let nodes: String = ends.collect::<std::collections::BTreeMap<_, _>>().into_iter().map(node).collect();
    let edges: String =
        calls.iter().map(|[(caller, _), (callee, _)]| format!("  f{caller:x} {arrow} f{callee:x}\n")).collect();
    format!("{head}{nodes}{edges}{tail}")
}

impl Output for Graph {
    fn render(&self) -> String {
        let row = |call: &Call| format!("{} -> {}\n", call.caller, call.callee);
        match (&self.graph, &self.path) {
            (Some(graph), _) => graph.clone(),
            (_, Some(path)) if path.is_empty() => "no path of direct calls\n".into(),
            (_, Some(path)) => path.join(" -> ") + "\n",
            _ if self.page.total == 0 => "no direct calls\n".into(),
            _ => self.calls.iter().map(row).collect::<String>() + &self.page.render(),
        }
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
