//! Translates the protocol's requests into calls on an [`Offer`].

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tools::{Cancel, Effect, Entry};

use crate::{Call, Offer};

pub(crate) struct Handler(pub Arc<dyn Offer>);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("reprove", env!("CARGO_PKG_VERSION")));
        info.instructions = self.0.instructions().map(str::to_owned);
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.entries().iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !self.0.entries().iter().any(|entry| entry.name == request.name) {
            return Err(ErrorData::invalid_params(format!("there is no tool {:?}", request.name), None));
        }
        // Only the newest message matters, so a slow client holds nothing up.
        let (report, mut reports) = tokio::sync::watch::channel(String::new());
        let cancel = Cancel::default();
        let on_progress = Arc::new(move |message: &str| drop(report.send_replace(message.to_owned())));
        let offer = self.0.clone();
        let call = Call { cancel: cancel.clone(), on_progress };
        let input = request.arguments.unwrap_or_default().into();
        let mut work = tokio::task::spawn_blocking(move || offer.call(&request.name, input, call));
        let mut count = 0.0;
        let done = loop {
            tokio::select! {
                done = &mut work => break done,
                () = context.ct.cancelled(), if !cancel.requested() => cancel.request(),
                Ok(()) = reports.changed() => {
                    let message = reports.borrow_and_update().clone();
                    if let Some(token) = context.meta.get_progress_token() {
                        count += 1.0;
                        let progress = ProgressNotificationParam::new(token, count).with_message(message);
                        if context.peer.notify_progress(progress).await.is_err() {
                            cancel.request();
                        }
                    }
                }
            }
        };
        Ok(match done.map_err(|error| ErrorData::internal_error(error.to_string(), None))? {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]).into(),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]).into(),
        })
    }
}

fn describe(entry: &Entry) -> Tool {
    let annotations = ToolAnnotations::new()
        .read_only(entry.effect == Effect::Read)
        .destructive(entry.effect == Effect::Write)
        .open_world(false);
    Tool::new(entry.name, entry.description, entry.schema()).with_annotations(annotations)
}
