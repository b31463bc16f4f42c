// Sets Ghidra up on a target that Rust describes on demand, and runs one request at a time.
#include "engine.hh"
#include <cstring>

namespace reprove {
namespace {

class HostImage : public LoadImage {
  Engine &engine;

public:
  explicit HostImage(Engine &engine) : LoadImage("target"), engine(engine) {}
  void loadFill(uint1 *bytes, int4 length, const Address &address) override {
    memset(bytes, 0, length);
    if (!engine.host.read(engine.host.program, address.getOffset(), bytes, length))
      throw DataUnavailError(engine.label("nothing is mapped at 0x", address.getOffset()));
  }
  void getReadonly(RangeList &ranges) const override {
    for (auto &range : engine.pendingConstant) ranges.insertRange(engine.getDefaultCodeSpace(), range.first, range.second);
  }
  string getArchType() const override { return "target"; }
  void adjustVma(long) override {}
};

void describeFunction(Engine &engine, Funcdata *function, Words &words) {
  FuncProto &proto = function->getFuncProto();
  Callee &callee = engine.callees[function->getAddress().getOffset()];
  callee.target = words.number();
  for (string word; !(word = words.word()).empty();) {
    if (word == "noreturn") proto.setNoReturn(true);
    else if (word == "inline") proto.setInline(true);
    else if (word == "imported") callee.imported = true;
    else if (word == "declared") declare(engine, proto, words);
    else if (word == "inferred" || word == "partial") applyInferred(engine, proto, words, word == "partial");
    else if (word == "pops") proto.setExtraPop(words.number());
    else if (word == "prints" || word == "scans") {
      callee.formatSlot = words.number();
      callee.scans = word == "scans";
    } else if (word == "writes") {
      callee.writesKnown = true;
      for (uintb count = words.number(); count > 0; --count) {
        uintb offset = words.number();
        callee.writes.emplace(offset, words.number());
      }
      applyWrites(engine, proto, callee.writes);
    } else throw LowlevelError("unknown word in a function's description: " + word);
  }
}

// The global scope. It asks Rust about an address when Ghidra first wants it, so a large target costs nothing.
class HostScope : public ScopeInternal {
  Engine &engine;

