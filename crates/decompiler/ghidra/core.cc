// Ghidra's address spaces and p-code, as one compilation unit.
#include "marshal.cc"
#include "space.cc"
#include "float.cc"
#include "address.cc"
#include "pcoderaw.cc"
#include "translate.cc"
#define get_booleanflip opposite_of_ordered
#include "opcodes.cc"
#undef get_booleanflip
#include "globalcontext.cc"
#include "loadimage.cc"
#include "memstate.cc"
#include "emulate.cc"
#include "opbehavior.cc"

// Because of NaN, !(a < b) is not b <= a for floats.
ghidra::OpCode ghidra::get_booleanflip(OpCode code, bool &reorder) {
  return code == CPUI_FLOAT_LESS || code == CPUI_FLOAT_LESSEQUAL ? CPUI_MAX : opposite_of_ordered(code, reorder);
}
