// Pseudocode for compiling: the same statements, variables and control flow, in C that means exactly what they do.
// What only Rust can name is left as a mark between the bytes 1 and 2: `address N`, `string N`, `call N TYPE`
// and `operation NAME`.
#include "expression.hh"

namespace reprove {
namespace {

Scalar scalarOf(const Datatype *type, int4 size) {
  if (type->getMetatype() == TYPE_FLOAT && size == type->getSize() && (size == 4 || size == 8 || size == 10)) return {Scalar::Float, size};
  Scalar scalar{type->getMetatype() == TYPE_INT ? Scalar::Signed : Scalar::Unsigned, size};
  if (scalar.isOdd()) scalar.kind = Scalar::Unsigned;
  return scalar;
}

// The C type that a compiler passes in the same place.
Scalar passedAs(const FuncProto &proto, const Address &storage, const Datatype *type, int4 size) {
  Scalar scalar = scalarOf(type, size);
  if (storage.isInvalid() || storage.getSpace()->getType() != IPTR_PROCESSOR) return scalar;
  if (isFloatRegister(proto, storage)) return {Scalar::Float, size <= 4 ? 4 : size == 10 ? 10 : 8};
  return scalar.kind == Scalar::Float ? Scalar{Scalar::Unsigned, size} : scalar;
}

Scalar passedAs(const FuncProto &proto, const ProtoParameter *parameter) {
  return passedAs(proto, parameter->getAddress(), parameter->getType(), parameter->getSize());
}

string mark(const string &text) { return '\1' + text + '\2'; }

class CompilablePrinter : public PrintC {
  Engine &engine;
  Funcdata &function;
  const Scalar word;
  const VarnodeData stackPointer;
  LineEmitter *emitter;
  bool hasFrame = false;
  intb frameLow = 0, frameHigh = 0;
  map<string, string> declarations;

  // Where a variable lives: a C variable of its own, or bytes at an address.
  struct Place {
    string variable;
    Expression address;
  };

  Expression imageAddress(uintb address, const char *kind = "address ") { return {mark(kind + std::to_string(address)), word}; }

  Expression frameAddress(uintb offset, int4 size) {
    intb signedOffset = sign_extend(offset, word.size * 8 - 1);
    frameLow = std::min(frameLow, signedOffset);
    frameHigh = std::max(frameHigh, signedOffset + size);
    Expression distance = literal(std::abs(signedOffset), {Scalar::Signed, 4});
    return binary({"stack", word}, signedOffset < 0 ? "-" : "+", distance, Sum, word);
  }

  Expression constant(const Varnode *value, const PcodeOp *reader) {
    uintb bits = value->getOffset(), negated = -bits & calc_mask(word.size);
    // In a target with a fixed base, a number may fall among its addresses by chance.
    bool masks = reader->code() == CPUI_INT_AND || reader->code() == CPUI_INT_OR || reader->code() == CPUI_INT_MULT ||
                 reader->code() == CPUI_INT_XOR || reader->getOpcode()->isFloatingPointOp();
    bool sure = engine.bias != 0 && word.size == 8;
    if (value->getSize() == word.size && (sure || !masks)) {
      if (engine.isMapped(bits)) return imageAddress(bits);
      if (sure && engine.isMapped(negated)) return {'-' + imageAddress(negated).text, word, Unary};
    }
    return literal(bits, scalarOf(value->getHighTypeReadFacing(reader), value->getSize()));
  }

  string declareVariable(string name, const Datatype *type, int4 size, const Symbol *symbol) {
    for (char &letter : name)
      if (!isalnum((unsigned char)letter)) letter = '_';
    if (symbol && symbol->getCategory() == Symbol::function_parameter) return name;
    string initial = name == "in_FS_OFFSET" || name == "in_GS_OFFSET" || name == "tpidr_el0" ? "THREAD_BLOCK" : "0";
    declarations[name] = size > 16 ? "u8 " + name + '[' + std::to_string(size) + "] = {0};"
                                   : scalarOf(type, size).name() + ' ' + name + " = " + initial + ';';
    return name;
  }