  void load(const Address &address) const {
    if (address.getSpace() != engine.getDefaultCodeSpace() || !engine.isMapped(address.getOffset())) return;
    if (!engine.asked.insert(address.getOffset()).second) return;
    if (ScopeInternal::findContainer(address, 1, Address())) return;
    Words words(engine.ask("symbol " + std::to_string(address.getOffset())));
    string kind = words.word(), name = words.word();
    auto *self = const_cast<HostScope *>(this);
    if (kind == "function") {
      describeFunction(engine, self->addFunction(address, name)->getFunction(), words);
    } else if (kind == "data") {
      Address start = engine.at(words.number());
      Datatype *type = readType(engine, words);
      if (type->getSize() == 0) engine.names[start.getOffset()] = name;
      if (type->getSize() == 0 || ScopeInternal::findOverlap(start, type->getSize())) return;
      engine.asked.insert(start.getOffset());
      Symbol *symbol = self->addSymbol(name, type, start, Address())->getSymbol();
      self->setAttribute(symbol, Varnode::namelock | (type->getMetatype() == TYPE_UNKNOWN ? 0 : Varnode::typelock));
    }
  }

public:
  explicit HostScope(Engine &engine) : ScopeInternal(0, "", &engine), engine(engine) {}
  SymbolEntry *findAddr(const Address &address, const Address &use) const override {
    load(address);
    return ScopeInternal::findAddr(address, use);
  }
  SymbolEntry *findContainer(const Address &address, int4 size, const Address &use) const override {
    load(address);
    return ScopeInternal::findContainer(address, size, use);
  }
  Funcdata *findFunction(const Address &address) const override {
    load(address);
    return ScopeInternal::findFunction(address);
  }
  string buildVariableName(const Address &address, const Address &pc, Datatype *type, int4 &index, uint4 flags) const override {
    if (address.getSpace() == engine.getDefaultCodeSpace()) return makeNameUnique(engine.dataName(address.getOffset()));
    return ScopeInternal::buildVariableName(address, pc, type, index, flags);
  }
};

// Names a variable by where it is stored and first set, which outlasts changes to the rest of the function.
string keyOf(Engine &engine, const SymbolEntry *entry) {
  ostringstream key;
  if (entry->isDynamic()) key << "hash:" << hex << entry->getHash();
  else key << entry->getAddr().getSpace()->getName() << ':' << hex << entry->getAddr().getOffset();
  Address use = entry->getFirstUseAddress();
  if (!use.isInvalid()) key << engine.label("@", use.getOffset());
  return key.str();
}

void lockVariable(Engine &engine, const string &key, const string &name, Datatype *type) {
  size_t colon = key.find(':'), at = key.find('@');
  if (colon == string::npos) return;
  uintb offset = strtoull(key.c_str() + colon + 1, nullptr, 16);
  Address use = at == string::npos ? Address() : engine.at(strtoull(key.c_str() + at + 1, nullptr, 16) + engine.bias);
  Scope *scope = engine.job.function->getScopeLocal();
  AddrSpace *space = engine.getSpaceByName(key.substr(0, colon));
  if (!space && use.isInvalid()) return;
  Symbol *symbol = space ? scope->addSymbol(name, type, Address(space, offset), use)->getSymbol()
                         : scope->addDynamicSymbol(name, type, use, offset);
  scope->setAttribute(symbol, Varnode::namelock | Varnode::typelock);
}

// Discards the analysis, keeping its parameters and giving some variables types of their own.
void retypeVariables(Engine &engine, map<string, Datatype *> types, const map<string, string> &names) {
  FuncProto &proto = engine.job.function->getFuncProto();
  vector<pair<string, ParameterPieces>> parameters;
  for (int4 index = 0; index < proto.numParams(); ++index) {
    ProtoParameter *parameter = proto.getParam(index);
    ParameterPieces pieces{parameter->getAddress(), parameter->getType(), ParameterPieces::typelock};
    auto given = types.find(keyOf(engine, parameter->getSymbol()->getFirstWholeMap()));
    if (given != types.end()) {
      pieces.type = given->second;
      types.erase(given);
    }
    parameters.emplace_back(parameter->getName(), pieces);
  }
  engine.clearAnalysis(engine.job.function);
  proto.clearInput();
  for (size_t index = 0; index < parameters.size(); ++index) proto.setParam(index, parameters[index].first, parameters[index].second);
  proto.setInputLock(true);
  for (auto &local : types) lockVariable(engine, local.first, names.at(local.first), local.second);
}

void nameVariables(Engine &engine, const map<string, string> &names, ostream &out) {
  ScopeLocal *scope = engine.job.function->getScopeLocal();
  vector<Symbol *> symbols(scope->nametree.begin(), scope->nametree.end());
  for (Symbol *symbol : symbols) {
    if (symbol->numEntries() == 0) continue;
    string key = keyOf(engine, symbol->getFirstWholeMap());
    auto name = names.find(names.count(key) ? key : symbol->getName());
    if (name != names.end() && symbol->getName() != name->second)
      scope->renameSymbol(symbol, scope->makeNameUnique(name->second));
    out << "variable " << symbol->getName() << ' ' << key << '\n';
  }
}

void analyse(Engine &engine) {
  Action *action = engine.allacts.getCurrent();
  action->reset(*engine.job.function);
  action->perform(*engine.job.function);
}

void setContext(Engine &engine, Words &words) {
  string name = words.word();
  uintb value = words.number();
  Address start = engine.at(words.number());
  engine.context->setVariableRegion(name, start, engine.at(words.number()), value);
}

void decompile(Engine &engine, Words &words, ostream &out) {
  string style = words.word();
  engine.compilable = words.number();
  engine.alias_block_level = engine.compilable ? 0 : 2;
  // The last reads a whole field where the code reads a part of it.
  for (const char *rule : {"stringcopy", "stringstore", "expandload"}) {
    if (engine.compilable) engine.allacts.getCurrent()->disableRule(rule);
    else engine.allacts.getCurrent()->enableRule(rule);
  }
  Scope *globals = engine.symboltab->getGlobalScope();
  globals->clear();
  engine.commentdb->clear();
  engine.asked.clear();
  engine.names.clear();
  engine.callees.clear();
  engine.job = Job();

  Address entry = engine.at(words.number());
  Funcdata *function = engine.job.function = globals->queryFunction(entry);
  if (!function) throw LowlevelError("there is no code at this address");
  function->getFuncProto().effectlist.clear();
  function->getFuncProto().setInline(false);
  map<string, string> names;
  map<string, Datatype *> retyped;
  TrackedSet tracked = engine.context->getTrackedDefault();
  for (string word; !(word = words.word()).empty();) {
    if (word == "tail") function->getOverride().insertFlowOverride(engine.at(words.number()), Override::CALL_RETURN);
    else if (word == "calls") {
      Address site = engine.at(words.number());
      function->getOverride().insertIndirectOverride(site, engine.at(words.number()));
    } else if (word == "truncates") engine.job.truncations.insert(words.number());
    else if (word == "method") engine.job.methodCalls.insert(words.number());
    else if (word == "context") setContext(engine, words);
    else if (word == "table") giveTable(engine, words);
    else if (word == "shape") applyShape(engine, function->getFuncProto(), words);
    else if (word == "call") {
      Address site = engine.at(words.number());
      auto *proto = new FuncProto();
      proto->setInternal(engine.defaultfp, engine.types->getTypeVoid());
      function->getOverride().insertProtoOverride(site, proto);
      applyShape(engine, *proto, words);
    } else if (word == "register") {
      VarnodeData location = engine.translate->getRegister(words.word());
      tracked.push_back({location, words.number()});
      engine.context->createSet(entry, entry + 1) = tracked;
    } else if (word == "name" || word == "typed") {
      string key = words.word();
      names[key] = words.word();
      if (word == "typed") retyped[key] = readType(engine, words);
    } else throw LowlevelError("unknown word in a request: " + word);
  }

  analyse(engine);
  if (!retyped.empty()) {
    retypeVariables(engine, retyped, names);
    analyse(engine);
  }
  for (auto correct : {findDispatches, applyFormats, findLostValues}) {
    if (!correct(engine)) continue;
    engine.clearAnalysis(function);
    analyse(engine);
  }
  if (findLostValues(engine)) engine.job.notes.push_back("The decompiler lost a value; a variable named unaff_ or in_ stands for it.");
  writeInferred(engine, out);
  if (style != "silent") nameVariables(engine, names, out);
  if (style == "readable") printReadable(engine, out);
  else if (style == "compilable") printCompilable(engine, out);
  for (const string &note : engine.job.notes) out << "note " << note << '\n';
  for (auto comment = engine.commentdb->beginComment(entry); comment != engine.commentdb->endComment(entry); ++comment) {
    string text = (*comment)->getText();
    std::replace(text.begin(), text.end(), '\n', ' ');
    out << "warning " << (*comment)->getAddr().getOffset() << ' ' << text << '\n';
  }
}

struct AssemblyText : AssemblyEmit {
  string text;
  void dump(const Address &, const string &mnemonic, const string &operands) override { text = mnemonic + ' ' + operands; }
};

void disassemble(Engine &engine, Words &words, ostream &out) {
  Address address = engine.at(words.number());
  if (words.word() == "context") setContext(engine, words);
  AssemblyText assembly;
  int4 length = engine.translate->printAssembly(assembly, address);
  out << length << ' ' << assembly.text;
}

void start(Engine &engine, Words &words) {
  engine.bias = words.number();
  engine.variadicsOnStack = words.number();
  for (string word; !(word = words.word()).empty();) {
    uintb first = words.number(), last = words.number();
    (word == "constant" ? engine.pendingConstant : engine.pendingMapped).emplace_back(first, last);
  }
  DocumentStorage store;
  engine.init(store);
  for (auto &range : engine.pendingMapped) engine.mapped.insertRange(engine.getDefaultCodeSpace(), range.first, range.second);
  engine.readonlypropagate = true;
  engine.max_basetype_size = 16;
  engine.max_jumptable_size = 4096;
  installCorrections(engine);
  replaceRules(engine);
}
}  // namespace

void Engine::buildLoader(DocumentStorage &) {
  collectSpecFiles(*errorstream);
  loader = new HostImage(*this);
}

Scope *Engine::buildDatabase(DocumentStorage &) {
  symboltab = new Database(this, true);
  Scope *globals = new HostScope(*this);
  symboltab->attachScope(globals, nullptr);
  return globals;
}

string Engine::label(const string &prefix, uintb offset) const {
  ostringstream text;
  text << prefix << hex << offset - bias;
  return text.str();
}

const Callee *Engine::callee(const FuncCallSpecs *call) const {
  if (call->getEntryAddress().isInvalid()) return nullptr;
  auto found = callees.find(call->getEntryAddress().getOffset());
  return found == callees.end() ? nullptr : &found->second;
}
}  // namespace reprove

