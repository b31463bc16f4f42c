// Steps added to Ghidra's analysis, for what it gets wrong without saying so: which registers hold the
// result, the object passed to a virtual call, and the rounding of x87 casts.
#include "engine.hh"
#include <functional>
#include <memory>

namespace reprove {
namespace {

bool touches(const Varnode *value, const VarnodeData &location) {
  return value && overlaps(value->getAddr(), value->getSize(), location.getAddr(), location.size);
}

bool isPlainReturn(const PcodeOp *op) { return op->code() == CPUI_RETURN && !op->isDead() && op->getHaltType() == 0; }

// The evidence, in raw p-code, that one register holds the function's result.
class Candidate {
  Funcdata &function;
  bool isParameter;
  set<const FlowBlock *> visited;

  // Compilers emit no dead code, so a value that nothing reads was computed for the caller.
  bool isRead(PcodeOp *write) {
    vector<pair<BlockBasic *, list<PcodeOp *>::iterator>> pending{{write->getParent(), next(write->getBasicIter())}};
    set<const FlowBlock *> seen;
    while (!pending.empty()) {
      auto place = pending.back();
      pending.pop_back();
      bool replaced = false;
      for (auto at = place.second; at != place.first->endOp() && !replaced; ++at) {
        PcodeOp *op = *at;
        if (op->getAddr() == write->getAddr()) continue;
        if (op->code() == CPUI_CALL || op->code() == CPUI_CALLIND) {
          if (!function.getCallSpecs(op)->isNoReturn()) return true;
          continue;
        }
        bool zeroes = op->code() == CPUI_INT_XOR && op->getIn(0)->getAddr() == op->getIn(1)->getAddr();
        for (int4 slot = 0; slot < op->numInput() && !zeroes; ++slot)
          if (touches(op->getIn(slot), location)) return true;
        replaced = touches(op->getOut(), location);
      }
      for (int4 edge = 0; edge < place.first->sizeOut() && !replaced; ++edge) {
        auto *block = (BlockBasic *)place.first->getOut(edge);
        if (seen.insert(block).second) pending.emplace_back(block, block->beginOp());
      }
    }
    return false;
  }

  void judgeWrite(PcodeOp *write) {
    bool byProduct = false, readsThread = false, compares = false;
    for (auto at = function.beginOp(write->getAddr()); at != function.endOp(write->getAddr()); ++at) {
      PcodeOp *op = at->second;
      Varnode *out = op->getOut();
      if (out && out->getSpace() == location.space && out->getSize() > 1)
        byProduct |= !overlaps(out->getAddr(), out->getSize(), location.getAddr(), isFloat ? 32 : location.size);
      compares |= op->code() == CPUI_INT_SUB || op->code() == CPUI_INT_XOR;
      for (int4 slot = 0; slot < op->numInput(); ++slot) {
        Varnode *in = op->getIn(slot);
        if (in->getSpace() != location.space) continue;
        string name = function.getArch()->translate->getRegisterName(in->getSpace(), in->getOffset(), in->getSize());
        readsThread |= name == "FS_OFFSET" || name == "GS_OFFSET";
      }
    }
    if (readsThread && compares) missing = true;  // What is left of a stack-protector check.
    else written = true, forCaller |= !byProduct && !isRead(write);
  }

  // True if the call settles what the register holds after it.
  bool judgeCall(FuncCallSpecs *call) {
    if (!call->isOutputLocked()) {
      (isFloat ? unknown : written) = true;
      return true;
    }
    ProtoParameter *output = call->getOutput();
    if (output->getType()->getMetatype() != TYPE_VOID) {
      vector<VarnodeData> pieces{{output->getAddress().getSpace(), output->getAddress().getOffset(), (uint4)output->getSize()}};
      if (output->getAddress().isJoin()) pieces = function.getArch()->findJoin(output->getAddress().getOffset())->pieces;
      for (const VarnodeData &piece : pieces)
        if (overlaps(piece.getAddr(), piece.size, location.getAddr(), location.size)) {
          written = true;
          forCaller |= isPlainReturn(call->getOp()->nextOp()) && call->getOp()->nextOp()->getAddr() == call->getOp()->getAddr();
          return true;
        }
    }
    if (call->hasEffect(location.getAddr(), location.size) == EffectRecord::unaffected) return false;
    return missing = true;
  }