  Place placeOf(const Varnode *value, Scalar &type) {
    HighVariable *high = value->getHigh();
    const Symbol *symbol = high->getSymbol();
    int4 offset = std::max(0, high->getSymbolOffset());
    Address home = high->getNameRepresentative()->getAddr();
    if (symbol && !symbol->getFirstWholeMap()->isDynamic()) home = symbol->getFirstWholeMap()->getAddr() + offset;
    bool isParameter = symbol && symbol->getCategory() == Symbol::function_parameter;
    type = scalarOf(high->getType(), value->getSize());
    if (home.getSpace() == engine.getDefaultCodeSpace()) return {"", imageAddress(home.getOffset())};
    if (home.getSpace() == engine.getStackSpace() && !isParameter && (hasFrame || !symbol)) {
      hasFrame = true;
      return {"", frameAddress(home.getOffset(), value->getSize())};
    }
    if (!symbol) {
      string name = "unnamed_" + std::to_string(high->getNameRepresentative()->getCreateIndex());
      return {declareVariable(name, high->getType(), value->getSize(), nullptr)};
    }
    int4 size = symbol->getType()->getSize();
    if (offset + value->getSize() > size) throw LowlevelError("a value overruns the variable " + symbol->getName());
    string name = declareVariable(symbol->getName(), symbol->getType(), size, symbol);
    if (size == value->getSize()) {
      type = scalarOf(symbol->getType(), size);
      return {name};
    }
    Expression start{"(uptr)&" + name, word, Unary};
    return {"", offset ? binary(start, "+", literal(offset, {Scalar::Signed, 4}), Sum, word) : start};
  }

  Expression load(const Expression &address, Scalar type) {
    Expression pointer = reinterpret(address, word);
    if (type.isOdd()) return {"LOAD(" + type.name() + ", " + std::to_string(type.size) + ", " + pointer.text + ')', type};
    return {"*(" + type.name() + " *)" + pointer.within(Unary), type, Unary};
  }

  string store(const Expression &address, Scalar type, const Expression &value) {
    if (!type.isOdd()) return load(address, type).text + " = " + reinterpret(value, type).text;
    return "STORE(" + type.name() + ", " + std::to_string(type.size) + ", " + reinterpret(address, word).text + ", " +
           reinterpret(value, type).text + ')';
  }

  Expression read(const Varnode *value, const PcodeOp *reader) {
    if (value->isConstant()) return constant(value, reader);
    if (value->isImplied()) return evaluate(value->getDef());
    if (value->isInput() && value->getAddr() == stackPointer.getAddr()) return {"stack", word};
    Scalar type;
    Place place = placeOf(value, type);
    return place.variable.empty() ? load(place.address, type) : Expression{place.variable, type};
  }

  Expression read(const PcodeOp *op, int4 slot) { return read(op->getIn(slot), op); }

  Expression stackAddress(const PcodeOp *op) {
    uintb offset = op->getIn(1)->getOffset();
    const Symbol *symbol = op->getIn(1)->getHigh()->getSymbol();
    if (!symbol || symbol->getCategory() != Symbol::function_parameter) return frameAddress(offset, word.size);
    return {"(uptr)&" + symbol->getName() + " + " + std::to_string(op->getIn(1)->getHigh()->getSymbolOffset()), word, Sum};
  }

