//! The whole target as C, a function at a time, so that one which stops the decompiler does not cost the rest.

use std::time::Duration;

use miette::{Result, miette};
use translate::{Form, Listed, Meanings, Rest, Written};

use crate::session::unexpected;
use crate::worker::{Reply, Request};
use crate::{DECOMPILE_DEADLINE, Target};

const WHOLE_DEADLINE: Duration = Duration::from_secs(1800);

/// A whole rebuild whose types are inferred.
pub struct Typed<'a> {
    target: &'a Target,
    /// A new worker is asked again.
    inference: Request,
}

/// The reply about one function, or why there is none.
fn spared(reply: Result<Option<Reply>>) -> Result<Result<Reply, String>> {
    match reply {
        Ok(reply) => Ok(reply.ok_or_else(|| format!("it was not translated in {} s", DECOMPILE_DEADLINE.as_secs()))),
        Err(error) if error.code().is_some_and(|code| code.to_string() == "worker_failed") => {
            Ok(Err("it crashed the translator".into()))
        }
        Err(error) => Err(error),
    }
}

impl Typed<'_> {
    /// The function's typed definition, or why it has none.
    pub fn function(&self, address: u64, exact: &str, form: Form) -> Result<Result<String, String>> {
        match spared(self.ask(&Request::Retype(address, exact.to_owned(), form), DECOMPILE_DEADLINE))? {
            Ok(Reply::Typed(text)) => Ok(text),
            Ok(other) => Err(unexpected(other)),
            Err(why) => Ok(Err(why)),
        }
    }

    /// The header, the data and the linker's files that go with the text of all the functions.
    pub fn rest(&self, module: &str, functions: String) -> Result<Rest> {
        match self.ask(&Request::Rest { module: module.to_owned(), functions }, WHOLE_DEADLINE)? {
            Some(Reply::Rest(rest)) => Ok(rest),
            Some(other) => Err(unexpected(other)),
            None => Err(self.target.too_slow()),
        }
    }

    fn infer(&self) -> Result<()> {
        match self.target.ask_translator(&self.inference, WHOLE_DEADLINE)? {
            Some(Reply::Done) => Ok(()),
            Some(other) => Err(unexpected(other)),
            None => Err(self.target.too_slow()),
        }
    }

    fn ask(&self, request: &Request, deadline: Duration) -> Result<Option<Reply>> {
        match self.target.ask(request, deadline)? {
            Some(Reply::NotStarted) => self.infer().and_then(|()| self.target.ask(request, deadline)),
            reply => Ok(reply),
        }
    }
}

impl Target {
    /// Every function that a whole rebuild has. A kind of file that cannot be rebuilt is refused.
    pub fn functions_to_rebuild(&self) -> Result<Vec<Listed>> {
        match self.ask(&Request::Translate(self.references()?.to_vec()), WHOLE_DEADLINE) {
            Ok(Some(Reply::Listed(listed))) => Ok(listed),
            Ok(Some(other)) => Err(unexpected(other)),
            Ok(None) => Err(self.too_slow()),
            Err(error) => Err(error),
        }
    }

    /// The function's exact C in one form, or why it has none in that.
    pub fn write_function(&self, address: u64, form: Form) -> Result<Result<Written, String>> {
        match spared(self.ask_translator(&Request::Write(address, form), DECOMPILE_DEADLINE))? {
            Ok(Reply::Written(written)) => Ok(written),
            Ok(other) => Err(unexpected(other)),
            Err(why) => Ok(Err(why)),
        }
    }

    /// Infers the types of a whole rebuild from each function's exact C.
    pub fn infer_types(&self, functions: Vec<(String, Form)>) -> Result<Typed<'_>> {
        let typed = Typed { target: self, inference: Request::InferTypes(functions) };
        typed.infer().map(|()| typed)
    }

    /// The first way in which `built` is linked otherwise than this file.
    pub fn link_difference(&self, built: Vec<u8>, names: Meanings) -> Result<Option<String>> {
        match self.ask(&Request::Link(self.references()?.to_vec(), built, names), WHOLE_DEADLINE)? {
            Some(Reply::Link(difference)) => Ok(difference),
            Some(other) => Err(unexpected(other)),
            None => Err(self.too_slow()),
        }
    }

    fn ask_translator(&self, request: &Request, deadline: Duration) -> Result<Option<Reply>> {
        match self.ask(request, deadline)? {
            // The worker is a new one.
            Some(Reply::NotStarted) => self.functions_to_rebuild().and_then(|_| self.ask(request, deadline)),
            reply => Ok(reply),
        }
    }

    fn too_slow(&self) -> miette::Report {
        let help = "rebuild its functions one at a time";
        miette!(code = "timeout", help = help, "{} was not translated in {} s", self.name, WHOLE_DEADLINE.as_secs())
    }
}
