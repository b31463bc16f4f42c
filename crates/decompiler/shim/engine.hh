// What the parts of the shim share. Rust and the shim talk in words separated by spaces, with numbers in
// decimal; src/protocol.rs writes and reads the other end.
#pragma once
#include "funcdata.hh"
#include "printc.hh"
#include "sleigh_arch.hh"
#include <tuple>

namespace reprove {
using namespace ghidra;
using std::make_tuple;
using std::tie;
using std::tuple;

// The Rust side. An answer stays valid until the next question.
struct Host {
  void *program;
  bool (*read)(void *program, uint64_t address, uint8_t *bytes, size_t length);
  const char *(*ask)(void *program, const char *question);
};

class Words {
  istringstream stream;

public:
  explicit Words(const string &text) : stream(text) {}
  string word() { string word; stream >> word; return word; }
  uintb number() { uintb number = 0; stream >> number; return number; }
};

// Where a function leaves its result, judged from its raw p-code.
struct Result {
  bool decided = false;  // Otherwise Ghidra's own guess stands.
  vector<VarnodeData> registers;
};

// What is known about the function being decompiled beyond Ghidra's own state.
struct Job {
  Funcdata *function = nullptr;
  set<uintb> truncations;  // x87 stores that run with rounding toward zero.
  set<uintb> methodCalls;  // Calls that pass an object in ECX.
  Result result;
  set<pair<uintb, int4>> writes;
  bool writesUnknown = false;
  bool growsStack = false;
  bool isCautious = false;  // Leave conditions as they are.
  vector<string> notes;
};

// What Rust said about a callee that Ghidra's prototype cannot hold.
struct Callee {
  uintb target = 0;  // Differs from the entry for a thunk.
  int4 formatSlot = -1;
  bool scans = false;
  bool imported = false;
  bool writesKnown = false;
  set<pair<uintb, int4>> writes;
};

class Engine : public SleighArchitecture {
public:
  Host host;
  uintb bias = 0;           // Added to every address of a target that is based near zero.
  RangeList mapped;
  vector<pair<uintb, uintb>> pendingMapped, pendingConstant;
  Job job;
  map<uintb, Callee> callees;
  set<uintb> asked;
  map<uintb, string> names;  // Of data whose size is unknown, which its uses then decide.
  bool variadicsOnStack = false;
  bool compilable = false;
  string answer;

  Engine(const string &language, ostream *errors) : SleighArchitecture("target", language, errors) {}
  void buildLoader(DocumentStorage &) override;
  Scope *buildDatabase(DocumentStorage &) override;
  void buildCoreTypes(DocumentStorage &) override;

  Address at(uintb offset) { return Address(getDefaultCodeSpace(), offset); }
  bool isMapped(uintb offset) { return offset <= getDefaultCodeSpace()->getHighest() && mapped.inRange(at(offset), 1); }
  string ask(const string &question) { return host.ask(host.program, question.c_str()); }
  string label(const string &prefix, uintb offset) const;
  string dataName(uintb offset) const { return names.count(offset) ? names.at(offset) : label("data_", offset); }
  const Callee *callee(const FuncCallSpecs *call) const;
};

// Keeps, for each line printed, the addresses of the instructions behind it.
class LineEmitter : public EmitNoMarkup {
  Engine &engine;
  ostringstream line;
  set<uintb> addresses;
  void note(const PcodeOp *op) { if (op) addresses.insert(op->getAddr().getOffset()); }

public:
  vector<pair<string, set<uintb>>> lines;
  explicit LineEmitter(Engine &engine) : engine(engine) { setOutputStream(&line); }
  void tagLine() override { tagLine(-1); }
  void tagLine(int4 indent) override;
  int4 beginStatement(const PcodeOp *op) override { note(op); return 0; }
  void tagVariable(const string &name, syntax_highlight, const Varnode *, const PcodeOp *op) override { note(op); line << name; }
  void tagOp(const string &name, syntax_highlight, const PcodeOp *op) override { note(op); line << name; }
  void tagFuncName(const string &name, syntax_highlight, const Funcdata *, const PcodeOp *op) override { note(op); line << name; }
  void tagLabel(const string &name, syntax_highlight, const AddrSpace *, uintb offset) override;
};

// types.cc
Datatype *readType(Engine &, Words &);
void writeType(ostream &, const Datatype *);
Address readStorage(Engine &, Words &);
void writeStorage(ostream &, const Address &);

// signature.cc
void declare(Engine &, FuncProto &, Words &);
void applyInferred(Engine &, FuncProto &, Words &, bool open);
void applyShape(Engine &, FuncProto &, Words &);
void applyWrites(Engine &, FuncProto &, const set<pair<uintb, int4>> &writes);
void writeInferred(Engine &, ostream &);
bool applyFormats(Engine &);
bool isFloatRegister(const FuncProto &, const Address &);
const list<ParamEntry> &entriesOf(const ParamList *);

// tables.cc
void giveTable(Engine &, Words &);

// corrections.cc
void installCorrections(Engine &);
bool findDispatches(Engine &);
bool findLostValues(Engine &);

// rules.cc
void replaceRules(Engine &);

// readable.cc and compilable.cc
void printReadable(Engine &, ostream &);
void printCompilable(Engine &, ostream &);

inline bool overlaps(const Address &a, int4 aSize, const Address &b, int4 bSize) {
  return a.getSpace() == b.getSpace() && a.getOffset() < b.getOffset() + bSize && b.getOffset() < a.getOffset() + aSize;
}
}  // namespace reprove
