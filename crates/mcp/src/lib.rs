//! The catalog over the Model Context Protocol. No other crate knows the protocol's types.

#[cfg(target_os = "linux")]
mod bridge;
mod handler;
#[cfg(unix)]
mod relay;
mod roots;

use std::sync::Arc;

use miette::{Result, miette};
use rmcp::ServiceExt;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tools::{Cancel, Entry};

#[cfg(target_os = "linux")]
pub use bridge::{serve_http, session_worker};
#[cfg(unix)]
pub use relay::relay;
pub use roots::Client;

/// What a server offers.
pub trait Offer: Send + Sync + 'static {
    fn entries(&self) -> Vec<Entry>;

    /// Carries out one call, on a thread of its own. Both texts are for the model.
    fn call(&self, name: &str, input: Value, call: Call) -> Result<String, String>;

    fn instructions(&self) -> Option<&'static str> {
        None
    }
}

/// The client's side of one call.
pub struct Call {
    pub cancel: Cancel,
    pub on_progress: Arc<dyn Fn(&str) + Send + Sync>,
}

/// Serves on stdin and stdout until the client leaves.
pub fn serve_stdio(offer: Arc<dyn Offer>) -> Result<()> {
    serve(offer, || Ok(rmcp::transport::stdio()))
}

/// Only Linux can keep a session from the server's token.
#[cfg(not(target_os = "linux"))]
pub fn serve_http(_: &str, _: &[std::path::PathBuf], _: impl FnOnce(std::net::SocketAddr)) -> Result<()> {
    let help = "run it in the server's image, or use `reprove mcp`";
    Err(miette!(code = "bridge", help = help, "`reprove serve` runs only on Linux"))
}

/// Serves one connection until the client leaves.
#[cfg(unix)]
pub fn serve_socket(offer: Arc<dyn Offer>, socket: std::os::unix::net::UnixStream) -> Result<()> {
    serve(offer, || {
        socket.set_nonblocking(true)?;
        Ok(tokio::net::UnixStream::from_std(socket)?.into_split())
    })
}

fn serve<R, W>(offer: Arc<dyn Offer>, connect: impl FnOnce() -> std::io::Result<(R, W)>) -> Result<()>
where
    R: AsyncRead + Send + Unpin + 'static,
    W: AsyncWrite + Send + Unpin + 'static,
{
    let failed = |error: &dyn std::fmt::Display| miette!(code = "mcp", "the MCP connection failed: {error}");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| failed(&error))?;
    let served = runtime.block_on(async {
        let transport = connect().map_err(|error| failed(&error))?;
        match handler::Handler(offer).serve(transport).await {
            Ok(running) => running.waiting().await.map(drop).map_err(|error| failed(&error)),
            Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(failed(&error)),
        }
    });
    // A call that is still running has nobody to answer, and a read of stdin may never return.
    runtime.shutdown_background();
    served
}
