// Pseudocode for reading: Ghidra's own C, with the target's addresses and with bit casts told apart from conversions.
#include "engine.hh"

namespace reprove {

void LineEmitter::tagLine(int4 indent) {
  emitPending();
  lines.emplace_back(line.str(), addresses);
  addresses.clear();
  line.str("");
  line << string(indent < 0 ? indentlevel : indent, ' ');
}

void LineEmitter::tagLabel(const string &name, syntax_highlight, const AddrSpace *, uintb offset) {
  string kind = name.substr(0, name.find('_') + 1);
  line << engine.label(kind == "code_" ? "label_" : kind, offset);
}

namespace {
class ReadablePrinter : public PrintC {
  Engine &engine;

public:
  LineEmitter *emitter;

  explicit ReadablePrinter(Engine &engine) : PrintC(&engine), engine(engine) {
    delete emit;
    emit = emitter = new LineEmitter(engine);
    initializeFromArchitecture();
    option_NULL = true;
    option_brace_func = Emit::next_line;
    head_comment_type = instr_comment_type = 0;
  }

  void push_integer(uintb value, int4 size, bool isSigned, tagtype tag, const Varnode *vn, const PcodeOp *op) override {
    bool isPointer = vn && vn->getType()->getMetatype() == TYPE_PTR;
    if (size != engine.getDefaultCodeSpace()->getAddrSize() || !(engine.bias || isPointer) || !engine.isMapped(value))
      return PrintC::push_integer(value, size, isSigned, tag, vn, op);
    SymbolEntry *entry = engine.symboltab->getGlobalScope()->queryByAddr(engine.at(value), Address());
    string name = entry ? entry->getSymbol()->getDisplayName() : engine.dataName(value);
    pushOp(&addressof, op);
    pushAtom(Atom(name, vartoken, Emit::global_color, op, vn));
  }

  // Ghidra prints a reinterpretation of bits like a conversion of value.
  void opCast(const PcodeOp *op) override {
    Datatype *to = op->getOut()->getHighTypeDefFacing(), *from = op->getIn(0)->getHighTypeReadFacing(op);
    if ((to->getMetatype() == TYPE_FLOAT) == (from->getMetatype() == TYPE_FLOAT)) return PrintC::opCast(op);
    static const string name = "BITCAST";
    pushOp(&function_call, op);
    pushAtom(Atom(name, optoken, Emit::no_color, op));
    pushOp(&comma, op);
    pushType(to);
    pushVn(op->getIn(0), op, mods);
  }

  // An import's size is unknown, so every use of it seems to overrun it.
  void pushMismatchSymbol(const Symbol *symbol, int4 offset, int4 size, const Varnode *vn, const PcodeOp *op) override {
    if (offset == 0 && symbol->getType()->getMetatype() == TYPE_CODE) pushSymbol(symbol, vn, op);
    else PrintC::pushMismatchSymbol(symbol, offset, size, vn, op);
  }

  string genericFunctionName(const Address &address) override { return engine.label("sub_", address.getOffset()); }

  string genericTypeName(const Datatype *type) override {
    type_metatype kind = type->getMetatype();
    if (kind == TYPE_INT || kind == TYPE_UINT) return (kind == TYPE_INT ? "int" : "uint") + std::to_string(type->getSize() * 8) + "_t";
    return kind == TYPE_UNKNOWN ? "undefined" + std::to_string(type->getSize()) : PrintC::genericTypeName(type);
  }
};
}  // namespace

void printReadable(Engine &engine, ostream &out) {
  ReadablePrinter printer(engine);
  printer.docFunction(engine.job.function);
  for (auto &line : printer.emitter->lines) {
    out << "line";
    for (uintb address : line.second) out << ' ' << address;
    out << '\t' << line.first << '\n';
  }
}
}  // namespace reprove