using namespace reprove;

extern "C" Engine *reprove_engine_new(const char *specs, const char *language, Host host) {
  static ostringstream ignored;
  static bool initialised = false;
  if (!initialised) {
    AttributeId::initialize();
    ElementId::initialize();
    CapabilityPoint::initializeAll();
    initialised = true;
  }
  SleighArchitecture::specpaths = FileManage();
  SleighArchitecture::specpaths.addDir2Path(specs);
  Engine *engine = new Engine(language, &ignored);
  engine->host = host;
  return engine;
}

extern "C" void reprove_engine_free(Engine *engine) { delete engine; }

// The answer starts with '+', or with '-' and the reason for a failure. It lasts until the next request.
extern "C" const char *reprove_engine_run(Engine *engine, void *program, const char *request) {
  engine->host.program = program;
  try {
    Words words(request);
    ostringstream out;
    string verb = words.word();
    if (verb == "start") start(*engine, words);
    else if (verb == "decompile") decompile(*engine, words, out);
    else disassemble(*engine, words, out);
    engine->answer = '+' + out.str();
  } catch (LowlevelError &error) {
    engine->answer = '-' + error.explain;
  } catch (DecoderError &error) {
    engine->answer = '-' + error.explain;
  } catch (std::exception &error) {
    engine->answer = string("-") + error.what();
  }
  return engine->answer.c_str();
}
