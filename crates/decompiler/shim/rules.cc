// Rules that take the place of those of Ghidra's which change what a comparison means.
#include "engine.hh"
#include "ruleaction.hh"

namespace reprove {
namespace {

// How two floats can stand to each other. A set of these is what a condition on them comes to.
enum Outcome { Less = 1, Equal = 2, Greater = 4, FirstIsNan = 8, SecondIsNan = 16, BothAreNan = 32 };
const int UNORDERED = FirstIsNan | SecondIsNan | BothAreNan;
const int ANY = Less | Equal | Greater | UNORDERED;
const int UNKNOWN = -1;
const int DEEPEST = 6;

bool isComparison(OpCode code) {
  return code == CPUI_FLOAT_EQUAL || code == CPUI_FLOAT_NOTEQUAL || code == CPUI_FLOAT_LESS || code == CPUI_FLOAT_LESSEQUAL;
}

bool isLogic(OpCode code) {
  return code == CPUI_BOOL_AND || code == CPUI_BOOL_OR || code == CPUI_BOOL_XOR || code == CPUI_BOOL_NEGATE;
}

// The first op of a kind that a condition is made of.
PcodeOp *findIn(Varnode *condition, bool (*isWanted)(OpCode), int depth = DEEPEST) {
  if (!condition->isWritten() || depth == 0) return nullptr;
  PcodeOp *op = condition->getDef();
  if (isWanted(op->code())) return op;
  for (int4 slot = 0; isLogic(op->code()) && slot < op->numInput(); ++slot)
    if (PcodeOp *found = findIn(op->getIn(slot), isWanted, depth - 1)) return found;
  return nullptr;
}

struct Operands {
  Varnode *first, *second;

  int possible() const {
    return ANY & ~(first->isConstant() ? FirstIsNan | BothAreNan : 0) & ~(second->isConstant() ? SecondIsNan | BothAreNan : 0);
  }

  int ofComparison(PcodeOp *op) const {
    bool isInOrder = functionalEquality(op->getIn(0), first) && functionalEquality(op->getIn(1), second);
    bool isTurned = functionalEquality(op->getIn(0), second) && functionalEquality(op->getIn(1), first);
    if (!isInOrder && !isTurned) return UNKNOWN;
    if (op->code() == CPUI_FLOAT_EQUAL) return Equal;
    if (op->code() == CPUI_FLOAT_NOTEQUAL) return ANY & ~Equal;
    return (isInOrder ? Less : Greater) | (op->code() == CPUI_FLOAT_LESSEQUAL ? Equal : 0);
  }

  // The outcomes for which `condition` holds.
  int of(Varnode *condition, int depth = DEEPEST) const {
    if (!condition->isWritten() || depth == 0) return UNKNOWN;
    PcodeOp *op = condition->getDef();
    if (isComparison(op->code())) return ofComparison(op);
    if (op->code() == CPUI_FLOAT_NAN && functionalEquality(op->getIn(0), first)) return FirstIsNan | BothAreNan;
    if (op->code() == CPUI_FLOAT_NAN && functionalEquality(op->getIn(0), second)) return SecondIsNan | BothAreNan;
    if (!isLogic(op->code())) return UNKNOWN;
    int left = of(op->getIn(0), depth - 1);
    int right = op->code() == CPUI_BOOL_NEGATE ? ANY : of(op->getIn(1), depth - 1);
    if (left == UNKNOWN || right == UNKNOWN) return UNKNOWN;
    return op->code() == CPUI_BOOL_AND ? left & right : op->code() == CPUI_BOOL_OR ? left | right : left ^ right;
  }

  // The outcomes with which control can come to `block`.
  int reaching(FlowBlock *block) const {
    PcodeOp *branch = block->sizeIn() == 1 ? block->getIn(0)->lastOp() : nullptr;
    if (!branch || branch->code() != CPUI_CBRANCH || of(branch->getIn(1)) == UNKNOWN) return possible();
    bool held = (block->getIn(0)->getTrueOut() == block) != branch->isBooleanFlip();
    return possible() & (held ? of(branch->getIn(1)) : ~of(branch->getIn(1)));
  }
};

// Processors compare floats into flags, which code then tests along with NaN. This finds the one comparison, or its
// negation, that means the same for NaN too. Ghidra's rule just drops the test.
class RuleFloatOrder : public Rule {
  struct Form {
    OpCode code;
    bool isTurned;
    int holds;
  };

