//! Bounded answers: one page of a list, its total, and where to go on.

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Context;

/// The size of a page, measured as JSON.
pub const PAGE_BYTES: usize = 16 * 1024;

// Flattened into the input of each tool that returns a list, with `#[command(flatten)] #[serde(flatten)]`.
#[derive(Clone, Debug, Default, clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Paging {
    /// Most items to return (on the command line, 0 means all)
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// The `next` of an earlier answer, to go on from there
    #[arg(long)]
    pub cursor: Option<String>,
}

/// Flattened into the output, beside the list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Page {
    pub total: usize,
    pub next: Option<String>,
}

impl Paging {
    /// The page of `items` that the caller asked for. Only the user can ask for more than [`PAGE_BYTES`].
    pub fn page<T: Serialize>(&self, context: &Context, items: Vec<T>) -> Result<(Vec<T>, Page)> {
        self.cut(items, context.caller.is_model() || self.limit.is_none())
    }

    /// As [`Self::page`], but the user gets all the items that no limit leaves out.
    pub(crate) fn whole_for_user<T: Serialize>(&self, context: &Context, items: Vec<T>) -> Result<(Vec<T>, Page)> {
        self.cut(items, context.caller.is_model())
    }

    /// Where the page starts in a list of `total` items.
    pub(crate) fn start(&self, total: usize) -> Result<usize> {
        let Some(cursor) = &self.cursor else { return Ok(0) };
        cursor.parse().ok().filter(|start| *start <= total).ok_or_else(|| {
            let help = "pass the `next` of an earlier answer to the same question";
            miette!(code = "bad_cursor", help = help, "{cursor:?} is not a cursor into these {total} items")
        })
    }

    fn cut<T: Serialize>(&self, items: Vec<T>, bounded: bool) -> Result<(Vec<T>, Page)> {
        let total = items.len();
        let start = self.start(total)?;
        let limit = self.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let mut page = Vec::new();
        let mut bytes = 0;
        for item in items.into_iter().skip(start).take(limit) {
            if bounded {
                bytes += serde_json::to_vec(&item).map_or(0, |json| json.len() + 1);
                // An item larger than a page goes alone, so that paging always advances.
                if bytes > PAGE_BYTES && !page.is_empty() {
                    break;
                }
            }
            page.push(item);
        }
        let end = start + page.len();
        Ok((page, Page { total, next: (end < total).then(|| end.to_string()) }))
    }
}

impl Page {
    /// A line that says how to get the rest; empty on the last page.
    pub fn render(&self) -> String {
        let more = |next| format!("{} in all; the next page is at cursor {next}\n", self.total);
        self.next.as_ref().map(more).unwrap_or_default()
    }
}

/// Up to `most` names, and how many more there are.
pub fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a str>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let shown = names.take(most).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{shown} and {more} more") } else { shown }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn following_the_cursor_yields_every_item_once_in_bounded_pages() {
        for seed in 1..200_usize {
            let items: Vec<String> = (0..seed % 40).map(|n| format!("{n}").repeat(seed * n * 7919 % 11_000)).collect();
            let mut paging = Paging { limit: Some(seed % 7), cursor: None };
            let mut seen = Vec::new();
            loop {
                let (page, rest) = paging.cut(items.clone(), true).unwrap();
                assert!(page.len() == 1 || page.concat().len() <= PAGE_BYTES);
                assert_eq!(rest.total, items.len());
                seen.extend(page);
                paging.cursor = rest.next;
                if paging.cursor.is_none() {
                    break;
                }
            }
            assert_eq!(seen, items);
        }
    }
}
