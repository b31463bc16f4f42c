//! Process 1 of a container. Descriptors cannot cross an engine's API, so threads here carry each
//! job's streams over the one attached stream.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Sender};
use std::thread::Builder;

use nix::sys::signal::{SigSet, Signal};

use super::{init, jobs};
use crate::wire::{CHUNK_BYTES, Down, Setup, Up};
use crate::{Handle, Process, frame};

/// Chunks of one stream that may be on their way. Beyond that the writer waits, as on a pipe.
const WINDOW: usize = 16;

struct Carried {
    input: Option<Sender<Vec<u8>>>,
    credit: [Option<Sender<()>>; 2],
    handle: Option<Handle>,
}

pub(crate) fn serve(version: &str) -> io::Result<()> {
    // Before any thread starts, so that process 1's loop alone sees the signal.
    SigSet::from(Signal::SIGCHLD).thread_block()?;
    frame::write_bytes(&mut io::stdout(), version.as_bytes())?;
    let setup: Setup = frame::read(&mut io::stdin())?;
    let (mut control, inner) = UnixStream::pair()?;
    frame::write(&mut control, &setup)?;
    Builder::new().spawn(move || frame::read::<()>(&mut control).map(|()| obey(&control)))?;
    init::serve(inner, None)
}

fn send(job: u64, message: Up) {
    let mut bytes = Vec::new();
    let _ = frame::write(&mut bytes, &(job, message)).and_then(|()| {
        let mut stdout = io::stdout().lock();
        stdout.write_all(&bytes).and_then(|()| stdout.flush())
    });
}

fn obey(control: &UnixStream) {
    let mut all: HashMap<u64, Carried> = HashMap::new();
    while let Ok((job, message)) = frame::read::<(u64, Down)>(&mut io::stdin()) {
        match (message, all.get_mut(&job)) {
            (Down::Spawn(command), _) => {
                let started = jobs::submit(control, &command).map_err(|error| error.to_string()).flatten();
                let carried = started.and_then(|process| {
                    let handle = process.handle.clone();
                    carry(job, process).inspect_err(|_| handle.kill()).map_err(|error| error.to_string())
                });
                send(job, Up::Started(carried.map(|carried| drop(all.insert(job, carried)))));
            }
            (Down::Input(bytes), Some(carried)) => drop(carried.input.as_ref().map(|input| input.send(bytes))),
            (Down::CloseInput, Some(carried)) => carried.input = None,
            (Down::Taken(stream), Some(carried)) => {
                carried.credit[usize::from(stream)].take_if(|credit| credit.send(()).is_err());
            }
            (Down::CloseOutput(stream), Some(carried)) => carried.credit[usize::from(stream)] = None,
            (Down::Kill, Some(carried)) => {
                if let Some(handle) = carried.handle.take() {
                    handle.kill();
                }
            }
            (_, None) => {}
        }
        all.retain(|_, it| it.input.is_some() || it.handle.is_some() || it.credit.iter().any(Option::is_some));
    }
}

fn carry(job: u64, Process { mut stdin, stdout, stderr, handle }: Process) -> io::Result<Carried> {
    let (input, chunks) = mpsc::channel::<Vec<u8>>();
    Builder::new().spawn(move || chunks.into_iter().try_for_each(|chunk| stdin.write_all(&chunk)))?;
    let mut credit = [None, None];
    for (stream, mut from) in (0..).zip([stdout, stderr]) {
        let (give, given) = mpsc::channel();
        (0..WINDOW).try_for_each(|_| give.send(())).map_err(io::Error::other)?;
        credit[usize::from(stream)] = Some(give);
        Builder::new().spawn(move || {
            let mut chunk = vec![0; CHUNK_BYTES];
            while let (Ok(()), Ok(count @ 1..)) = (given.recv(), from.read(&mut chunk)) {
                send(job, Up::Output(stream, chunk[..count].to_vec()));
            }
            send(job, Up::Output(stream, Vec::new()));
        })?;
    }
    let waited = handle.clone();
    Builder::new().spawn(move || send(job, Up::Exited(waited.wait())))?;
    Ok(Carried { input: Some(input), credit, handle: Some(handle) })
}