  void walkBack(PcodeOp *exit) {
    vector<tuple<BlockBasic *, list<PcodeOp *>::iterator, int4>> pending{make_tuple(exit->getParent(), exit->getBasicIter(), 0)};
    while (!pending.empty()) {
      BlockBasic *block;
      list<PcodeOp *>::iterator at;
      int4 steps;
      tie(block, at, steps) = pending.back();
      pending.pop_back();
      bool settled = false;
      while (at != block->beginOp() && !settled) {
        PcodeOp *op = *--at;
        ++steps;
        if (op->code() == CPUI_CALL || op->code() == CPUI_CALLIND) settled = judgeCall(function.getCallSpecs(op));
        else if ((settled = touches(op->getOut(), location))) judgeWrite(op);
      }
      if (settled) {
        distance = std::min(distance, steps);
        continue;
      }
      if (block->sizeIn() == 0) missing |= !isParameter;
      for (int4 edge = 0; edge < block->sizeIn(); ++edge) {
        auto *previous = (BlockBasic *)block->getIn(edge);
        if (visited.insert(previous).second) pending.emplace_back(previous, previous->endOp(), steps);
      }
    }
  }

public:
  VarnodeData location;
  bool isFloat;
  bool written = false, forCaller = false, missing = false, unknown = false;
  int4 distance = INT32_MAX;