  static Varnode *make(OpCode code, const vector<Varnode *> &inputs, PcodeOp *before, Funcdata &function) {
    PcodeOp *op = function.newOp(inputs.size(), before->getAddr());
    function.opSetOpcode(op, code);
    for (size_t slot = 0; slot < inputs.size(); ++slot) function.opSetInput(op, inputs[slot], slot);
    Varnode *out = function.newUniqueOut(1, op);
    function.opInsertBefore(op, before);
    return out;
  }

public:
  explicit RuleFloatOrder(const string &group) : Rule(group, 0, "floatorder") {}
  Rule *clone(const ActionGroupList &) const override { return new RuleFloatOrder(getGroup()); }
  void getOpList(vector<uint4> &codes) const override { codes = {CPUI_BOOL_AND, CPUI_BOOL_OR, CPUI_CBRANCH}; }

  int4 applyOp(PcodeOp *op, Funcdata &function) override {
    bool isBranch = op->code() == CPUI_CBRANCH;
    Varnode *condition = isBranch ? op->getIn(1) : op->getOut();
    PcodeOp *comparison = findIn(condition, isComparison);
    if (!comparison || isBranch && !findIn(condition, [](OpCode code) { return code == CPUI_FLOAT_NAN; })) return 0;
    Operands operands{comparison->getIn(0), comparison->getIn(1)};
    if (functionalEquality(operands.first, operands.second)) return 0;
    for (Varnode *operand : {operands.first, operands.second})
      if (operand->isFree() && !operand->isConstant()) return 0;
    int holds = operands.of(condition);
    if (holds == UNKNOWN) return 0;

    int possible = isBranch ? operands.reaching(op->getParent()) : operands.possible();
    const Form forms[] = {{CPUI_FLOAT_EQUAL, false, Equal},  {CPUI_FLOAT_LESS, false, Less}, {CPUI_FLOAT_LESS, true, Greater},
                          {CPUI_FLOAT_LESSEQUAL, false, Less | Equal}, {CPUI_FLOAT_LESSEQUAL, true, Greater | Equal}};
    for (bool isNegated : {false, true}) {
      for (const Form &form : forms) {
        if (((isNegated ? ~form.holds : form.holds) ^ holds) & possible) continue;
        if (form.isTurned) std::swap(operands.first, operands.second);
        Varnode *same = make(form.code, {operands.first, operands.second}, op, function);
        if (isNegated) same = make(CPUI_BOOL_NEGATE, {same}, op, function);
        if (!isBranch) {
          function.opSetOpcode(op, CPUI_COPY);
          function.opRemoveInput(op, 1);
        }
        function.opSetInput(op, same, isBranch ? 1 : 0);
        return 1;
      }
    }
    return 0;
  }
};

// Ghidra's rule has it that 0 - x never overflows. It does for the least number.
class RuleBorrow : public RuleSborrow {
public:
  explicit RuleBorrow(const string &group) : RuleSborrow(group) { name = "borrow"; }

  int4 applyOp(PcodeOp *op, Funcdata &function) override {
    int4 size = op->getIn(0)->getSize();
    if (!op->getIn(0)->constantMatch(0)) return RuleSborrow::applyOp(op, function);
    if (size > (int4)sizeof(uintb)) return 0;
    function.opSetOpcode(op, CPUI_INT_EQUAL);
    function.opSwapInput(op, 0, 1);
    function.opSetInput(op, function.newConstant(size, (uintb)1 << (8 * size - 1)), 1);
    return 1;
  }
};

// Ghidra's rule has it that every float equals itself.
class RuleSameOperands : public RuleTrivialArith {
public:
  explicit RuleSameOperands(const string &group) : RuleTrivialArith(group) { name = "sameoperands"; }

  int4 applyOp(PcodeOp *op, Funcdata &function) override {
    return isComparison(op->code()) && op->code() != CPUI_FLOAT_LESS ? 0 : RuleTrivialArith::applyOp(op, function);
  }
};
}  // namespace

void replaceRules(Engine &engine) {
  Action *all = engine.allacts.getCurrent();
  auto *pool = dynamic_cast<ActionPool *>(all->getSubAction("oppool1"));
  for (const char *rule : {"ignorenan", "sborrow", "trivialarith"})
    if (!pool || !all->disableRule(rule)) throw LowlevelError("Ghidra's rules have changed");
  pool->addRule(new RuleSameOperands("correction"));
  pool->addRule(new RuleFloatOrder("correction"));
  pool->addRule(new RuleBorrow("correction"));
}
}  // namespace reprove
