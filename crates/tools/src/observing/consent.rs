//! Which pages a model may watch: those of a site that the user has approved, at that endpoint.

use miette::{Report, Result, miette};
use url::{Position, Url};

use super::endpoint::{Endpoint, Page};
use crate::reading::matcher;
use crate::{Approval, Context};

const THROUGH: &str = "observe";

impl Approval {
    /// The site of the first page at `endpoint` whose title or URL matches `pattern`.
    pub fn of_page(endpoint: &str, pattern: Option<&str>) -> Result<Approval> {
        let endpoint = Endpoint::parse(endpoint)?;
        let mut pages = endpoint.pages()?;
        let page = endpoint.take(&mut pages, matcher(pattern)?)?;
        Ok(approval(&endpoint, &page.url))
    }
}

fn approval(endpoint: &Endpoint, url: &str) -> Approval {
    Approval::new(THROUGH, "page", [("endpoint", endpoint.address().to_string()), ("site", site(url))])
}

/// A web page's origin. A file, or a page of an app's own scheme, has none, and stands for itself.
fn site(url: &str) -> String {
    match Url::parse(url) {
        Ok(url) if url.origin().is_tuple() => url.origin().ascii_serialization(),
        Ok(url) => url[..Position::AfterPath].to_owned(),
        Err(_) => url.to_owned(),
    }
}

/// What the user has approved at one endpoint.
pub(super) struct Consent<'a> {
    endpoint: &'a Endpoint,
    approved: Vec<Approval>,
}

impl<'a> Consent<'a> {
    /// With nothing approved it fails before any connection, so that a model cannot learn which ports answer.
    pub fn stored(context: &Context, endpoint: &'a Endpoint) -> Result<Consent<'a>> {
        let address = endpoint.address().to_string();
        let mut approved = Approval::stored(&context.settings.folders)?;
        approved.retain(|approval| approval.through == THROUGH && approval.facts.get("endpoint") == Some(&address));
        let consent = Consent { endpoint, approved };
        if consent.approved.is_empty() {
            return Err(consent.refusal("no page is approved"));
        }
        Ok(consent)
    }

    /// The approved pages. The others stay unnamed and uncounted.
    pub fn pages(&self) -> Result<Vec<Page>> {
        let mut pages = self.endpoint.pages()?;
        pages.retain(|page| self.covers(&page.url));
        if pages.is_empty() {
            return Err(self.refusal("no approved page is open"));
        }
        Ok(pages)
    }

    /// Fails if a page that was being watched went to a site that is not approved.
    pub fn check_visits(&self, urls: &[String]) -> Result<()> {
        if urls.iter().all(|url| self.covers(url)) {
            return Ok(());
        }
        Err(self.refusal("the recording is dropped, since the page went to a site that is not approved"))
    }

    fn covers(&self, url: &str) -> bool {
        self.approved.contains(&approval(self.endpoint, url))
    }

    fn refusal(&self, what: &str) -> Report {
        let address = self.endpoint.address();
        let help = format!("only the user can approve one, by running `reprove approve page {address} [--page RE]`");
        miette!(code = "not_approved", help = help, "{what} at {address}")
    }
}