  Candidate(Funcdata &function, const ParamEntry &entry)
      : function(function), location{entry.getSpace(), entry.getBase(), (uint4)entry.getSize()},
        isFloat(entry.getType() == TYPECLASS_FLOAT) {
    isParameter = function.getArch()->defaultfp->possibleInputParam(location.getAddr(), location.size);
    for (auto op = function.beginOp(CPUI_RETURN); op != function.endOp(CPUI_RETURN); ++op)
      if (isPlainReturn(*op)) walkBack(*op);
  }
  int4 rank() const { return forCaller ? (missing ? 2 : 3) : written && !missing && !unknown; }
};

Result findResult(Engine &engine, Funcdata &function) {
  vector<Candidate> integers, floats;
  for (const ParamEntry &entry : entriesOf(engine.defaultfp->output)) {
    vector<Candidate> &kind = entry.getType() == TYPECLASS_FLOAT ? floats : integers;
    if (entry.getSpace()->getType() == IPTR_PROCESSOR && kind.size() < 2) kind.emplace_back(function, entry);
  }
  // The x87 stack moves through ST0 whatever the function returns.
  bool x87 = !floats.empty() && floats[0].location.size == 10;
  if (integers.empty() || (x87 && floats[0].written)) return Result();
  if (engine.archid.rfind("x86:LE:32", 0) == 0) {
    ParamEntry high = entriesOf(engine.defaultfp->output).front();
    high.addressbase = engine.translate->getRegister("EDX").offset;
    high.size = 4;
    high.type = TYPECLASS_GENERAL;
    integers.emplace_back(function, high);
  }
  int4 integer = integers[0].rank(), real = floats.empty() ? 0 : floats[0].rank();
  if (integer == real && integer > 0)
    engine.job.notes.push_back("The result may be an integer or a float; declare the prototype to settle it.");
  bool isFloat = real > integer || (real == integer && real > 0 && floats[0].distance < integers[0].distance);
  vector<Candidate> &chosen = isFloat ? floats : integers;
  Result result;
  result.decided = true;
  if (chosen[0].rank() > 0) result.registers.push_back(chosen[0].location);
  if (chosen[0].rank() > 0 && chosen.size() > 1 && chosen[1].rank() == 3) result.registers.push_back(chosen[1].location);
  return result;
}

class Step : public Action {
  Engine &engine;
  void (*step)(Engine &, Funcdata &);

public:
  Step(Engine &engine, const string &name, void (*step)(Engine &, Funcdata &)) : Action(0, name, "base"), engine(engine), step(step) {}
  Action *clone(const ActionGroupList &) const override { return nullptr; }
  int4 apply(Funcdata &function) override {
    step(engine, function);
    return 0;
  }
};

// Whether `op` moves the stack pointer by an amount that is known only at run time.
bool growsStack(Engine &engine, const PcodeOp *op, const VarnodeData &stack) {
  static const set<string> framePointers{"RBP", "EBP", "x29", "r7", "r11"};
  if (op->code() == CPUI_INT_SUB) return touches(op->getIn(0), stack) && !op->getIn(1)->isConstant();
  if (op->code() != CPUI_COPY || !touches(op->getOut(), stack) || op->getIn(0)->getSpace() != stack.space) return false;
  return !framePointers.count(engine.translate->getRegisterName(stack.space, op->getIn(0)->getOffset(), stack.size));
}

void surveyRawCode(Engine &engine, Funcdata &function) {
  Job &job = engine.job;
  VarnodeData stack = engine.getStackSpace()->getSpacebase(0);
  job.notes.clear();
  job.writesUnknown = function.hasBadData() || function.hasUnimplemented();
  for (auto at = function.beginOpAlive(); at != function.endOpAlive(); ++at) {
    PcodeOp *op = *at;
    Varnode *out = op->getOut();
    if (op->code() == CPUI_FLOAT_ROUND && job.truncations.count(op->getAddr().getOffset())) function.opSetOpcode(op, CPUI_COPY);
    if (out && out->getSpace() == stack.space) job.writes.emplace(out->getOffset(), out->getSize());
    job.growsStack |= growsStack(engine, op, stack);
    job.writesUnknown |= op->code() == CPUI_CALLOTHER && !out;
  }
  for (int4 index = 0; index < function.numCalls(); ++index) {
    FuncCallSpecs *call = function.getCallSpecs(index);
    ProtoModel *method = engine.getModel("__thiscall");
    if (method && job.methodCalls.count(call->getOp()->getAddr().getOffset())) call->setModel(method);
    const Callee *callee = engine.callee(call);
    if (callee && callee->writesKnown) job.writes.insert(callee->writes.begin(), callee->writes.end());
    else if (!call->isNoReturn() && call->getFuncdata() != &function) job.writesUnknown = true;
  }
  if (!function.getFuncProto().isOutputLocked()) job.result = findResult(engine, function);
}

void selectResult(Engine &engine, Funcdata &function) {
  ParamActive *active = function.getActiveOutput();
  if (!active || !engine.job.result.decided) return;
  for (int4 index = 0; index < active->getNumTrials(); ++index) {
    ParamTrial &trial = active->getTrial(index);
    bool chosen = false;
    for (const VarnodeData &location : engine.job.result.registers)
      chosen |= overlaps(trial.getAddress(), trial.getSize(), location.getAddr(), location.size);
    if (chosen) trial.markActive();
    else trial.markNoUse();
  }
}

Varnode *withoutCopies(Varnode *value) {
  while (value->isWritten() && value->getDef()->code() == CPUI_COPY) value = value->getDef()->getIn(0);
  return value;
}

// The pointer that `value` was loaded through, ignoring a constant offset.
Varnode *loadedThrough(Varnode *value) {
  value = withoutCopies(value);
  // ARM clears the Thumb bit of a call's destination.
  if (value->isWritten() && value->getDef()->code() == CPUI_INT_AND) value = withoutCopies(value->getDef()->getIn(0));
  if (!value->isWritten() || value->getDef()->code() != CPUI_LOAD) return nullptr;
  Varnode *pointer = withoutCopies(value->getDef()->getIn(1));
  PcodeOp *sum = pointer->getDef();
  return sum && sum->code() == CPUI_INT_ADD && withoutCopies(sum->getIn(1))->isConstant() ? withoutCopies(sum->getIn(0)) : pointer;
}

// Ghidra does not count a register as an argument when the function leaves it as it came.
void keepObjectArgument(Engine &, Funcdata &function) {
  for (int4 index = 0; index < function.numCalls(); ++index) {
    FuncCallSpecs *call = function.getCallSpecs(index);
    if (call->getOp()->code() != CPUI_CALLIND || !call->isInputActive()) continue;
    Varnode *table = loadedThrough(call->getOp()->getIn(0));
    Varnode *object = table ? loadedThrough(table) : nullptr;
    const list<ParamEntry> &entries = entriesOf(call->model->input);
    auto first = find_if(entries.begin(), entries.end(), [](const ParamEntry &entry) { return entry.getType() == TYPECLASS_GENERAL || entry.getType() == TYPECLASS_PTR; });
    ParamActive *active = call->getActiveInput();
    for (int4 place = 0; object && first != entries.end() && place < active->getNumTrials(); ++place) {
      ParamTrial &trial = active->getTrial(place);
      if (trial.isChecked() || trial.getAddress() != Address(first->getSpace(), first->getBase())) continue;
      if (withoutCopies(call->getOp()->getIn(trial.getSlot())) == object) trial.markActive();
    }
  }
}

// Ghidra lets a value share a variable with the memory that it came from or goes to. That adds stores which
// the code never makes, and a pointer to that memory would see them. A copy on each edge keeps the two apart.
void separateFromMemory(Engine &engine, Funcdata &function) {
  if (!engine.compilable) return;
  vector<PcodeOp *> joins;
  for (auto at = function.beginOpAlive(); at != function.endOpAlive(); ++at)
    if ((*at)->code() == CPUI_MULTIEQUAL && !(*at)->getOut()->isAddrTied()) joins.push_back(*at);
  for (PcodeOp *join : joins)
    for (int4 slot = 0; slot < join->numInput(); ++slot)
      if (join->getIn(slot)->isAddrTied()) function.getMerge().trimOpInput(join, slot);
}

bool endsInEndlessLoop(FlowBlock *block) {
  while (block->getType() == FlowBlock::t_ls) block = ((BlockGraph *)block)->getList().back();
  return block->getType() == FlowBlock::t_infloop;
}

// Ghidra prints a jump out of a switch as `break` even inside a loop that ends a case, and then nothing after that loop.
void endCases(FlowBlock *block) {
  if (auto *choice = dynamic_cast<BlockSwitch *>(block))
    for (auto &branch : choice->caseblocks) branch.isexit |= branch.gototype == 0 && endsInEndlessLoop(branch.block);
  if (auto *graph = dynamic_cast<BlockGraph *>(block))
    for (FlowBlock *part : graph->getList()) endCases(part);
}

// One of Ghidra's own actions, run only while `allowed` holds.
class Optional : public Action {
  Engine &engine;
  std::unique_ptr<Action> action;
  bool (*allowed)(const Engine &);

public:
  Optional(Engine &engine, Action *action, bool (*allowed)(const Engine &))
      : Action(0, "optional", "base"), engine(engine), action(action), allowed(allowed) {}
  Action *clone(const ActionGroupList &) const override { return nullptr; }
  void reset(Funcdata &function) override {
    Action::reset(function);
    action->reset(function);
  }
  int4 apply(Funcdata &function) override {
    if (allowed(engine)) count += std::max(0, action->perform(function));
    return 0;
  }
};

// Whether control brings the same values to the block `to` from the blocks `first` and `second`.
bool bringSameValues(const FlowBlock *first, const FlowBlock *second, BlockBasic *to) {
  int4 one = to->getInIndex(first), other = to->getInIndex(second);
  if (one < 0 || other < 0) return true;
  return all_of(to->beginOp(), to->endOp(), [&](PcodeOp *op) {
    return op->code() != CPUI_MULTIEQUAL || functionalEquality(op->getIn(one), op->getIn(other));
  });
}

// As Ghidra's action of this name. That one takes a switch's guard for its default even where the two set other values.
class NormalizeSwitches : public Action {
  static void keepUnlikeGuards(JumpTable *table) {
    auto *model = dynamic_cast<JumpBasic *>(table->jmodel);
    if (!model) return;
    const FlowBlock *jump = table->getIndirectOp()->getParent();
    for (GuardRecord &guard : model->selectguards) {
      if (!guard.getBranch() || guard.getBranch()->isDead()) continue;
      FlowBlock *test = guard.getBranch()->getParent();
      for (int4 way = 0; way < test->sizeOut(); ++way)
        if (!bringSameValues(test, jump, (BlockBasic *)test->getOut(way))) guard.clear();
    }
  }

public:
  NormalizeSwitches() : Action(0, "switchnorm", "switchnorm") {}
  Action *clone(const ActionGroupList &) const override { return nullptr; }
  int4 apply(Funcdata &function) override {
    for (int4 index = 0; index < function.numJumpTables(); ++index) {
      JumpTable *table = function.getJumpTable(index);
      if (!table->isLabelled()) {
        table->matchModel(&function);
        table->recoverLabels(&function);
        table->foldInNormalization(&function);
        ++count;
      }
      keepUnlikeGuards(table);
      if (table->foldInGuards(&function)) {
        function.getStructure().clear();
        ++count;
      }
    }
    return 0;
  }
};

typedef std::function<void(vector<Action *> &, vector<Action *>::iterator)> Edit;

// Applies `edit` at the first action called `name`. False if there is none.
bool editAt(Action *action, const string &name, const Edit &edit) {
  auto *group = dynamic_cast<ActionGroup *>(action);
  if (!group) return false;
  for (auto at = group->list.begin(); at != group->list.end(); ++at) {
    if ((*at)->getName() == name) return edit(group->list, at), true;
    if (editAt(*at, name, edit)) return true;
  }
  return false;
}
}  // namespace

// Ghidra takes a jump through a table of functions for a switch, and copies them in, even if the table can change.
bool findDispatches(Engine &engine) {
  Funcdata &function = *engine.job.function;
  bool found = false;
  for (int4 index = 0; index < function.numJumpTables(); ++index) {
    JumpTable *table = function.getJumpTable(index);
    if (table->numEntries() == 0) continue;
    Funcdata *first = engine.symboltab->getGlobalScope()->queryFunction(table->getAddressByIndex(0));
    if (!first || first == &function) continue;
    function.getOverride().insertFlowOverride(table->getOpAddress(), Override::CALL_RETURN);
    found = true;
  }
  return found;
}

// Simplifying conditions now and then loses a value's definition, which leaves a temporary that nothing sets.
bool findLostValues(Engine &engine) {
  Funcdata &function = *engine.job.function;
  for (auto input = function.beginDef(Varnode::input); input != function.endDef(Varnode::input); ++input)
    if ((*input)->getSpace()->getType() == IPTR_INTERNAL && !(*input)->hasNoDescend()) return engine.job.isCautious = true;
  return false;
}

void installCorrections(Engine &engine) {
  auto at = [&](const string &name, const Edit &edit) {
    if (!editAt(engine.allacts.getCurrent(), name, edit)) throw LowlevelError("Ghidra has no action " + name);
  };
  auto before = [&](const string &name, void (*step)(Engine &, Funcdata &)) {
    at(name, [&](auto &actions, auto place) { actions.insert(place, new Step(engine, "correction", step)); });
  };
  auto only = [&](const string &name, bool (*allowed)(const Engine &)) {
    at(name, [&](auto &, auto place) { *place = new Optional(engine, *place, allowed); });
  };
  at("switchnorm", [](auto &, auto place) { delete *place, *place = new NormalizeSwitches(); });
  before("extrapopsetup", surveyRawCode);
  before("activeparam", keepObjectArgument);
  before("returnrecovery", selectResult);
  before("mergerequired", separateFromMemory);
  before("finalstructure", [](Engine &, Funcdata &function) { endCases(&function.getStructure()); });
  for (const char *name : {"mergecopy", "mergeadjacent"}) only(name, [](const Engine &engine) { return !engine.compilable; });
  for (const char *name : {"condconst", "conditionalexe"}) only(name, [](const Engine &engine) { return !engine.job.isCautious; });
}
}  // namespace reprove
