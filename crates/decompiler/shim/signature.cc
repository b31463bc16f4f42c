// Prototypes: applying declared and inferred ones, and reading the inferred one off a decompiled function.
#include "engine.hh"

namespace reprove {
namespace {

struct Slot {
  Address address;
  Datatype *type;
};

ParameterPieces locked(const Address &address, Datatype *type) {
  ParameterPieces pieces;
  pieces.addr = address;
  pieces.type = type;
  pieces.flags = ParameterPieces::typelock;
  return pieces;
}

void setPrototype(Engine &engine, FuncProto &proto, const PrototypePieces &pieces) {
  proto.setPieces(pieces);
  // Ghidra aligns 8-byte arguments on the stack of x86-32, where no convention does.
  uintb offset = 4;
  for (int4 index = 0; index < proto.numParams() && engine.archid.rfind("x86:LE:32", 0) == 0; ++index) {
    ProtoParameter *parameter = proto.getParam(index);
    if (parameter->getAddress().getSpace() != engine.getStackSpace()) continue;
    Datatype *type = parameter->getType();
    if (parameter->getAddress().getOffset() != offset)
      proto.setParam(index, string(parameter->getName()), locked(Address(engine.getStackSpace(), offset), type));
    offset += (type->getSize() + 3) & ~3;
  }
  if (proto.getModelExtraPop() == ProtoModel::extrapop_unknown) proto.resolveExtraPop();
  // Ghidra assigns a float result to EAX on x86-32, where every convention returns it in ST0.
  if (pieces.outtype->getMetatype() == TYPE_FLOAT && engine.archid.rfind("x86:LE:32", 0) == 0) {
    Address top = engine.translate->getRegister("ST0").getAddr();
    proto.setOutput(locked(engine.constructFloatExtensionAddress(top, 10, pieces.outtype->getSize()), pieces.outtype));
  }
}

bool isRegister(const ParamEntry &entry) { return entry.getSpace()->getType() == IPTR_PROCESSOR; }
Address addressOf(const ParamEntry &entry) { return Address(entry.getSpace(), entry.getBase()); }

// How many bytes of a parameter register the function reads on entry.
int4 bytesRead(Funcdata &function, const ParamEntry &entry) {
  int4 bytes = 0;
  for (auto input = function.beginDef(Varnode::input); input != function.endDef(Varnode::input); ++input) {
    Varnode *value = *input;
    if (!value->hasNoDescend() && overlaps(value->getAddr(), value->getSize(), addressOf(entry), entry.getSize()))
      bytes = std::max<int4>(bytes, value->getOffset() + value->getSize() - entry.getBase());
  }
  return std::min(bytes, entry.getSize());
}

// Ghidra drops a parameter that follows several unused ones, or that is read as a whole vector register.
// When it has, this lists the register parameters again from what the function reads.
bool recoverDropped(Engine &engine, vector<Slot> &slots) {
  Funcdata &function = *engine.job.function;
  if (engine.translate->isBigEndian() || engine.archid.rfind("ARM", 0) == 0) return false;
  const list<ParamEntry> &entries = entriesOf(function.getFuncProto().model->input);
  auto slotOf = [&](const ParamEntry &entry) {
    return find_if(slots.begin(), slots.end(), [&](const Slot &slot) { return slot.address == addressOf(entry); });
  };
  map<type_class, int4> lastGroup;
  set<int4> groupsRead;
  bool dropped = false;
  for (const ParamEntry &entry : entries) {
    if (!isRegister(entry) || entry.getType() == TYPECLASS_HIDDENRET) continue;
    int4 bytes = bytesRead(function, entry);
    auto slot = slotOf(entry);
    if (bytes == 0 && slot == slots.end()) continue;
    dropped |= slot == slots.end() || slot->type->getSize() < bytes;
    lastGroup[entry.getType()] = entry.getGroup();
    groupsRead.insert(entry.getGroup());
  }
  if (!dropped) return false;
  vector<Slot> all;
  for (const ParamEntry &entry : entries) {
    if (!isRegister(entry) || !lastGroup.count(entry.getType()) || entry.getGroup() > lastGroup[entry.getType()]) continue;
    int4 bytes = bytesRead(function, entry);
    auto slot = slotOf(entry);
    if (slot != slots.end() && slot->type->getSize() >= bytes) all.push_back(*slot);
    else if (bytes > 0 || groupsRead.insert(entry.getGroup()).second) {
      int4 size = bytes > 0 && bytes <= 4 ? 4 : std::min(entry.getSize(), 8);
      all.push_back({addressOf(entry), engine.types->getBase(size, entry.getType() == TYPECLASS_FLOAT ? TYPE_FLOAT : TYPE_UNKNOWN)});
    }
  }
  for (const Slot &slot : slots)
    if (slot.address.getSpace()->getType() != IPTR_PROCESSOR) all.push_back(slot);
  slots = all;
  return true;
}

// Compilers for 16- and 32-bit x86 pass arguments to private functions in registers of their own choosing.
bool addPrivateRegisters(Engine &engine, vector<Slot> &slots) {
  static const vector<string> narrow{"AX", "BX", "CX", "DX", "SI", "DI"}, wide{"EAX", "EDX", "ECX"};
  bool isNarrow = engine.archid.rfind("x86:LE:16", 0) == 0;
  if (!isNarrow && engine.archid.rfind("x86:LE:32", 0) != 0) return false;
  Funcdata &function = *engine.job.function;
  size_t count = slots.size();
  for (const string &name : isNarrow ? narrow : wide) {
    const VarnodeData &whole = engine.translate->getRegister(name);
    auto holds = [&](const Slot &slot) { return overlaps(slot.address, slot.type->getSize(), whole.getAddr(), whole.size); };
    for (auto input = function.beginDef(Varnode::input); input != function.endDef(Varnode::input); ++input) {
      Varnode *value = *input;
      bool isRead = any_of(value->beginDescend(), value->endDescend(), [](PcodeOp *op) { return op->code() != CPUI_INDIRECT; });
      if (isRead && value->getAddr() == whole.getAddr() && value->getSize() <= whole.size && none_of(slots.begin(), slots.end(), holds))
        slots.push_back({value->getAddr(), value->getHigh()->getType()});
    }
  }
  return slots.size() > count;
}

Slot inferredResult(Engine &engine) {
  FuncProto &proto = engine.job.function->getFuncProto();
  Slot slot{proto.getOutput()->getAddress(), proto.getOutputType()};
  const vector<VarnodeData> &registers = engine.job.result.registers;
  if (proto.isOutputLocked() || registers.size() != 1) return slot;
  const VarnodeData &whole = registers[0];
  bool missing = slot.type->getMetatype() == TYPE_VOID;
  if (isFloatRegister(proto, whole.getAddr())) {
    int4 size = missing ? std::min<int4>(whole.size, 8) : slot.type->getSize();
    return {missing ? whole.getAddr() : slot.address, engine.types->getBase(size, TYPE_FLOAT)};
  }
  // Ghidra narrows a result whose upper bytes are zero, but callers may read those bytes.
  int4 least = engine.compilable || missing ? whole.size : std::min<int4>(whole.size, 4);
  if (slot.type->getSize() >= least) return slot;
  Address low = whole.getAddr() + (engine.translate->isBigEndian() ? whole.size - least : 0);
  return {low, engine.types->getBase(least, TYPE_UNKNOWN)};
}

// The address that a format argument holds, looking through casts and message translation.
bool formatAddress(const Varnode *value, uintb &address) {
  while (value->isWritten()) {
    const PcodeOp *op = value->getDef();
    if (op->code() == CPUI_CAST || op->code() == CPUI_COPY) value = op->getIn(0);
    else if (op->code() == CPUI_PTRSUB && op->getIn(0)->isConstant()) value = op->getIn(1);
    else if (op->code() == CPUI_CALL) {
      const string &name = FuncCallSpecs::getFspecFromConst(op->getIn(0)->getAddr())->getName();
      int4 slot = name == "gettext" ? 1 : name == "dgettext" || name == "dcgettext" ? 2 : op->numInput();
      if (slot >= op->numInput()) return false;
      value = op->getIn(slot);
    } else return false;
  }
  address = value->getOffset();
  return value->isConstant();
}
}  // namespace

const list<ParamEntry> &entriesOf(const ParamList *parameters) { return ((const ParamListStandard *)parameters)->getEntry(); }

bool isFloatRegister(const FuncProto &proto, const Address &address) {
  for (const ParamList *parameters : {proto.model->input, proto.model->output})
    for (const ParamEntry &entry : entriesOf(parameters))
      if (entry.getType() == TYPECLASS_FLOAT && overlaps(address, 1, addressOf(entry), entry.getSize())) return true;
  return false;
}

void declare(Engine &engine, FuncProto &proto, Words &words) {
  PrototypePieces pieces;
  pieces.model = engine.getModel(words.word());
  if (!pieces.model) pieces.model = engine.defaultfp;
  bool variadic = words.number();
  pieces.outtype = readType(engine, words);
  for (uintb count = words.number(); count > 0; --count) {
    pieces.innames.push_back(words.word());
    pieces.intypes.push_back(readType(engine, words));
  }
  pieces.firstVarArgSlot = variadic ? pieces.intypes.size() : -1;
  // A type of unknown size passed by value has no known place, and would shift everything after it.
  for (Datatype *type : pieces.intypes)
    if (type->getSize() == 0) return;
  if (pieces.outtype->getSize() > 0 || pieces.outtype->getMetatype() == TYPE_VOID) setPrototype(engine, proto, pieces);
}

void applyInferred(Engine &engine, FuncProto &proto, Words &words, bool open) {
  ProtoModel *model = engine.getModel(words.word());
  proto.setModel(model && !model->isMerged() ? model : engine.defaultfp);
  Datatype *result = readType(engine, words);
  proto.setOutput(locked(result->getMetatype() == TYPE_VOID ? Address() : readStorage(engine, words), result));
  uintb count = words.number();
  for (uintb index = 0; index < count; ++index) {
    Datatype *type = readType(engine, words);
    proto.setParam(index, "param_" + std::to_string(index + 1), locked(readStorage(engine, words), type));
  }
  proto.setDotdotdot(open && count > 0);
  if (count > 0 || !open) proto.setInputLock(true);
  proto.setOutputLock(true);
  proto.setModelLock(true);
}

void applyShape(Engine &engine, FuncProto &proto, Words &words) {
  auto readPlaces = [&] {
    vector<Slot> places;
    for (uintb count = words.number(); count > 0; --count) {
      AddrSpace *space = words.number() ? engine.getStackSpace() : engine.getSpaceByName("register");
      Address address(space, words.number());
      int4 size = words.number();
      places.push_back({address, engine.types->getBase(size, words.number() ? TYPE_FLOAT : TYPE_UINT)});
    }
    return places;
  };
  proto.setModel(engine.defaultfp);
  int4 index = 0;
  for (const Slot &parameter : readPlaces()) {
    proto.setParam(index, "param_" + std::to_string(index + 1), locked(parameter.address, parameter.type));
    ++index;
  }
  vector<Slot> parts = readPlaces();
  Slot result = parts.empty() ? Slot{Address(), engine.types->getTypeVoid()} : parts[0];
  if (parts.size() == 2) {
    int4 half = parts[0].type->getSize();
    result.address = engine.constructJoinAddress(engine.translate, parts[1].address, half, parts[0].address, half);
    result.type = engine.types->getBase(2 * half, TYPE_UINT);
  }
  proto.setOutput(locked(result.address, result.type));
  proto.setInputLock(true);
  proto.setOutputLock(true);
  proto.setModelLock(true);
  proto.setNoReturn(words.number());
  uintb pops = words.number();
  if (engine.archid.rfind("x86:LE:32", 0) == 0) proto.setExtraPop(4 + pops);
  set<pair<uintb, int4>> writes;
  for (const Slot &place : readPlaces()) writes.emplace(place.address.getOffset(), place.type->getSize());
  if (!writes.empty()) applyWrites(engine, proto, writes);
}

// Compilers keep values in scratch registers across a call to a function that they know leaves them alone.
void applyWrites(Engine &engine, FuncProto &proto, const set<pair<uintb, int4>> &writes) {
  AddrSpace *registers = engine.getSpaceByName("register");
  if (!registers) return;
  vector<EffectRecord> effects;
  vector<uint1> bytes(0x8000, EffectRecord::unaffected);
  auto fill = [&](uintb offset, int4 size, auto change) {
    for (uintb byte = offset; byte < offset + size && byte < bytes.size(); ++byte) change(bytes[byte]);
  };
  for (auto &write : writes) fill(write.first, write.second, [](uint1 &byte) { byte = EffectRecord::unknown_effect; });
  for (auto effect = proto.model->effectBegin(); effect != proto.model->effectEnd(); ++effect) {
    if (effect->getAddress().getSpace() != registers) effects.push_back(*effect);
    else fill(effect->getAddress().getOffset(), effect->getSize(), [&](uint1 &byte) {
      if (byte != EffectRecord::unaffected) byte = effect->getType();
    });
  }
  for (size_t start = 0, end; start < bytes.size(); start = end) {
    for (end = start; end < bytes.size() && bytes[end] == bytes[start];) ++end;
    VarnodeData range{registers, start, (uint4)(end - start)};
    if (bytes[start] != EffectRecord::unknown_effect) effects.emplace_back(range, bytes[start]);
  }
  sort(effects.begin(), effects.end(), EffectRecord::compareByAddress);
  proto.effectlist = effects;
}

void writeInferred(Engine &engine, ostream &out) {
  Funcdata &function = *engine.job.function;
  FuncProto &proto = function.getFuncProto();
  vector<Slot> slots;
  for (int4 index = 0; index < proto.numParams(); ++index)
    slots.push_back({proto.getParam(index)->getAddress(), proto.getParam(index)->getType()});
  bool isPrivate = !proto.isInputLocked() && addPrivateRegisters(engine, slots);
  if (isPrivate || (!proto.isInputLocked() && recoverDropped(engine, slots))) out << "revised\n";
  Slot result = inferredResult(engine);
  out << "inferred " << proto.getModelName();
  writeType(out, result.type);
  if (result.type->getMetatype() != TYPE_VOID) writeStorage(out, result.address);
  out << ' ' << slots.size();
  for (const Slot &slot : slots) {
    writeType(out, slot.type);
    writeStorage(out, slot.address);
  }
  out << '\n';
  for (int4 index = 0; index < function.numCalls() && !isPrivate; ++index)
    if (!function.getCallSpecs(index)->isInputLocked() || function.getCallSpecs(index)->isDotdotdot()) out << "open\n";
  // A variadic function on x86-64 learns from AL how many vector registers to save.
  if (engine.archid.rfind("x86:LE:64", 0) == 0) {
    Varnode *count = function.findVarnodeInput(1, engine.translate->getRegister("AL").getAddr());
    if (count && !count->hasNoDescend() && slots.size() >= 8) out << "variadic\n";
  }
  if (engine.job.writesUnknown) return;
  out << "writes " << engine.job.writes.size();
  for (auto &write : engine.job.writes) out << ' ' << write.first << ' ' << write.second;
  out << '\n';
}

// Gives each call of a printf or scanf relative the arguments that its format names. True if there was one.
bool applyFormats(Engine &engine) {
  Funcdata &function = *engine.job.function;
  bool changed = false;
  for (int4 index = 0; index < function.numCalls(); ++index) {
    FuncCallSpecs *call = function.getCallSpecs(index);
    const Callee *callee = engine.callee(call);
    uintb format;
    if (!callee || callee->formatSlot < 0 || callee->formatSlot + 1 >= call->getOp()->numInput()) continue;
    if (!formatAddress(call->getOp()->getIn(callee->formatSlot + 1), format)) continue;
    Words words(engine.ask((callee->scans ? "scans " : "prints ") + std::to_string(format)));
    if (words.word() != "arguments") continue;
    PrototypePieces pieces;
    call->getFuncdata()->getFuncProto().getPieces(pieces);
    for (uintb count = words.number(); count > 0; --count) {
      pieces.intypes.push_back(readType(engine, words));
      pieces.innames.push_back("");
    }
    auto *proto = new FuncProto();
    proto->setInternal(pieces.model, engine.types->getTypeVoid());
    setPrototype(engine, *proto, pieces);
    proto->setDotdotdot(false);
    int4 fixed = callee->formatSlot + 1;
    for (int4 place = fixed; engine.variadicsOnStack && place < proto->numParams(); ++place)
      proto->setParam(place, "", locked(Address(engine.getStackSpace(), 8 * (place - fixed)), pieces.intypes[place]));
    proto->setNoReturn(call->isNoReturn());
    function.getOverride().insertProtoOverride(call->getOp()->getAddr(), proto);
    changed = true;
  }
  return changed;
}
}  // namespace reprove
