//! Puts a reply together from server-sent events.

use std::collections::BTreeMap;
use std::io::BufRead;

use serde_json::Value;

use super::{Call, Listener, Reply, Trouble, Usage};

#[derive(Default)]
struct Assembly {
    reply: Reply,
    calls: BTreeMap<u64, Call>,
    usage: Usage,
    finish: Option<String>,
}

pub(super) fn read_events(reader: impl BufRead, listener: &dyn Listener) -> Result<(Reply, Usage), Trouble> {
    let mut assembly = Assembly::default();
    // Usage follows the finish reason and may repeat it, so only the end of the stream ends the reply.
    for line in reader.lines() {
        listener.check().map_err(Trouble::Abandoned)?;
        let line = match line {
            // A refusal that has arrived stands, whatever becomes of the connection.
            Err(_) if assembly.refused() => break,
            line => line.map_err(Trouble::broken)?,
        };
        match line.strip_prefix("data:").map(str::trim) {
            None | Some("") => {}
            Some("[DONE]") => break,
            Some(data) => assembly.add(&serde_json::from_str(data).map_err(Trouble::broken)?, "delta", listener)?,
        }
    }
    assembly.finish()
}

/// For a server that ignores `stream`.
pub(super) fn read_whole(response: &Value, listener: &dyn Listener) -> Result<(Reply, Usage), Trouble> {
    let mut assembly = Assembly::default();
    assembly.add(response, "message", listener)?;
    assembly.finish()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Assembly {
    fn add(&mut self, chunk: &Value, field: &str, listener: &dyn Listener) -> Result<(), Trouble> {
        let choice = &chunk["choices"][0];
        let delta = &choice[field];
        self.reply.content += text(&delta["content"]);
        listener.chunk(chunk, &self.reply.content);
        if let Some(error) = [&chunk["error"], &choice["error"]].into_iter().find(|error| !error.is_null()) {
            return if self.refused() { Ok(()) } else { Err(Trouble::classify(None, error, None)) };
        }
        self.reply.reasoning += delta["reasoning_content"].as_str().unwrap_or(text(&delta["reasoning"]));
        self.reply.reasoning_details.extend(delta["reasoning_details"].as_array().into_iter().flatten().cloned());
        if !text(&delta["refusal"]).is_empty() {
            *self.reply.refusal.get_or_insert_default() += text(&delta["refusal"]);
        }
        delta["tool_calls"].as_array().into_iter().flatten().for_each(|part| self.add_call(part));
        if let Some(finish) = choice["finish_reason"].as_str().filter(|finish| !finish.is_empty()) {
            let refused = choice["native_finish_reason"] == "refusal";
            self.finish.get_or_insert_with(|| if refused { "refusal" } else { finish }.to_owned());
        }
        if let Some(usage) = chunk.get("usage").filter(|usage| usage.is_object()) {
            let cached = usage["prompt_tokens_details"]["cached_tokens"].as_u64();
            self.usage = Usage {
                input_tokens: usage["prompt_tokens"].as_u64(),
                output_tokens: usage["completion_tokens"].as_u64(),
                cached_tokens: cached.or(usage["prompt_cache_hit_tokens"].as_u64()),
                cost: usage["cost"].as_f64().filter(|cost| *cost >= 0.0),
            };
        }
        Ok(())
    }

    fn add_call(&mut self, part: &Value) {
        let (id, function) = (text(&part["id"]), &part["function"]);
        // Without an index, a part that has a name begins the next call.
        let begun = self.calls.len() as u64;
        let unnumbered = if text(&function["name"]).is_empty() { begun.saturating_sub(1) } else { begun };
        let call = self.calls.entry(part["index"].as_u64().unwrap_or(unnumbered)).or_default();
        for (slot, value) in [(&mut call.id, id), (&mut call.name, text(&function["name"]))] {
            if slot.is_empty() {
                value.clone_into(slot);
            }
        }
        match &function["arguments"] {
            Value::Object(_) => call.arguments = function["arguments"].to_string(),
            fragment => call.arguments += text(fragment),
        }
    }

    fn refused(&self) -> bool {
        self.reply.refusal.is_some() || matches!(self.finish.as_deref(), Some("content_filter" | "refusal"))
    }

    fn finish(mut self) -> Result<(Reply, Usage), Trouble> {
        if self.refused() {
            self.reply.refusal.get_or_insert_with(|| "the provider's content filter stopped the reply".into());
            return Ok((self.reply, self.usage));
        }
        match self.finish.as_deref() {
            Some("stop" | "tool_calls") => {}
            Some("length") => self.reply.cut_off = true,
            Some(other) => return Err(Trouble::broken(format!("it ended with {other:?}"))),
            None => return Err(Trouble::broken("it has no finish reason")),
        }
        self.reply.calls = self.calls.into_values().collect();
        for (index, call) in self.reply.calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
            call.id = format!("call_{}_{index}", ledger::now());
        }
        Ok((self.reply, self.usage))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    struct Deaf;

    impl Listener for Deaf {
        fn chunk(&self, _: &Value, _: &str) {}
        fn pausing(&self, _: &str) {}
        fn before_retry(&self) -> miette::Result<()> {
            Ok(())
        }
        fn check(&self) -> miette::Result<()> {
            Ok(())
        }
    }

    fn event(delta: Value, finish: Option<&str>) -> String {
        format!(": keep-alive\r\n\r\ndata: {}\r\n\r\n", json!({"choices": [{"delta": delta, "finish_reason": finish}]}))
    }

    #[test]
    fn a_reply_is_the_same_however_it_is_split() {
        let arguments: Vec<char> = r#"{"path": "größe \" 😀"}"#.chars().collect();
        for size in 1..=arguments.len() {
            let mut stream = event(json!({"reasoning_content": "hm", "content": null}), None);
            for index in 0..2 {
                let opening = json!({"index": index, "id": format!("c{index}"), "function": {"name": "read_file"}});
                stream += &event(json!({"tool_calls": [opening]}), None);
            }
            for (piece, index) in arguments.chunks(size).flat_map(|piece| [(piece, 1), (piece, 0)]) {
                let part = json!({"index": index, "function": {"arguments": String::from_iter(piece)}});
                stream += &event(json!({"tool_calls": [part]}), None);
            }
            stream += &event(json!({}), Some("tool_calls")).repeat(2);
            stream += "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":7,\"cost\":0.5}}\n\ndata: [DONE]\n\n";

            let (reply, usage) =
                read_events(std::io::BufReader::with_capacity(size, stream.as_bytes()), &Deaf).unwrap();
            let call =
                |id: &str| Call { id: id.into(), name: "read_file".into(), arguments: String::from_iter(&arguments) };
            assert_eq!(
                reply,
                Reply { reasoning: "hm".into(), calls: vec![call("c0"), call("c1")], ..Reply::default() }
            );
            assert_eq!(usage, Usage { input_tokens: Some(7), cost: Some(0.5), ..Usage::default() });
        }
    }

    #[test]
    fn a_stream_without_a_known_finish_is_no_reply() {
        for finish in [None, Some("insufficient_system_resource")] {
            let stream = event(json!({"content": "half"}), finish);
            assert!(matches!(read_events(stream.as_bytes(), &Deaf), Err(Trouble::Passing { .. })));
        }
    }
}
