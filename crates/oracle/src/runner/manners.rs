//! Calls the code as it is, in the circumstances that a [`Manner`] names.

use std::io;

use nix::errno::Errno;

use super::arena::Arena;
use super::call::{self, Ended, Registers};
use super::locale::Locale;
use super::module::Module;
use super::{heap, remarks};
use crate::function::wire::{Argument, Edge, Manner};

/// How the call ended, and remarks on what else it did, a line for each.
pub(super) fn call(
    arena: &mut Arena,
    module: &Module,
    is_original: bool,
    arguments: &[Argument<'_>],
) -> io::Result<((Ended, Registers), String)> {
    match arena.manner {
        Manner::Errno => {
            Errno::clear();
            let ended = arena.call(module.entry, arguments);
            Ok((ended, remarks::errno(Errno::last_raw())))
        }
        Manner::Strict(edge) => {
            let usual = Locale::current();
            Locale::latin_1().install();
            call::soil_stack(heap::DIRT);
            let called = on_strict_heap(arena, module, edge, arguments);
            usual.install();
            called
        }
        // The C library's memcpy happens to cope with an overlap. An original that leans on that promises nothing.
        Manner::Overlap { .. } if is_original => on_strict_heap(arena, module, Edge::End, arguments),
        Manner::Usual | Manner::Overlap { .. } | Manner::Apart | Manner::FirstValue { .. } | Manner::X87 { .. } => {
            Ok((arena.call(module.entry, arguments), String::new()))
        }
    }
}

/// No global is left with a block of one heap for the other to free.
fn on_strict_heap(
    arena: &mut Arena,
    module: &Module,
    edge: Edge,
    arguments: &[Argument<'_>],
) -> io::Result<((Ended, Registers), String)> {
    heap::begin(edge)?;
    module.restore_globals();
    let imports = module.replace_imports(heap::stand_in);
    let ended = arena.call(module.entry, arguments);
    let remarks = heap::remarks(|block| module.points_into(&block));
    module.put_back(&imports);
    module.restore_globals();
    Ok((ended, remarks))
}