  Expression callOf(const PcodeOp *op) {
    FuncCallSpecs *site = function.getCallSpecs(op);
    const Callee *callee = engine.callee(site);
    const FuncProto *declared = site->getFuncdata() ? &site->getFuncdata()->getFuncProto() : site;
    int4 fixed = declared->isDotdotdot() ? declared->numParams() : op->numInput();
    vector<Expression> arguments;
    string types;
    for (int4 index = 0; index + 1 < op->numInput(); ++index) {
      const Varnode *argument = op->getIn(index + 1);
      ParamActive *trials = site->getActiveInput();
      Address storage = index < trials->getNumTrials() ? trials->getTrial(index).getAddress() : Address();
      bool isLocked = site->isInputLocked() && index < site->numParams();
      Scalar type = isLocked ? passedAs(*site, site->getParam(index))
                             : passedAs(*site, storage, argument->getHighTypeReadFacing(op), argument->getSize());
      if (!isLocked && type.kind != Scalar::Float && type.size < word.size) type = word;
      bool isText = isLocked && callee && callee->imported && site->getParam(index)->getType()->getMetatype() == TYPE_PTR &&
                    ((TypePointer *)site->getParam(index)->getType())->getPtrTo()->isASCII();
      Expression value = read(argument, op);
      if (isText && value.text.rfind("\1address ", 0) == 0 && value.precedence == Primary) value.text.replace(1, 7, "string");
      arguments.push_back(reinterpret(value, type));
      if (index >= fixed) arguments.back() = cast(arguments.back(), type);
      else types += (index ? ", " : "") + type.name();
    }
    types = '(' + (declared->isDotdotdot() ? types + ", ..." : types.empty() ? "void" : types) + ')';

    const Varnode *out = op->getOut();
    bool returns = site->isOutputLocked() ? site->getOutputType()->getMetatype() != TYPE_VOID : out != nullptr;
    Scalar type = word;
    if (site->isOutputLocked() && returns) type = passedAs(*site, site->getOutput());
    else if (out) {
      const PcodeOp *reader = out->loneDescend();
      const Varnode *stored = reader && reader->code() == CPUI_CAST && out->isImplied() ? reader->getOut() : out;
      type = passedAs(*site, stored->getAddr(), stored->getHighTypeDefFacing(), out->getSize());
    }
    string result = returns ? type.name() : "void";
    string name = op->code() == CPUI_CALL
        ? mark("call " + std::to_string(callee ? callee->target : site->getEntryAddress().getOffset()) + ' ' + result + types)
        : "((" + result + " (*)" + types + ')' + reinterpret(read(op, 0), word).within(Unary) + ')';
    Expression value = call(name, arguments, type);
    return out && type.size != out->getSize() ? reinterpret(value, {Scalar::Unsigned, out->getSize()}) : value;
  }

  Expression evaluate(const PcodeOp *op) {
    if (op->code() == CPUI_CALL || op->code() == CPUI_CALLIND) return callOf(op);
    const Varnode *out = op->getOut();
    if (op->code() == CPUI_LOAD) return load(read(op, 1), scalarOf(out->getHighTypeDefFacing(), out->getSize()));
    if (op->code() == CPUI_PTRSUB && op->getIn(0)->isSpacebase()) {
      if (op->getIn(0)->isConstant()) return imageAddress(op->getIn(1)->getOffset());
      if (op->getIn(0)->isInput()) return stackAddress(op);
    }
    vector<Expression> in;
    for (int4 slot = op->code() == CPUI_CALLOTHER; slot < op->numInput(); ++slot) {
      if (op->getIn(slot)->isAnnotation()) throw LowlevelError("it uses a processor register that C cannot reach");
      in.push_back(read(op, slot));
    }
    if (op->code() != CPUI_CALLOTHER) return compute(op, in);
    for (Expression &argument : in) argument = reinterpret(argument, {Scalar::Unsigned, argument.type.size});
    Scalar type{Scalar::Unsigned, out ? out->getSize() : 1};
    // The same operation on another width is another function.
    string name = op->getOpcode()->getOperatorName(op) + (out ? '_' + std::to_string(type.size * 8) : "");
    return call(mark("operation " + name), in, type);
  }

  static Scalar switchType(const Datatype *type) {
    return {type->getMetatype() == TYPE_INT ? Scalar::Signed : Scalar::Unsigned, type->getSize()};
  }

  string statement(const PcodeOp *op) {
    switch (op->code()) {
      case CPUI_CBRANCH: {
        Expression condition = reinterpret(read(op, 1), {Scalar::Unsigned, 1});
        string text = op->isBooleanFlip() ? '!' + condition.within(Unary) : condition.text;
        return isSet(comma_separate) ? text : '(' + text + ')';
      }
      case CPUI_BRANCHIND: return "switch (" + reinterpret(read(op, 0), switchType(op->getIn(0)->getHighTypeReadFacing(op))).text + ')';
      case CPUI_RETURN: {
        const FuncProto &proto = function.getFuncProto();
        if (op->getHaltType() != 0) return "__builtin_trap()";
        if (proto.getOutputType()->getMetatype() == TYPE_VOID) return "return";
        return "return " + (op->numInput() > 1 ? reinterpret(read(op, 1), passedAs(proto, proto.getOutput())).text : "0");
      }
      case CPUI_STORE: {
        Expression value = read(op, 2);
        Scalar type = value.type.kind == Scalar::Promoted || value.type.isOdd() ? Scalar{Scalar::Unsigned, value.type.size} : value.type;
        return store(read(op, 1), type, value);
      }
      default: break;
    }
    Expression value = evaluate(op);
    if (!op->getOut()) return value.text;
    Scalar type;
    Place place = placeOf(op->getOut(), type);
    if (place.variable.empty()) return store(place.address, type, value);
    bool converts = value.type.kind != Scalar::Float && type.kind != Scalar::Float && !type.isOdd();
    return place.variable + " = " + (converts ? value : reinterpret(value, type)).text;
  }

