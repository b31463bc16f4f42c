//! Creating a locked-down container, and its attached stream as blocking reads and writes.

use std::io::{self, Read, Write};
use std::pin::Pin;
use std::sync::Arc;

use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use bollard::query_parameters::{AttachContainerOptions, RemoveContainerOptions, UploadToContainerOptions};
use futures_util::{Stream, StreamExt};
use miette::{Report, Result, miette};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::runtime::Runtime;

use crate::wire::PROGRAM;
use crate::{Spec, WORK};

/// The relay's threads count towards the container's limit too.
const RELAY_THREADS: u64 = 32;

pub(super) fn unavailable(why: impl std::fmt::Display) -> Report {
    let help = "start Docker or Podman, and set DOCKER_HOST if its socket is not /var/run/docker.sock";
    miette!(code = "no_sandbox", help = help, "cannot start a sandbox on the Docker engine: {why}")
}

pub(super) fn stale(image: &str, why: &str) -> Report {
    miette!(code = "no_sandbox", help = "build it with scripts/build-image", "the image {image} cannot be used: {why}")
}

/// Removed when dropped.
pub(super) struct Container {
    runtime: Arc<Runtime>,
    engine: bollard::Docker,
    id: String,
}

fn configuration(image: &str, spec: &Spec) -> ContainerCreateBody {
    let limits = spec.limits;
    let scratch =
        |folder: &str| (folder.to_owned(), format!("rw,exec,nosuid,nodev,mode=1777,size={}", limits.scratch_bytes));
    // Files in a tmpfs count as the container's memory.
    let memory = (limits.memory_bytes + 2 * limits.scratch_bytes + (256 << 20)) as i64;
    let host_config = HostConfig {
        auto_remove: Some(true),
        network_mode: (!spec.network).then(|| "none".into()),
        // An engine will not copy into a read-only root. The user owns nothing there in any case.
        readonly_rootfs: Some(spec.hidden.is_empty()),
        tmpfs: Some([WORK, "/tmp", "/var/tmp", "/run"].map(scratch).into()),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(vec!["no-new-privileges".into()]),
        pids_limit: Some((limits.processes + RELAY_THREADS) as i64),
        memory: Some(memory),
        memory_swap: Some(memory),
        // Or the engine would keep a copy of everything that crosses.
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        ..HostConfig::default()
    };
    ContainerCreateBody {
        image: Some(image.into()),
        entrypoint: Some([PROGRAM, "__worker", "container"].map(String::from).into()),
        user: Some("65534:65534".into()),
        working_dir: Some(WORK.into()),
        hostname: Some("sandbox".into()),
        labels: Some([("reprove.sandbox".to_owned(), String::new())].into()),
        attach_stdin: Some(true),
        open_stdin: Some(true),
        stdin_once: Some(true),
        host_config: Some(host_config),
        ..ContainerCreateBody::default()
    }
}

/// An archive of empty files, to lay over the hidden ones.
fn masks(paths: &[String]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for path in paths.iter().filter(|path| path.starts_with("/usr/")) {
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        header.set_mode(0o555);
        archive.append_data(&mut header, &path[1..], io::empty())?;
    }
    archive.into_inner()
}

impl Container {
    pub(super) fn start(host: Option<&str>, image: &str, spec: &Spec) -> Result<(Self, Writer, Reader)> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = Arc::new(runtime.map_err(unavailable)?);
        let (engine, id) = runtime.block_on(async {
            let engine = host.map_or_else(bollard::Docker::connect_with_defaults, bollard::Docker::connect_with_host);
            let engine = engine.map_err(unavailable)?.negotiate_version().await.map_err(unavailable)?;
            match engine.create_container(None, configuration(image, spec)).await {
                Ok(created) => Ok((engine, created.id)),
                Err(Error::DockerResponseServerError { status_code: 404, .. }) => {
                    Err(stale(image, "the engine does not have it"))
                }
                Err(error) => Err(unavailable(error)),
            }
        })?;
        let container = Self { runtime: Arc::clone(&runtime), engine, id };
        let masks = masks(&spec.hidden).map_err(unavailable)?;
        let attached = runtime.block_on(async {
            let Self { engine, id, .. } = &container;
            if !spec.hidden.is_empty() {
                let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
                engine.upload_to_container(id, Some(options), bollard::body_full(masks.into())).await?;
            }
            let options =
                AttachContainerOptions { stream: true, stdin: true, stdout: true, stderr: true, ..Default::default() };
            let attached = engine.attach_container(id, Some(options)).await?;
            engine.start_container(id, None).await.map(|()| attached)
        });
        let attached = attached.map_err(unavailable)?;
        let reader = Reader {
            runtime: Arc::clone(&runtime),
            output: attached.output,
            chunk: io::Cursor::default(),
            stderr: Vec::new(),
        };
        Ok((container, Writer { runtime, input: attached.input }, reader))
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        let options = RemoveContainerOptions { force: true, ..Default::default() };
        let _ = self.runtime.block_on(self.engine.remove_container(&self.id, Some(options)));
    }
}

pub(super) struct Writer {
    runtime: Arc<Runtime>,
    input: Pin<Box<dyn AsyncWrite + Send>>,
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.runtime.block_on(self.input.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.runtime.block_on(self.input.flush())
    }
}

pub(super) struct Reader {
    runtime: Arc<Runtime>,
    output: Pin<Box<dyn Stream<Item = Result<LogOutput, Error>> + Send>>,
    chunk: io::Cursor<Vec<u8>>,
    stderr: Vec<u8>,
}

impl Reader {
    /// What process 1 itself has written to stderr.
    pub(super) fn complaint(&self) -> String {
        String::from_utf8_lossy(&self.stderr).trim().into()
    }
}

impl Read for Reader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64 {
            match self.runtime.block_on(self.output.next()).transpose().map_err(io::Error::other)? {
                Some(LogOutput::StdOut { message }) => self.chunk = io::Cursor::new(message.into()),
                Some(other) => self.stderr.extend(other.into_bytes().iter().take(4096 - self.stderr.len())),
                None => break,
            }
        }
        self.chunk.read(into)
    }
}
