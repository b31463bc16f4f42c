// SLEIGH alone, with no decompiler around it: one instruction's bytes in, its p-code out.
// src/lifter.rs reads the numbers that this writes.
#include "loadimage.hh"
#include "sleigh.hh"
#include "slaformat.hh"
#include <cstring>

namespace reprove {
using namespace ghidra;

struct Lifter : LoadImage, PcodeEmit, AssemblyEmit {
  ContextInternal context;
  Sleigh sleigh;
  uintb start = 0;
  vector<uint8_t> bytes;
  vector<uint64_t> numbers;
  string text;

  Lifter() : LoadImage("code"), sleigh(this, &context) {}
  string getArchType() const override { return "code"; }
  void adjustVma(long) override {}

  void loadFill(uint1 *into, int4 length, const Address &address) override {
    for (int4 index = 0; index < length; ++index) {
      uintb offset = address.getOffset() + index - start;
      into[index] = offset < bytes.size() ? bytes[offset] : 0;
    }
  }

  uint64_t spaceNumber(const AddrSpace *space) const {
    if (space->getType() == IPTR_CONSTANT) return 0;
    if (space->getType() == IPTR_INTERNAL) return 1;
    return space == sleigh.getDefaultCodeSpace() ? 3 : 2;
  }

  void add(const VarnodeData &node) { numbers.insert(numbers.end(), {spaceNumber(node.space), node.offset, node.size}); }

  void dump(const Address &, OpCode code, VarnodeData *out, VarnodeData *in, int4 count) override {
    numbers.insert(numbers.end(), {(uint64_t)code, out != nullptr, (uint64_t)count});
    if (out) add(*out);
    for (int4 index = 0; index < count; ++index) {
      bool namesSpace = index == 0 && (code == CPUI_LOAD || code == CPUI_STORE);
      if (namesSpace) numbers.insert(numbers.end(), {spaceNumber(in[0].getSpaceFromConst()), 0, 0});
      else add(in[index]);
    }
  }

  void dump(const Address &, const string &mnemonic, const string &operands) override { text = mnemonic + ' ' + operands; }

  // Parses are cached by address, and the same address may now hold other bytes.
  Address point(uint64_t address, const uint8_t *code, size_t length) {
    start = address;
    bytes.assign(code, code + length);
    DisassemblyCache *cache = sleigh.discache;
    for (int4 index = 0; index < cache->minimumreuse; ++index) cache->list[index]->setParserState(ParserContext::uninitialized);
    return Address(sleigh.getDefaultCodeSpace(), address);
  }
};

template <class Work> static bool attempt(Work work) {
  try {
    work();
    return true;
  } catch (LowlevelError &) {
  } catch (DecoderError &) {
  } catch (std::exception &) {
  }
  return false;
}
}  // namespace reprove

using namespace reprove;

extern "C" Lifter *reprove_lifter_new(const char *specification, size_t length) {
  Lifter *lifter = new Lifter();
  bool started = attempt([&] {
    sla::FormatDecode decoder(&lifter->sleigh);
    istringstream stream(string(specification, length));
    decoder.ingestStream(stream);
    lifter->sleigh.decode(decoder);
    DocumentStorage none;
    lifter->sleigh.initialize(none);
  });
  if (started) return lifter;
  delete lifter;
  return nullptr;
}

extern "C" void reprove_lifter_free(Lifter *lifter) { delete lifter; }

// With `start` equal to `end`, the value holds everywhere.
extern "C" bool reprove_lifter_set(Lifter *lifter, const char *name, uint32_t value, uint64_t start, uint64_t end) {
  return attempt([&] {
    AddrSpace *code = lifter->sleigh.getDefaultCodeSpace();
    if (start == end) lifter->context.setVariableDefault(name, value);
    else lifter->context.setVariableRegion(name, Address(code, start), Address(code, end), value);
    lifter->sleigh.cache->curspace = nullptr;
  });
}

// Gives the instruction's length, or 0. The numbers last until the next call.
extern "C" size_t reprove_lifter_lift(Lifter *lifter, uint64_t address, const uint8_t *code, size_t length, const uint64_t **numbers, size_t *count) {
  size_t taken = 0;
  lifter->numbers.clear();
  attempt([&] { taken = lifter->sleigh.oneInstruction(*lifter, lifter->point(address, code, length)); });
  *numbers = lifter->numbers.data();
  *count = lifter->numbers.size();
  return taken;
}

extern "C" const char *reprove_lifter_text(Lifter *lifter, uint64_t address, const uint8_t *code, size_t length) {
  lifter->text.clear();
  attempt([&] { lifter->sleigh.printAssembly(*lifter, lifter->point(address, code, length)); });
  return lifter->text.c_str();
}

// A line for each register, `NAME OFFSET SIZE`, and then one for each named operation in order, `NAME`.
extern "C" const char *reprove_lifter_names(Lifter *lifter) {
  map<VarnodeData, string> registers;
  vector<string> operations;
  lifter->sleigh.getAllRegisters(registers);
  lifter->sleigh.getUserOpNames(operations);
  ostringstream out;
  for (auto &known : registers) out << known.second << ' ' << known.first.offset << ' ' << known.first.size << '\n';
  for (auto &name : operations) out << name << '\n';
  lifter->text = out.str();
  return lifter->text.c_str();
}
