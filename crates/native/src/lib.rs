//! Machine code in ELF, PE, Mach-O, object, DOS and raw files.
//!
//! [`index`] reads a file once into an [`Index`]. A [`Workbench`] turns functions of an indexed file into
//! disassembly, pseudocode and compilable C. Both run on untrusted bytes, so they belong in a sandboxed worker.

mod address;
mod annotations;
pub mod declarations;
mod decode;
mod demangle;
mod discover;
mod formats;
mod image;
mod index;
mod link;
mod memory;
mod metadata;
mod processor;
mod pseudocode;
mod strings;

pub use address::{Address, address_in_name};
pub use annotations::{Annotations, Load, Note};
pub use decode::{is_program_counter_thunk, x86_decoder, x86_formatter};
pub use decompiler::{Definition, Field, Prototype, Shape, Storage, Type};
pub use demangle::{demangle, demangle_with_parameters};
pub use discover::switches::{Switch, switches};
pub use formats::recognises;
pub use image::{DebugFile, Format};
pub use index::{
    Data, DebugTypes, Function, FunctionKind, Helper, Index, Reference, ReferenceKind, Summary, data_containing,
    function_at, function_containing, index,
};
pub use link::{Defined, Described, FrameBase, Linked, Local, Placement, Referent, link};
pub use memory::{Memory, Patch, Region, RegionKind, sign_extend};
pub use processor::{Machine, Processor};
pub use pseudocode::{Compilable, Constant, Exact, Instruction, Line, Piece, Pseudocode, Subject, Workbench, support};
pub use strings::{Encoding, Text};