  void emitExpression(const PcodeOp *op) override { emit->tagOp(statement(op), Emit::no_color, op); }

  void pushConstant(uintb value, const Datatype *type, tagtype tag, const Varnode *vn, const PcodeOp *op) override {
    pushAtom(Atom(literal(value & calc_mask(type->getSize()), switchType(type)).text, tag, Emit::const_color, op, vn, value));
  }

public:
  explicit CompilablePrinter(Engine &engine)
      : PrintC(&engine), engine(engine), function(*engine.job.function),
        word{Scalar::Unsigned, (int4)engine.getDefaultCodeSpace()->getAddrSize()},
        stackPointer(engine.getStackSpace()->getSpacebase(0)) {
    delete emit;
    emit = emitter = new LineEmitter(engine);
    emit->setIndentIncrement(4);
    head_comment_type = instr_comment_type = 0;
    // Once an address in the frame is taken, any variable there may be reached through it.
    Varnode *base = function.findSpacebaseInput(engine.getStackSpace());
    hasFrame = base && !base->hasNoDescend();
  }

  void print(ostream &out) {
    const FuncProto &proto = function.getFuncProto();
    commsorter.setupFunctionList(0, &function, *engine.commentdb, false);
    pushScope(function.getScopeLocal());
    emit->startIndent();
    emitBlockGraph(&function.getStructure());
    emit->tagLine();

    string types, parameters;
    for (int4 index = 0; index < proto.numParams(); ++index) {
      ProtoParameter *parameter = proto.getParam(index);
      Scalar passed = passedAs(proto, parameter), held = scalarOf(parameter->getType(), parameter->getSize());
      string name = declareVariable(parameter->getName(), parameter->getType(), held.size, parameter->getSymbol());
      if (!(passed == held)) {
        declarations[name] = held.name() + ' ' + name + " = " + reinterpret({name + "_passed", passed}, held).text + ';';
        name += "_passed";
      }
      types += (index ? ", " : "") + passed.name();
      parameters += (index ? ", " : "") + passed.name() + ' ' + name;
    }
    string result = proto.getOutputType()->getMetatype() == TYPE_VOID ? "void" : passedAs(proto, proto.getOutput()).name();
    out << "type " << result << '(' << (types.empty() ? "void" : types) << ")\n";
    out << "line\t" << result << ' ' << mark("self") << '(' << (types.empty() ? "void" : parameters) << ")\nline\t{\n";
    if (hasFrame && engine.job.growsStack) engine.job.notes.push_back("It allocates on the stack at run time; the C has 1 MiB for that.");
    if (hasFrame) {
      intb below = ((engine.job.growsStack ? 1 << 20 : 64) - frameLow + 63) / 64 * 64;
      intb returnAddress = engine.archid.rfind("x86", 0) == 0 ? word.size : 0;
      out << "line\t    u8 frame[" << below + frameHigh + 64 << "] __attribute__((aligned(64)));\n";
      out << "line\t    const uptr stack = (uptr)frame + " << below - returnAddress << ";\n";
    }
    for (auto &declaration : declarations) out << "line\t    " << declaration.second << '\n';
    for (auto &line : emitter->lines) out << "line\t" << line.first << '\n';
    out << "line\t}\n";
  }
};
}  // namespace

void printCompilable(Engine &engine, ostream &out) { CompilablePrinter(engine).print(out); }
}  // namespace reprove
